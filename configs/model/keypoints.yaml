# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil_rwth2

model:
  _target_: coilbench.models.keypoints.model.Keypoints
  contrast_threshold: 0.02
  trees: 4
  checks: 96
  neighbours: 12
  ratio: 0.75 # on squared distances, against the nearest other class
  views: 30 # those with most matches get a RANSAC fit
  tolerance: 4.0 # pixels
