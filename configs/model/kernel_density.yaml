# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil_rwth1

model:
  _target_: coilbench.models.baselines.kernel_density.KernelDensity
  side: 32
  angles: 36
  variance_floor: 1.0
