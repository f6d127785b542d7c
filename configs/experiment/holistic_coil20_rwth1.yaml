# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth1
  - override /model: holistic

published: 1.1
published_in: holistic_table3
dataset:
  train_on: coil20
