"""Cues: feature extractors that turn a picture into a vector of fixed length.

| Job                                                            | File         |
| -------------------------------------------------------------- | ------------ |
| `Cue`, the contract, and `Pipeline`, a named set of cues       | `base.py`    |
| Colour histograms: chromaticity, RGB and HSV                   | `color.py`   |
| Histograms of Gaussian derivatives and gradient orientations   | `shape.py`   |
| A grey thumbnail                                               | `pixels.py`  |
| DINOv2's class token                                           | `dinov2.py`  |
| The batched base class of the USG-MRF paper's two histograms   | `stacked.py` |
"""
