title: The holistic model's three background densities
rows:
  Gaussian: [model.background=gaussian]
  Uniform: [model.background=uniform]
  Histogram: [model.background=histogram]
columns:
  COIL-20: [model=holistic, dataset=coil20]
  COIL-20 → RWTH-1: [model=holistic, dataset=coil_rwth1, dataset.train_on=coil20]
  Erlangen (stand-in): [model=holistic, dataset=erlangen]
