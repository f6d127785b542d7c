_target_: coilbench.datasets.generated.demo.Demo
train_views: 12 # evenly spaced, of each toy's 36; the others test
scenes: none # or plain, clutter or colour, to test on scenes
facts:
  scales: [0.6, 1.4]
