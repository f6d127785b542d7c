"""Datasets: lists of images with their ground truth. They know nothing of models.

| Job | Where |
| --- | --- |
| The `Dataset` contract, and the `Sample` and `Data` that it returns | base.py |
| Checks that every training and test set must pass | checks.py |
| Image files on disk, and listing them | images.py |
| COIL-20 and COIL-100, and downloading public collections | coil/ |
| Datasets that are rendered from a seed | generated/ |
| A user's class folders, CSV listings and annotations | own/ |
| Collections that the user puts under `data_dir` | local.py, real_photos.py |
"""
