title: Keysers, Motter, Deselaers and Ney (2003), Table 2
note: The mean of one Gaussian, learnt from 32 cluttered scenes of one object in one 3D pose.
published: true
errors: false
figure: references
run: [experiment=holistic_means]
rows:
  Segmented: [model.init=segmented, dataset.segmented=1]
  Constant: [model.init=constant]
columns:
  Rotation known: [model.rotation=known]
  Scale known: [model.rotation=search, model.train_scale=known]
  Nothing known: [model.rotation=search]
