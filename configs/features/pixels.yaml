size: 128
pixels:
  _target_: coilbench.features.pixels.Pixels
  side: 32
  scene_side: 640
