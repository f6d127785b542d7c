defaults:
  - multi_cue
  - dinov2
