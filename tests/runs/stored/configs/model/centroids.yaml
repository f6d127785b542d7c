_target_: centroids.Nearest
