title: Keysers, Motter, Deselaers and Ney (2003), Table 3
note: Training set → test set, with the rotation known and 180 test scenes.
difference: >-
  Our figures differ because the scenes are regenerated from the paper's description, and the paper
  does not state its mixture size, resolution or search steps.
published: true
models: rows
columns: # of a row that `model=NAME` adds
  COIL-20 → RWTH-1: [dataset=coil_rwth1, dataset.train_on=coil20]
  RWTH-1 → RWTH-1: [dataset=coil_rwth1]
  RWTH-2 → RWTH-2: [dataset=coil_rwth2]
cells:
  - {row: Kernel density, column: COIL-20 → RWTH-1, run: [experiment=kernel_density_coil20_rwth1]}
  - {row: Kernel density, column: RWTH-1 → RWTH-1, run: [experiment=kernel_density_rwth1]}
  - {row: Kernel density, column: RWTH-2 → RWTH-2, run: [experiment=kernel_density_rwth2]}
  - {row: Holistic, column: COIL-20 → RWTH-1, run: [experiment=holistic_coil20_rwth1]}
  - {row: Holistic, column: RWTH-1 → RWTH-1, run: [experiment=holistic_rwth1]}
  - {row: Holistic, column: RWTH-2 → RWTH-2, run: [experiment=holistic_rwth2]}
