# @package _global_
# Chosen on the validation scenes.
model:
  region: inscribed
  side: 64
  coarse_side: 16
  variance_floor: 250.0
