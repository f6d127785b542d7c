# @package _global_
defaults:
  - override /features: shape
  - override /dataset: coil100
  - override /model: nearest

published: 24.94
published_in: usgmrf_table1
model:
  metric: intersection
