defaults:
  - _replaceable

_target_: coilbench.datasets.erlangen.Erlangen
illumination: 1 # or 2
test_set: photo # or occlusion20, occlusion40
validation: false
suggests:
  rotation: search
  train_rotation: known
  scale_range: [0.95, 1.05]
  region: inscribed
