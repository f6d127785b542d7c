"""A user's own model, which shares a built-in's class name."""

import numpy as np

from coilbench.models.base import Model
from coilbench.picture import Detection


class Nearest(Model):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.means_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        return self

    def detect(self, X, min_objects=0, max_objects=None):
        distances = np.linalg.norm(np.asarray(X)[:, None] - self.means_, axis=2)
        return [[Detection(str(self.classes_[d.argmin()]), -float(d.min()))] for d in distances]
