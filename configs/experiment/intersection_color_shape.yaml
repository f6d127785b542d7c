# @package _global_
defaults:
  - override /features: color_shape
  - override /dataset: coil100
  - override /model: nearest

published: 21.72
published_in: usgmrf_table1
model:
  metric: intersection
