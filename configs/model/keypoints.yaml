# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil_rwth2

model:
  _target_: coilbench.models.keypoints.model.Keypoints
  contrast_threshold: 0.02 # SIFT drops keypoints with less contrast
  trees: 4 # FLANN's k-d trees
  checks: 96 # the leaves that FLANN visits for each query
  neighbours: 12 # training keypoints retrieved for each scene keypoint
  ratio: 0.75 # of the ratio test: on squared distances, against the nearest other class
  views: 30 # this many views get a RANSAC fit, those with the most matches
  tolerance: 4.0 # an inlier's largest reprojection error, in pixels
