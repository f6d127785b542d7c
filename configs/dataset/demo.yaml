_target_: coilbench.datasets.demo.Demo
train_views: 12
