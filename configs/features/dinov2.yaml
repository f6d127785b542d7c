size: 128
dinov2:
  _target_: coilbench.features.dinov2.Dinov2
  source: facebook/dinov2-small # or a folder
  side: 126
