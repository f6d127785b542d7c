title: The models on the demo toys
cells:
  - {row: nearest, column: Colour, run: [dataset=demo, model=nearest, features=color]}
  - {row: nearest, column: Shape, run: [dataset=demo, model=nearest, features=shape]}
  - {row: nearest, column: Colour-shape, run: [dataset=demo, model=nearest]}
  - {row: sgmrf, column: Colour, run: [dataset=demo, model=sgmrf, features=color]}
  - {row: sgmrf, column: Shape, run: [dataset=demo, model=sgmrf, features=shape]}
  - {row: sgmrf, column: Colour-shape, run: [dataset=demo, model=sgmrf]}
  - {row: usgmrf, column: Colour-shape, run: [dataset=demo, model=usgmrf]}
