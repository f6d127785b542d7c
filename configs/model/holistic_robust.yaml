# @package _global_
# An object's size is its √area: the square root of its mask's area. A resolution is the size, in
# pixels, to which it is resampled. docs/methods/shape-matcher.md describes the stages.
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: coil_rwth2

model:
  _target_: coilbench.models.robust.model.HolisticRobust
  scale_range: ${oc.select:dataset.facts.scales,null} # relative to the training size, such as [0.95,1.05] for a fixed camera; null is any size
  largest_side: 6000 # pixels; a larger image is reduced to this
  least_size: 28.0 # pixels; a smaller object is searched for only down to half its training size

  # Features
  contrast_sigmas: [0.6, 1.6, 2.0] # local contrast: the two blurs of its difference of Gaussians, and the blur of its energy
  contrast_floor: 48.0 # grey levels², added to that energy
  gradient_floor: 9.0 # grey levels², added to a gradient's squared length before it is normalised
  backdrop_greys: [30, 75, 110, 150, 210] # a reference's features are averaged over backgrounds of these greys
  outline_discount: 4.0 # a pixel's weight is mask / (1 + this × its variance over those backgrounds)
  least_likeness: 0.4 # in a model with many references, one that correlates less with itself on a darker or lighter background gets a variant for it

  # Proposals
  scan_resolution: 12
  scan_window: 1.6 # the window's side, in units of √area
  scale_step: 1.12 # between the levels of the scan
  angles: 32 # templates for each variant, if the angle is searched
  components: 72 # at most this many principal components of the whitened templates
  scan_damping: 0.7 # a window's score is divided by its contrast to this power
  screen: 512 # k-means clusters that index a bank of over twice as many templates (four times, if the angle is given)
  screened_places: 900 # at most this many windows of each level are looked up in that index
  probes: 12 # clusters whose templates are tried at each such window
  places: 150 # local maxima kept on each level; a crowded level keeps more
  references_per_place: 3 # templates proposed at each maximum; one more with the index

  # Alignment. Promising hypotheses are kept beyond these quotas.
  medium_resolution: 20
  fine_resolution: 40
  survivors: 120 # hypotheses that are aligned at the fine resolution
  leaders: 8 # locations at which all the variants are tried again
  finalists: 60 # hypotheses that get an affine alignment
  stiffness: 0.1 # the penalty on changing the aspect ratio and the shear

  # Scoring
  part_weight: 0.6 # of the correlation over the best five eighths of an object, for occlusion
  grey_weight: 0.15 # of the correlation of grey levels
  outline_weight: 0.5 # of the agreement of the image's gradients with the outline
  exact_weight: 3.0 # what a perfect outline fit adds, in units of the chance score
  spread_exponent: 1.5 # how strongly a variant's RMS correlation on clutter discounts its score
  size_exponent: 0.35 # a score grows with the size to this power
  calibration_places: 600 # random poses in clutter at which that correlation is measured
  empty_scenes: 12 # generated images of clutter, whose best scores give the chance score
  threshold_margin: 1.3 # the threshold is this × the chance score
  threshold: null # a score here replaces that threshold

  # Training
  duplicate_correlation: 0.96 # a view this similar to an earlier one is dropped; above 1 keeps all
  train_size_range: [0.12, 0.7] # the object's size in a training scene, as a fraction of the shorter side
  max_references: 48 # for each class that is learnt from scenes
  max_rounds: 18
  seeds_per_round: 12
  least_match: 0.4 # the correlation from which an object counts as located in a scene
  least_agreement: 0.5 # the correlation that a new reference needs in a second scene
  least_first_agreement: 0.72 # the same, for a reference whose seed is a disc
  least_evidence: 0.6 # the mean log-likelihood ratio of object to clutter that its mask needs
