defaults:
  - _kernel_grid

_target_: coilbench.models.usgmrf.sgmrf.SGMRF
