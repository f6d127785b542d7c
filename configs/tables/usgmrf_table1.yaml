title: Caputo, Dorkó and Niemann (2002), Table 1
note: COIL-100, 12 training views and 60 test views of each object.
difference: >-
  Our errors are far lower wherever colour is used, because the colour histogram, built as the paper
  describes it, does much better here than in the paper for a reason that we have not found; with
  shape alone the figures agree closely.
published: true
models: rows
columns: # of a row that `model=NAME` adds
  Colour: [dataset=coil100, features=color]
  Shape: [dataset=coil100, features=shape]
  Colour-shape: [dataset=coil100, features=color_shape]
cells:
  - {row: Chi-squared, column: Colour, run: [experiment=chi2_color]}
  - {row: Chi-squared, column: Shape, run: [experiment=chi2_shape]}
  - {row: Chi-squared, column: Colour-shape, run: [experiment=chi2_color_shape]}
  - {row: Intersection, column: Colour, run: [experiment=intersection_color]}
  - {row: Intersection, column: Shape, run: [experiment=intersection_shape]}
  - {row: Intersection, column: Colour-shape, run: [experiment=intersection_color_shape]}
  - {row: SG-MRF, column: Colour, run: [experiment=sgmrf_color]}
  - {row: SG-MRF, column: Shape, run: [experiment=sgmrf_shape]}
  - {row: SG-MRF, column: Colour-shape, run: [experiment=sgmrf_color_shape]}
  - {row: SG-MRF, column: Ultrametric, run: [experiment=usgmrf_color_shape]}
