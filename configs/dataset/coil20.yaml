_target_: coilbench.datasets.coil.coil20.Coil20
facts:
  one_object: true
  angle: upright
  test_background: as_in_training
