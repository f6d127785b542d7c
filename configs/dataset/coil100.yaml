_target_: coilbench.datasets.coil.coil100.Coil100
train_views: 12 # evenly spaced, of each object's 72; the others test
facts:
  one_object: true
  angle: upright
  scales: [0.8, 1.25]
