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
  source_run: ecc421d5293734914a38
  dataset.train: 368555c1ff55bec6be8b
  model.source: 316c8ecd9601a71ddac2
  model.negatives: d6118b62fa9c3eebc498
  update.calibrate: [62ab2584ce37f0313b08]
