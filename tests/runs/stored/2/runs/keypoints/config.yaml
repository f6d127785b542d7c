seed: 0
n_jobs:
data_dir:
cache_dir:
decision: {min_confidence: 0.01, min_objects: null, max_objects: null}
subsample: {classes: 3, train: 2, test: 1}
corrupt: {noise: 0, occlusion: 0, brightness: 1}
features:
  name: pixels
  size: 128
  pixels: {side: 32, scene_side: 640}
dataset: {name: demo, train_views: 12, scenes: none}
model: {name: keypoints, rotation: search, train_rotation: search, 
    contrast_threshold: 0.02, trees: 4, checks: 96, neighbours: 12, ratio: 0.75, 
    views: 30, tolerance: 4.0}
