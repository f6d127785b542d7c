# @package _global_
defaults:
  - override /features: color_shape
  - override /dataset: coil100
  - override /model: nearest

published: 19.17
model:
  metric: chi2
