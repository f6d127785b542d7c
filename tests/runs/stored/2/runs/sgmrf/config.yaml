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
  name: sgmrf
  a:
  b:
  rho:
  a_grid: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
  b_grid: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.4, 
      1.5, 1.6, 1.7, 1.8, 1.9, 2.0]
  rho_grid: [0.03125, 0.0625, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 
      64.0, 128.0, 256.0]
  wide_bins: 256
  wide_a_grid: [0.125, 0.25, 0.5, 1.0]
