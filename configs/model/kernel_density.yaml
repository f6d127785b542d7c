# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil_rwth1

model:
  _target_: coilbench.models.baselines.kernel_density.KernelDensity
  side: 32 # of the window, in pixels after resampling
  angles: 36 # tried where the rotation is unknown
  variance_floor: 1.0 # in squared grey levels
