# @package _global_
defaults:
  - override /features: color
  - override /dataset: coil100
  - override /model: nearest

published: 25.68
model:
  metric: intersection
