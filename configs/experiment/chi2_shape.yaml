# @package _global_
defaults:
  - override /features: shape
  - override /dataset: coil100
  - override /model: nearest

published: 9.47
model:
  metric: chi2
