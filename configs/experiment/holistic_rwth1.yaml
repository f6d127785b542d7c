# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth1
  - override /model: holistic

published: 7.8
published_in: holistic_table3
