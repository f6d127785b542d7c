_target_: coilbench.datasets.coil.coil20.Coil20
suggests:
  rotation: none
  background_from: training
