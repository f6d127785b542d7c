_target_: coilbench.datasets.coil.coil100.Coil100
train_views: 12
suggests:
  rotation: none
  scale_range: [0.8, 1.25]
