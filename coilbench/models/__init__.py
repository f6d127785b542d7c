"""Models: scikit-learn estimators on vectors or whole images. See `base.Model`."""
