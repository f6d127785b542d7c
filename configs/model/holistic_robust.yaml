# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil_rwth2

model:
  _target_: coilbench.models.robust.model.HolisticRobust
  scale_range: ${oc.select:dataset.suggests.scale_range,[0.3,2.0]}
  suggests:
    demo_scenes: clutter
