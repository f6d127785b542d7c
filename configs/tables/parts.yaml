title: Parts on a bench
note: >-
  holistic_robust with its default settings, but for model.scale_range=[0.95,1.05] on size. Its
  design and constants were chosen on these cases, one setting for all. A part is found by an answer
  of its class that overlaps it by half; any other answer is invented or misnamed.
show: [n_objects, n_found, n_invented]
errors: false
run: [dataset=parts, model=holistic_robust]
models: columns
columns:
  holistic_robust: []
rows:
  plain: [dataset.case=plain]
  other_ground: [dataset.case=other_ground]
  colour: [dataset.case=colour]
  mirrored: [dataset.case=mirrored]
  size: [dataset.case=size, "model.scale_range=[0.95,1.05]"]
  many: [dataset.case=many]
  edge: [dataset.case=edge]
  small_in_large: [dataset.case=small_in_large]
  tight_crop: [dataset.case=tight_crop]
  speck: [dataset.case=speck]
  thin: [dataset.case=thin]
  touching: [dataset.case=touching]
