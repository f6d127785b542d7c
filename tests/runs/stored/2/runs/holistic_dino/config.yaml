seed: 0
n_jobs: 1
data_dir:
cache_dir:
decision: {min_confidence: null, min_objects: null, max_objects: null}
subsample: {classes: 3, train: 1, test: 1}
corrupt: {noise: 0, occlusion: 0, brightness: 1}
features:
  name: pixels
  size: 128
  pixels: {side: 32, scene_side: 1024}
dataset: {name: demo, train_views: 12, scenes: none}
model:
  name: holistic_dino
  rotation: search
  train_rotation: search
  source: ../../network
  references: auto
  backgrounds:
  scenes: 160
  join: [tokens, colour, keypoints]
  tokens: 200
  patience: 7
places: {model.source: 782a5142cbbfc15a4461}
