# @package _global_
defaults:
  - override /features: color_shape
  - override /dataset: coil100
  - override /model: usgmrf

subsample:
  test: 15
corrupt:
  noise: 10
