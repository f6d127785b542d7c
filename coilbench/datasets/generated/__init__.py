"""Datasets that are generated from a seed. docs/methods/generated-datasets.md describes them.

Published tables rest on these images. Their pixels depend on the order of the random draws, and
their digests on the text of each `Rendered.recipe`, so neither may change.

| Job | File |
| --- | --- |
| Pasting objects on backgrounds, for all the datasets below | scenes.py |
| The base class of the three datasets that are made from COIL-20 | base.py |
| COIL-RWTH, regenerated from its description | rwth.py |
| A stand-in for the Erlangen database | erlangen.py |
| Scenes with zero to three objects, for detection | coil_scenes.py |
| The demo dataset, and the renderer of its toys | demo.py, turntable.py |
"""
