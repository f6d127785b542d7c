# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth1
  - override /model: kernel_density

published: 38.9
published_in: holistic_table3
dataset:
  train_on: coil20
