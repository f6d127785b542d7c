seed: 0
n_jobs: 1
data_dir:
cache_dir:
decision: {min_confidence: null, min_objects: null, max_objects: null}
subsample: {classes: 2, train: 1, test: 1}
corrupt: {noise: 0, occlusion: 0, brightness: 1}
features:
  name: pixels
  size: 128
  pixels: {side: 32, scene_side: null}
dataset: {name: demo, train_views: 12, scenes: colour}
model:
  name: holistic_dino
  rotation: search
  train_rotation: search
  source: ../../../2/network
  references: auto
  backgrounds:
  negatives:
  join: [tokens, colour, keypoints]
  tokens: 100
  patience: 6
places: {model.source: 4f498084ad5b7508d48a}
