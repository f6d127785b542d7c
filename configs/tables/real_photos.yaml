title: Known objects in real photos
note: >-
  Each model uses its default settings, the same for every set. holistic_dino's design was chosen,
  and its scorer was fitted, on these sets, so its figures may be higher than on new data. On
  cartons a model must name a class for every photo. On books it uses its confidence threshold, and
  the right answer for an unknown book is no detection. The references of linemod and tabletop come
  from the same recordings as their test scenes.
show: [score, precision, recall, ap]
errors: false
run: [dataset=real_photos]
optional: [holistic_robust, keypoints, holistic, kernel_density]
rows:
  holistic_dino: [model=holistic_dino]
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
  cereals: [dataset.collection=cereals]
  screws: [dataset.collection=screws]
