_target_: coilbench.models.nearest.Nearest
metric: chi2
