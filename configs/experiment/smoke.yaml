# @package _global_
subsample:
  classes: 3
  train: 24
  test: 4
