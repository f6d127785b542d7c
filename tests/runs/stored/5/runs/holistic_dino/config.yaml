source_run: first
seed: 0
n_jobs:
data_dir:
cache_dir:
decision: {min_confidence: null, min_objects: null, max_objects: null}
subsample: {classes: null, train: null, test: null}
corrupt: {noise: 0, occlusion: 0, brightness: 1}
features:
  name: pixels
  size: 128
  pixels: {side: 32, scene_side: null}
dataset: {name: folder, train: photos, test: null, test_share: 0, folds: null, group_by: duplicates,
  distractors: null, bits: null, label_depth: 1, exclude: null}
model:
  name: holistic_dino
  rotation: search
  train_rotation: search
  source: ../../../2/network
  references: auto
  backgrounds:
  negatives: neg
  join: [tokens, colour, keypoints]
  tokens: 100
  patience: 10
update:
  calibrate: [labelled]
places:
  source_run: cb1d3a24beda28f8f22a
  dataset.train: cb368f7ae6fc01f8588f
  model.source: 316c8ecd9601a71ddac2
  model.negatives: 1669a14abd603d5017f9
  update.calibrate: [6d44fef027c564630312]
