defaults:
  - _replaceable

_target_: coilbench.datasets.generated.coil_scenes.CoilScenes
scenes: 400 # the number of test scenes
angles: upright # or any
occlusion: 0 # the fraction of each object that is covered
validation: false # test on validation scenes, for tuning
facts:
  angle: ${..angles}
