_target_: coilbench.datasets.coil100.Coil100
train_views: 12
