# @package _global_
defaults:
  - override /features: multi_cue
  - override /dataset: coil100
  - override /model: usgmrf

dataset:
  train_views: 4
