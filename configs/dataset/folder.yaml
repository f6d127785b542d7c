# @package _global_
defaults:
  - override /features: multi_cue

dataset:
  _target_: coilbench.datasets.own.folder.Folder
  train: null # class folders, a CSV listing, or COCO, YOLO, Pascal VOC or LabelMe; or [A,B]
  test: null # the same formats; without it, test_share of each class is held out
  test_share: 0.25
  folds: null # the number of cross-validation folds, in place of that hold-out
  group_by: duplicates # or subfolder, or a listing's column; a group stays on one side of a split
  distractors: null # test classes that are not taught, although their names look like typos
  bits: null # the bit depth, such as 12, of 16-bit files that use fewer bits and do not say so
  label_depth: 1 # which folder names the class: 2 for session/class/, and -1 for an image's own
  exclude: null # patterns of files and folders to leave out, such as [*_mask.png,drafts]
  facts:
    scales: [0.28, 2.2]
