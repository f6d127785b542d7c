# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth1
  - override /model: holistic

published: 4.4
dataset:
  test_on: coil20
