# @package _global_
defaults:
  - override /features: color
  - override /dataset: coil100
  - override /model: nearest

published: 23.47
published_in: usgmrf_table1
model:
  metric: chi2
