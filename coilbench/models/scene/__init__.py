"""The shared parts of the detectors, which search whole images.

| Job                                                              | File           |
| ---------------------------------------------------------------- | -------------- |
| `SceneModel`, the base class and contract of a detector          | `estimator.py` |
| Cutting annotated training images into single-object references  | `examples.py`  |
| An image pyramid, derotated by a known angle                     | `pyramid.py`   |
| Sliding-window matching of many templates at once                | `bank.py`      |
| Synthetic clutter, as background images that need no photos      | `clutter.py`   |
"""
