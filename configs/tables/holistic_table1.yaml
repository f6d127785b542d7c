title: Keysers, Motter, Deselaers and Ney (2003), Table 1
note: Erlangen is tested on its photo background, and COIL-20 on its 180 real unprocessed images.
difference: >-
  The paper's Erlangen images are replaced by a stand-in here, so only the COIL-20 figure is
  measured on the same images as the paper's.
published: true
cells:
  - {row: Holistic, column: Erlangen (stand-in), run: [experiment=holistic_erlangen]}
  - {row: Holistic, column: COIL-20, run: [experiment=holistic_coil20]}
