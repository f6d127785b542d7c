_target_: coilbench.datasets.generated.demo.Demo
train_views: 12
scenes: ${oc.select:model.suggests.demo_scenes,none} # none, plain or clutter
suggests:
  scale_range: [0.6, 1.4]
