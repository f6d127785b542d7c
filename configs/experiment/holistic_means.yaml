# @package _global_
# One Gaussian for each object, learnt from cluttered scenes of a single 3D pose.
defaults:
  - override /features: pixels
  - override /dataset: coil_rwth2
  - override /model: holistic

dataset:
  train_pose: 1
  repeats: 32
  test_on: processed
model:
  mixture_size: 1
  max_rounds: 20
subsample:
  classes: 2
  test: 1
