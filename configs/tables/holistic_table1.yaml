title: Keysers, Motter, Deselaers and Ney (2003), Table 1
note: Erlangen is tested on its photo background, and COIL-20 on its 180 real unprocessed images.
published: true
cells:
  - {row: Holistic, column: Erlangen (stand-in), run: [experiment=holistic_erlangen]}
  - {row: Holistic, column: COIL-20, run: [experiment=holistic_coil20]}
