# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil20

model:
  _target_: coilbench.models.holistic.model.Holistic # docs/holistic.md explains the keys
  scale_range: ${oc.select:dataset.facts.scales,[0.3,2.0]}

  # The densities
  density: auto # kernel or mixture
  mixture_size: 64
  region: square # or rectangle, inscribed
  side: 32
  variance_floor: 100.0
  background: gaussian # or uniform, histogram
  background_bins: 32
  background_from: ${oc.select:.from_facts.background_from.${oc.select:dataset.facts.test_background,other},scene} # or training
  background_floor: 400.0

  # Training
  training: ${oc.select:.from_facts.training.${oc.select:dataset.facts.training_images,mixed},auto} # views or em
  init: constant # or segmented
  train_scale: search # or known
  train_size_range: [0.35, 0.9] # the object's square, as a share of a scene's shorter side
  max_rounds: 8

  # The search
  coarse_side: 12
  components: 32
  scale_step: 1.12
  angles: 24
  beam: 0.8
  candidates: 96

  # Maps the facts that a dataset states to the defaults above
  from_facts:
    background_from: {as_in_training: training}
    training: {scenes: em, views: views}
