defaults:
  - color
  - shape
