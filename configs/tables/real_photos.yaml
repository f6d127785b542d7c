title: Known objects in real photos
note: >-
  Every model has its default settings, on the whole of each set. holistic_dino's design and
  constants were chosen on these sets, one setting for all. On cartons a model must choose; on books
  it answers at its threshold, and is right to say nothing of an unknown book. The references of
  linemod and tabletop come from the same recordings as their scenes.
show: [score, precision, recall, ap]
errors: false
run: [dataset=real_photos]
optional: [holistic_robust, keypoints, holistic, kernel_density]
rows:
  holistic_dino: [model=holistic_dino]
  holistic_dino, without colour: [model=holistic_dino, "model.join=[tokens,keypoints]"]
  holistic_dino, without keypoints: [model=holistic_dino, "model.join=[tokens,colour]"]
  holistic_dino, tokens alone: [model=holistic_dino, "model.join=[tokens]"]
  holistic_robust: [model=holistic_robust]
  keypoints: [model=keypoints]
  holistic: [model=holistic]
  kernel_density: [model=kernel_density]
columns:
  kitchen: [dataset.collection=kitchen]
  linemod: [dataset.collection=linemod]
  tabletop: [dataset.collection=tabletop]
  cartons: [dataset.collection=cartons, decision.min_objects=1]
  books: [dataset.collection=books]
