defaults:
  - _replaceable

_target_: coilbench.datasets.generated.rwth.CoilRwth
train_on: scenes # or coil20, the clean views
test_on: unprocessed # or processed, coil20, validation
repeats: 8 # scenes of each training view
lighting: false # a gain, an offset and noise on each scene
train_pose: null
segmented: 0
suggests:
  rotation: known
  background_from: training
  training_on: {scenes: em, coil20: views}
  training: ${oc.select:.training_on.${..train_on},auto}
