# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth2
  - override /model: kernel_density

published: 95.0
published_in: holistic_table3
