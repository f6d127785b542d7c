defaults:
  - _kernel_grid

_target_: coilbench.models.sgmrf.SGMRF
