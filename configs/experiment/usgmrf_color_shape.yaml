# @package _global_
defaults:
  - override /features: color_shape
  - override /dataset: coil100
  - override /model: usgmrf

published: 3.55
published_in: usgmrf_table1
