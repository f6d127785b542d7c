_target_: coilbench.datasets.real_photos.RealPhotos
collection: kitchen # a folder in real/, under data_dir
taught_by: references # or scenes, or crops of them with their background
close_ups: false # test on a close-up from each scene
