# @package _global_
defaults:
  - override /features: shape
  - override /dataset: coil100
  - override /model: nearest

published: 24.94
model:
  metric: intersection
