# @package _global_
defaults:
  - override /features: color_shape
  - override /dataset: coil100
  - override /model: sgmrf

published: 8.43
published_in: usgmrf_table1
