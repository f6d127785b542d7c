# @package _global_
# An object's girth is the square root of its mask's area. A resolution is that girth in pixels.
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil_rwth2

model:
  _target_: coilbench.models.robust.model.HolisticRobust
  scale_range: ${oc.select:dataset.facts.scales,null} # such as [0.95,1.05] for a fixed camera; null is any size
  largest_side: 6000 # a longer scene is reduced to this
  least_size: 28.0 # a girth in pixels; a smaller object is sought only down to half its taught girth

  # Features
  contrast_sigmas: [0.6, 1.6, 2.0] # the band-pass's two blurs, and that of its local energy
  contrast_floor: 48.0 # greys², added to that energy
  gradient_floor: 9.0 # greys², added to the gradient's squared length
  backdrop_greys: [30, 75, 110, 150, 210] # a reference's features are averaged over these
  outline_discount: 4.0 # a pixel's weight is mask / (1 + this × its variance over them)
  least_likeness: 0.4 # an object that correlates less on a darker or lighter ground gets a look for it

  # Proposing
  scan_resolution: 12
  scan_window: 1.6 # in object girths
  scale_step: 1.12
  angles: 32
  components: 72 # principal components of the whitened templates
  scan_damping: 0.7 # a window's score is divided by its contrast to this power
  screen: 512 # centroids that screen a bank of over twice as many turned templates, or four times
  screened_places: 900 # windows of each level that pass the screen
  probes: 12 # clusters whose members are tried at each of them
  places: 150 # local maxima kept on each level, and more on a crowded one
  references_per_place: 3 # one more behind a screen

  # Aligning. The quotas are for the unpromising: no promising hypothesis is dropped.
  medium_resolution: 20
  fine_resolution: 40
  survivors: 120 # hypotheses that reach the fine resolution
  leaders: 8 # places at which the whole bank is tried again
  finalists: 60 # hypotheses that are deformed, up to eight at one place
  stiffness: 0.1 # against aspect and shear

  # Scoring
  part_weight: 0.6 # of the best five eighths of an object, where the rest may be occluded
  grey_weight: 0.15
  outline_weight: 0.5
  exact_weight: 3.0 # what an exact fit of the outline adds, in scores by chance
  spread_exponent: 1.5 # how strongly a reference's correlation on clutter discounts it
  size_exponent: 0.35 # a score grows with the girth to this power
  calibration_places: 600 # random poses in clutter at which that correlation is measured
  empty_scenes: 12 # scenes of clutter whose best scores set the threshold
  threshold_margin: 1.3
  threshold: null # a score replaces the one from training

  # Learning
  duplicate_correlation: 0.96 # a view this like an earlier one is dropped; above 1 keeps all
  train_size_range: [0.12, 0.7] # the object's girth, as a share of the scene's shorter side
  max_references: 48 # for each class
  max_rounds: 18
  seeds_per_round: 12
  least_match: 0.4 # the correlation at which an object counts as located
  least_agreement: 0.5 # the correlation that a new reference needs in a second scene
  least_first_agreement: 0.72 # the same for one that no earlier reference led to
  least_evidence: 0.6 # mean log-likelihood ratio in the mask, of object against clutter
