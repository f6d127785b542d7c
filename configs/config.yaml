defaults:
  - _self_
  - features: color_shape
  - dataset: coil100
  - model: usgmrf
  - optional pairing: ${model}_${dataset} # settings for one model on one dataset
  - experiment: null

seed: 0
n_jobs: null # threads; null uses all the cores that the process may use
data_dir: null # null is COILBENCH_DATA, or else the platform's user folder
cache_dir: null # null is COILBENCH_CACHE, or else the platform's user folder
output_dir: null # null is a new folder under outputs/

decision: # which candidates are reported, both in the run and by `predict`
  min_confidence: null # null is the model's own threshold
  min_objects: null
  max_objects: null

subsample: # at most this many classes, and images of each class
  classes: null
  train: null
  test: null

corrupt: # applied to the test images alone
  noise: 0 # standard deviation, in grey levels
  occlusion: 0 # fraction of the image that a patch covers
  brightness: 1 # gain
