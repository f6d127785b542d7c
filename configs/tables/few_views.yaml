title: COIL-100 with fewer training views
note: Each run tests on all the views that it does not train on.
figure: lines
run: [experiment=few_views]
rows:
  usgmrf, color_shape: [model=usgmrf, features=color_shape]
  sgmrf, color_shape: [model=sgmrf, features=color_shape]
  nearest, color_shape: [model=nearest, features=color_shape]
  svm, color_shape: [model=svm, features=color_shape]
  usgmrf, multi_cue: [model=usgmrf, features=multi_cue]
  sgmrf, multi_cue: [model=sgmrf, features=multi_cue]
  nearest, multi_cue: [model=nearest, features=multi_cue]
  svm, multi_cue: [model=svm, features=multi_cue]
columns:
  18 views: [dataset.train_views=18]
  12 views: [dataset.train_views=12]
  8 views: [dataset.train_views=8]
  4 views: [dataset.train_views=4]
  2 views: [dataset.train_views=2]
  1 view: [dataset.train_views=1]
