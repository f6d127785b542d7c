title: COIL-100 with fewer training views, with DINOv2-small
note: Each run tests on all the views that it does not train on.
figure: lines
run: [experiment=few_views]
rows:
  nearest, dinov2: [model=nearest, model.metric=euclidean, features=dinov2]
  usgmrf, multi_cue_dinov2: [model=usgmrf, features=multi_cue_dinov2]
columns:
  18 views: [dataset.train_views=18]
  12 views: [dataset.train_views=12]
  8 views: [dataset.train_views=8]
  4 views: [dataset.train_views=4]
  2 views: [dataset.train_views=2]
  1 view: [dataset.train_views=1]
