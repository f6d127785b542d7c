# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil20
  - override /model: holistic

published: 0.0
published_in: holistic_table1
