defaults:
  - _kernel_grid

_target_: coilbench.models.usgmrf.USGMRF
energy: ${oc.select:features.suggests.energy,per_view} # or summed, correlated, product, auto
level_rho_grid: ${oc.select:features.suggests.level_rho_grid,null} # null uses rho_grid
alpha: null # of the correlated energy; null searches alpha_grid
alpha_grid: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
