seed: 0
n_jobs:
data_dir:
cache_dir:
decision: {min_confidence: null, min_objects: null, max_objects: null}
subsample: {classes: 3, train: 2, test: 1}
corrupt: {noise: 0, occlusion: 0, brightness: 1}
features:
  name: pixels
  size: 128
  pixels: {side: 32, scene_side: 640}
dataset: {name: demo, train_views: 12, scenes: none}
model:
  name: holistic
  rotation: search
  train_rotation: search
  scale_range: [0.6, 1.4]
  density: auto
  mixture_size: 64
  region: square
  side: 16
  variance_floor: 100.0
  background: gaussian
  background_bins: 32
  background_from: scene
  background_floor: 400.0
  training: auto
  init: constant
  train_scale: search
  train_size_range: [0.35, 0.9]
  max_rounds: 8
  coarse_side: 12
  components: 32
  scale_step: 1.12
  angles: 24
  beam: 0.8
  candidates: 96
