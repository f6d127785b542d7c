defaults:
  - _replaceable

_target_: coilbench.datasets.generated.erlangen.Erlangen
illumination: 1 # or 2
test_set: photo # or occlusion20, occlusion40
validation: false
suggests:
  rotation: search
  train_rotation: known
  scale_range: [0.95, 1.05]
  # For holistic, chosen on the validation scenes:
  region: inscribed
  side: 64
  coarse_side: 16
  variance_floor: 250.0
