title: Objects in clutter
note: >-
  Each row is a model with its training set and what it is told of the rotation. The first two
  columns are 180 scenes each: of the five unprocessed objects, and a seeded nine of the 36
  processed test views of each of the 20. Erlangen's training angles are always known.
  The training scenes show each view eight times, unless the row says otherwise; where no view
  recurs, the nearest two are 10° apart.
show: [position_error_px, seconds_per_image, fit_seconds, precision, recall, empty_rejected]
run: [experiment=clutter]
models: rows
columns: # of a row that `model=NAME` adds, as in the rows "clean views, unknown"
  Five objects: [dataset.train_on=coil20, model.train_rotation=known, model.rotation=search]
  All 20: [dataset.train_on=coil20, model.train_rotation=known, model.rotation=search, dataset.test_on=processed, subsample.test=9]
  Erlangen, 20 % hidden: [dataset=erlangen, dataset.test_set=occlusion20]
  Erlangen, 40 % hidden: [dataset=erlangen, dataset.test_set=occlusion40]
cells:
  - row: holistic, scenes, known
    column: Five objects
    run: [experiment=holistic_rwth2]
  - row: holistic, scenes, known
    column: All 20
    run: [model=holistic, dataset.test_on=processed, subsample.test=9]
  - row: holistic, clean views, known
    column: Five objects
    run: [model=holistic, dataset.train_on=coil20]
  - row: holistic, clean views, known
    column: All 20
    run: [model=holistic, dataset.train_on=coil20, dataset.test_on=processed, subsample.test=9]
  - row: holistic, clean views, unknown
    column: Erlangen, 20 % hidden
    run: [model=holistic, dataset=erlangen, dataset.test_set=occlusion20]
  - row: holistic, clean views, unknown
    column: Erlangen, 40 % hidden
    run: [model=holistic, dataset=erlangen, dataset.test_set=occlusion40]
  - row: keypoints, clean views, unknown
    column: Five objects
    run: [model=keypoints, dataset.train_on=coil20, model.train_rotation=known, model.rotation=search]
  - row: keypoints, clean views, unknown
    column: All 20
    run: [model=keypoints, dataset.train_on=coil20, model.train_rotation=known, model.rotation=search, dataset.test_on=processed, subsample.test=9]
  - row: keypoints, clean views, unknown
    column: Erlangen, 20 % hidden
    run: [model=keypoints, dataset=erlangen, dataset.test_set=occlusion20]
  - row: keypoints, clean views, unknown
    column: Erlangen, 40 % hidden
    run: [model=keypoints, dataset=erlangen, dataset.test_set=occlusion40]
  - row: holistic_robust, scenes, known
    column: Five objects
    run: [model=holistic_robust]
  - row: holistic_robust, scenes, known
    column: All 20
    run: [model=holistic_robust, dataset.test_on=processed, subsample.test=9]
  - row: holistic_robust, relit scenes, known
    column: Five objects
    run: [model=holistic_robust, dataset.lighting=true]
  - row: holistic_robust, relit scenes, known
    column: All 20
    run: [model=holistic_robust, dataset.lighting=true, dataset.test_on=processed, subsample.test=9]
  - row: holistic_robust, two scenes a view, known
    column: Five objects
    run: [model=holistic_robust, dataset.repeats=2]
  - row: holistic_robust, two scenes a view, known
    column: All 20
    run: [model=holistic_robust, dataset.repeats=2, dataset.test_on=processed, subsample.test=9]
  - row: holistic_robust, no view recurs, known
    column: Five objects
    run: [model=holistic_robust, dataset.repeats=1]
  - row: holistic_robust, no view recurs, known
    column: All 20
    run: [model=holistic_robust, dataset.repeats=1, dataset.test_on=processed, subsample.test=9]
  - row: holistic_robust, clean views, unknown
    column: Five objects
    run: [model=holistic_robust, dataset.train_on=coil20, model.train_rotation=known, model.rotation=search]
  - row: holistic_robust, clean views, unknown
    column: All 20
    run: [model=holistic_robust, dataset.train_on=coil20, model.train_rotation=known, model.rotation=search, dataset.test_on=processed, subsample.test=9]
  - row: holistic_robust, clean views, unknown
    column: Erlangen, 20 % hidden
    run: [model=holistic_robust, dataset=erlangen, dataset.test_set=occlusion20]
  - row: holistic_robust, clean views, unknown
    column: Erlangen, 40 % hidden
    run: [model=holistic_robust, dataset=erlangen, dataset.test_set=occlusion40]
  - row: holistic_robust, scenes, unknown
    column: Five objects
    run: [model=holistic_robust, model.rotation=search]
  - row: holistic_robust, scenes, unknown
    column: All 20
    run: [model=holistic_robust, model.rotation=search, dataset.test_on=processed, subsample.test=9]
  - row: holistic_robust, clean views, upright
    column: 0 to 3 objects
    run: [dataset=coil_scenes]
