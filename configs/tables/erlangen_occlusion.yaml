title: The holistic model on all the test sets of the Erlangen stand-in
run: [model=holistic, dataset=erlangen]
rows:
  One lamp: [dataset.illumination=1]
  Two lamps: [dataset.illumination=2]
columns:
  Photo background: [dataset.test_set=photo]
  20 % occluded: [dataset.test_set=occlusion20]
  40 % occluded: [dataset.test_set=occlusion40]
