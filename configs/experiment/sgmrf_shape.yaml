# @package _global_
defaults:
  - override /features: shape
  - override /dataset: coil100
  - override /model: sgmrf

published: 6.28
published_in: usgmrf_table1
