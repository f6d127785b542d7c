defaults:
  - _self_
  - features: color_shape
  - dataset: coil100
  - model: usgmrf
  - optional pairing: ${model}_${dataset} # what suits one model on one dataset
  - experiment: null

seed: 0
n_jobs: null # the cores that the process may use
data_dir: null # COILBENCH_DATA, else the platform's user folder
cache_dir: null # COILBENCH_CACHE, else the platform's user folder
output_dir: null # a new folder under outputs/

decision: # which candidates are answers, in the run and in its predict
  min_confidence: null # the model's own threshold
  min_objects: null
  max_objects: null

subsample: # at most this many classes, and images of each class
  classes: null
  train: null
  test: null

corrupt: # applied to the test images alone
  noise: 0 # standard deviation, in greys
  occlusion: 0 # share of the image that a patch covers
  brightness: 1 # gain
