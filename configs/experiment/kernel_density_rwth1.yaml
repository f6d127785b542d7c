# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth1
  - override /model: kernel_density

published: 27.2
published_in: holistic_table3
