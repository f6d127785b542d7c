# @package _global_
defaults:
  - override /features: color
  - override /dataset: coil100
  - override /model: sgmrf

published: 20.10
published_in: usgmrf_table1
