defaults:
  - _coil_rwth

background: photos
