seed: 0
n_jobs:
data_dir:
cache_dir:
decision: {min_confidence: null, min_objects: null, max_objects: null}
subsample: {classes: 3, train: 2, test: 1}
corrupt: {noise: 0, occlusion: 0, brightness: 1}
features:
  name: color_shape
  size: 128
  color: {bins: 8}
  shape: {bins: 8, sigma: 1.0, range: null}
dataset: {name: demo, train_views: 12, scenes: none}
model:
  name: svm
  a_grid: [0.25, 0.5, 1.0]
  gamma_grid: [0.5, 0.125, 2.0]
  c_grid: [100.0, 10.0]
  folds: 4
