_target_: coilbench.datasets.generated.demo.Demo
train_views: 12
scenes: none # or plain, clutter, colour
facts:
  scales: [0.6, 1.4]
