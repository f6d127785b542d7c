# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil20

model:
  _target_: coilbench.models.holistic.model.Holistic
  scale_range: ${oc.select:dataset.suggests.scale_range,[0.3,2.0]}

  # The densities
  density: auto # kernel or mixture
  mixture_size: 64
  region: ${oc.select:dataset.suggests.region,square} # or rectangle, inscribed
  side: ${oc.select:dataset.suggests.side,32}
  variance_floor: ${oc.select:dataset.suggests.variance_floor,100.0}
  background: gaussian # or uniform, histogram
  background_bins: 32
  background_from: ${oc.select:dataset.suggests.background_from,scene} # or training
  background_floor: 400.0

  # Training
  training: ${oc.select:dataset.suggests.training,auto} # views or em
  init: constant # or segmented
  train_scale: search # or known
  train_size_range: [0.35, 0.9] # the region, as a share of a training scene's shorter side
  max_rounds: 8

  # The search
  coarse_side: ${oc.select:dataset.suggests.coarse_side,12}
  components: 32
  scale_step: 1.12
  angles: 24
  beam: 0.8
  candidates: 96

  suggests:
    demo_scenes: plain
