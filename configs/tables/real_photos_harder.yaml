title: holistic_dino on close-ups, and taught in other ways
note: >-
  Default settings. The model's design was chosen, and its scorer was fitted, on these sets. In a
  close-up the object's box fills half the frame or more. The scenes that teach are not tested.
show: [ap50, precision, recall]
errors: false
run: [dataset=real_photos, model=holistic_dino]
cells:
  - {row: Close-ups, column: kitchen, run: [dataset.collection=kitchen, dataset.close_ups=true]}
  - {row: Close-ups, column: linemod, run: [dataset.collection=linemod, dataset.close_ups=true]}
  - {row: Close-ups, column: tabletop, run: [dataset.collection=tabletop, dataset.close_ups=true]}
  - {row: Taught by 12 boxed scenes, column: linemod, run: [dataset.collection=linemod, dataset.taught_by=scenes]}
  - {row: Taught by loose crops, column: tabletop, run: [dataset.collection=tabletop, dataset.taught_by=crops]}
