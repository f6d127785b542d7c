# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth2
  - override /model: holistic

published: 92.8
published_in: holistic_table3
