seed: 0
n_jobs:
data_dir:
cache_dir:
decision: {min_confidence: null, min_objects: null, max_objects: null}
subsample: {classes: 3, train: 2, test: 1}
corrupt: {noise: 0, occlusion: 0, brightness: 1}
features:
  name: pixels
  size: 128
  pixels: {side: 32, scene_side: 640}
dataset: {name: demo, train_views: 12, scenes: none}
model:
  name: holistic_robust
  rotation: search
  train_rotation: search
  scale_range: [0.6, 1.4]
  largest_side: 6000
  least_size: 28.0
  contrast_sigmas: [0.6, 1.6, 2.0]
  contrast_floor: 48.0
  gradient_floor: 9.0
  backdrop_greys: [30, 75, 110, 150, 210]
  outline_discount: 4.0
  least_likeness: 0.4
  scan_resolution: 8
  scan_window: 1.6
  scale_step: 1.12
  angles: 32
  components: 72
  scan_damping: 0.7
  screen: 512
  screened_places: 900
  probes: 12
  places: 150
  references_per_place: 3
  medium_resolution: 20
  fine_resolution: 40
  survivors: 120
  leaders: 8
  finalists: 60
  stiffness: 0.1
  part_weight: 0.6
  grey_weight: 0.15
  outline_weight: 0.5
  exact_weight: 3.0
  spread_exponent: 1.5
  size_exponent: 0.35
  calibration_places: 600
  empty_scenes: 2
  threshold_margin: 1.3
  threshold:
  duplicate_correlation: 0.96
  train_size_range: [0.12, 0.7]
  max_references: 48
  max_rounds: 18
  seeds_per_round: 12
  least_match: 0.4
  least_agreement: 0.5
  least_first_agreement: 0.72
  least_evidence: 0.6
