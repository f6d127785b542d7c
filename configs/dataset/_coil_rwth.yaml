defaults:
  - _replaceable

_target_: coilbench.datasets.generated.rwth.CoilRwth
train_on: scenes # or coil20, the clean views
test_on: unprocessed # or processed, coil20, validation
repeats: 8 # scenes of each training view
lighting: false # a gain, an offset and noise on each scene
train_pose: null
segmented: 0
facts:
  one_object: true
  angle: given
  test_background: as_in_training
  training_images: ${oc.select:.images_of.${..train_on},mixed}
  images_of: {scenes: scenes, coil20: views}
