size: 128
pixels:
  _target_: coilbench.features.pixels.Pixels
  side: 32
  scene_side: null # the longer side at which a detector gets its images; null is the detector's own
