# @package _global_
defaults:
  - override /features: multi_cue

dataset:
  _target_: coilbench.datasets.own.folder.Folder
  train: null # a folder with one subfolder for each class, or a CSV listing
  test: null # the same; without it, test_share of each class is held out
  test_share: 0.25
  bits: null # such as 12, for 16-bit files that use fewer and do not say so
  suggests:
    rotation: search
    scale_range: [0.28, 2.2]
