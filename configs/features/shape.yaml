size: 128
shape:
  _target_: coilbench.features.shape.Derivatives
  bins: 8
  sigma: 1.0
  range: null # the bins span ±range; null takes the largest response in the training set
