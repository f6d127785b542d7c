_target_: coilbench.datasets.real_photos.RealPhotos
collection: kitchen # a folder in real/, under data_dir
taught_by: references # what to train on; or scenes with their boxes, or loose crops of objects
close_ups: false # test on an enlarged crop around one object of each scene
