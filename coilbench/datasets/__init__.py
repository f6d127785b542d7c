"""Datasets: images and labels and, apart from them, the true poses. See `base.Dataset`."""
