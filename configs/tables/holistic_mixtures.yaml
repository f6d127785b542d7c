title: Keysers, Motter, Deselaers and Ney (2003), the experiment with mixtures
note: Mixtures trained on COIL-RWTH-1 and tested on the real COIL-20.
difference: >-
  Our figures differ because the scenes are regenerated from the paper's description, and the paper
  does not state its mixture size, resolution or search steps.
cells:
  - {row: Holistic, column: Rotation unknown, run: [experiment=holistic_rwth1_coil20_search]}
  - {row: Holistic, column: Rotation known, run: [experiment=holistic_rwth1_coil20_known]}
