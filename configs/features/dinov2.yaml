size: 128
dinov2:
  _target_: coilbench.features.dinov2.Dinov2
  source: facebook/dinov2-small # a model on huggingface.co, or a folder with its files
  side: 126
