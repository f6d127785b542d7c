defaults:
  - _coil_rwth

background: black
