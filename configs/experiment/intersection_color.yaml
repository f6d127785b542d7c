# @package _global_
defaults:
  - override /features: color
  - override /dataset: coil100
  - override /model: nearest

published: 25.68
published_in: usgmrf_table1
model:
  metric: intersection
