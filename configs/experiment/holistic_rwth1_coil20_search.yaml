# @package _global_
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth1
  - override /model: holistic

published: 7.8
published_in: holistic_mixtures
dataset:
  test_on: coil20
model:
  rotation: search
