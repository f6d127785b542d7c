title: Mixtures trained on COIL-RWTH-1 and tested on the real COIL-20
cells:
  - {row: Holistic, column: Rotation unknown, run: [experiment=holistic_rwth1_coil20_search]}
  - {row: Holistic, column: Rotation known, run: [experiment=holistic_rwth1_coil20_known]}
