seed: 0
n_jobs:
data_dir:
cache_dir:
decision: {min_confidence: null, min_objects: null, max_objects: null}
subsample: {classes: 3, train: 2, test: 1}
corrupt: {noise: 0, occlusion: 0, brightness: 1}
features:
  name: color
  size: 128
  color: {bins: 8}
dataset: {name: demo, train_views: 12, scenes: none}
model: {name: forest, n_estimators: 5}
