# How `coilbench run -m` has Hydra launch its jobs.
defaults:
  - _self_
  - override hydra/launcher: joblib
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

job: 0
folder: ???

hydra:
  output_subdir: null
  sweep:
    dir: ${folder}
