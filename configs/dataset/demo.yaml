_target_: coilbench.datasets.generated.demo.Demo
train_views: 12
scenes: none # or plain, clutter
facts:
  scales: [0.6, 1.4]
