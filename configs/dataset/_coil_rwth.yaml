defaults:
  - _replaceable

_target_: coilbench.datasets.generated.rwth.CoilRwth
train_on: scenes # or coil20, for the views as they are
test_on: unprocessed # or processed, coil20, validation
repeats: 8 # the number of training scenes of each view
lighting: false # give each scene a random gain, offset and noise
train_pose: null # train on this one pose index alone
segmented: 0 # the number of cut-outs of each class to add to the training set
facts:
  one_object: true
  angle: given
  test_background: as_in_training
  training_images: ${oc.select:.images_of.${..train_on},mixed}
  images_of: {scenes: scenes, coil20: views}
