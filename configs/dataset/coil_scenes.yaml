defaults:
  - _replaceable

_target_: coilbench.datasets.generated.coil_scenes.CoilScenes
scenes: 400
angles: upright # or any
occlusion: 0
validation: false
facts:
  angle: ${..angles}
