# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: erlangen
  - override /model: holistic

published: 0.0
published_in: holistic_table1
