defaults:
  - _replaceable

_target_: coilbench.datasets.generated.erlangen.Erlangen
illumination: 1 # or 2
test_set: photo # or occlusion20, occlusion40
validation: false
facts:
  one_object: true
  train_angle: given
  scales: [0.95, 1.05]
