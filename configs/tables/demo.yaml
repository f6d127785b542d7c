title: The models on the demo toys
note: >-
  The last two columns are scenes, with the toy at any place and angle. keypoints must choose.
  holistic_dino alone sees them in colour.
optional: [holistic_dino] # which needs a download
models: rows
columns: # of a row that `model=NAME` adds
  On black: [dataset=demo, dataset.scenes=plain]
  In clutter: [dataset=demo, dataset.scenes=clutter]
cells:
  - {row: nearest, column: Colour, run: [dataset=demo, model=nearest, features=color]}
  - {row: nearest, column: Shape, run: [dataset=demo, model=nearest, features=shape]}
  - {row: nearest, column: Colour-shape, run: [dataset=demo, model=nearest]}
  - {row: sgmrf, column: Colour, run: [dataset=demo, model=sgmrf, features=color]}
  - {row: sgmrf, column: Shape, run: [dataset=demo, model=sgmrf, features=shape]}
  - {row: sgmrf, column: Colour-shape, run: [dataset=demo, model=sgmrf]}
  - {row: usgmrf, column: Colour-shape, run: [dataset=demo, model=usgmrf]}
  - {row: svm, column: Colour-shape, run: [dataset=demo, model=svm]}
  - {row: usgmrf, column: Six cues, run: [dataset=demo, model=usgmrf, features=multi_cue]}
  - {row: kernel_density, column: On black, run: [dataset=demo, model=kernel_density]}
  - {row: holistic, column: On black, run: [dataset=demo, model=holistic]}
  - {row: holistic, column: In clutter, run: [dataset=demo, model=holistic, dataset.scenes=clutter]}
  - {row: keypoints, column: In clutter, run: [dataset=demo, model=keypoints, decision.min_objects=1]}
  - {row: holistic_robust, column: In clutter, run: [dataset=demo, model=holistic_robust]}
  - {row: holistic_dino, column: In clutter, run: [dataset=demo, model=holistic_dino]}
