size: 128
rgb:
  _target_: coilbench.features.color.ColorCube
  space: rgb
  bins: [16, 16, 16]
  bands: 1
hsv:
  _target_: coilbench.features.color.ColorCube
  space: hsv
  bins: [32, 16, 4]
  bands: 1
bands:
  _target_: coilbench.features.color.ColorCube
  space: rgb
  bins: [8, 8, 8]
  bands: 4
chromaticity:
  _target_: coilbench.features.color.Chromaticity
  bins: 32
  allow_grey: true
derivatives:
  _target_: coilbench.features.shape.ScaleDerivatives
  sigmas: [1.0, 2.0, 4.0]
  bins: 15
  range: 64.0
orientations:
  _target_: coilbench.features.shape.Orientations
  bins: 18
  grid: 2
  sigma: 1.0
suggests: # defaults for the models that use these cues; docs/studies.md has the reasons
  energy: auto
  wide_bins: 64
  a_grid: [0.25]
  level_rho_grid: [1.0, 2.0, 4.0, 8.0]
