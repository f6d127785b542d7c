_target_: coilbench.models.baselines.nearest.Nearest
metric: chi2 # or intersection, euclidean
