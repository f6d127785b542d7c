defaults:
  - _replaceable

_target_: coilbench.datasets.generated.erlangen.Erlangen
illumination: 1 # or 2: the number of lamps
test_set: photo # or occlusion20, occlusion40
validation: false # test on validation scenes, for tuning
facts:
  one_object: true
  train_angle: given
  scales: [0.95, 1.05]
