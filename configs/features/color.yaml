size: 128
color:
  _target_: coilbench.features.color.Chromaticity
  bins: 8
