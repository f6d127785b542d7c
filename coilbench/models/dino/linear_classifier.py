"""A linear classifier of the gallery's classes, fitted to its templates by ridge regression.

Every other measure compares a crop with one class at a time, so what two look-alikes share counts
as much as what tells them apart. Regression weighs the features by how well they separate this
gallery's classes. It has a closed form, so it is fitted when a model is loaded, and never stored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coilbench.models.dino.descriptors import COLOUR_BINS
from coilbench.picture import Array

# Each class has a total weight of 1 in the squared error. With less of a penalty, the classifier
# tells near-identical classes apart by differences that a change of light outweighs.
_RIDGE = 0.3


class LinearClassifier(NamedTuple):
    """Scores the classes from a `pooled_descriptor` and a `colour_histogram`.

    mean : (features,), of those two, concatenated
    weights : (features, classes)
    """

    mean: Array
    weights: Array

    @classmethod
    def fit(cls, by_class: Sequence[Array]) -> "LinearClassifier":
        """Regress each class's indicator on its templates' features (templates, features)."""
        class_means = np.array([each.mean(axis=0) for each in by_class])
        mean = class_means.mean(axis=0)
        centred = np.vstack([(each - mean) / len(each) ** 0.5 for each in by_class])
        scatter = centred.T @ centred + _RIDGE * np.eye(len(mean))
        return cls(mean, np.linalg.solve(scatter, (class_means - mean).T).astype(np.float32))

    def score(self, class_id: int, pooled: Array, histogram: Array, use_colour: bool) -> float:
        """A class's predicted indicator, less its mean. The scores of all the classes sum to 0."""
        centred = np.concatenate([pooled, histogram]) - self.mean
        centred[-COLOUR_BINS:] *= use_colour
        return float(centred @ self.weights[:, class_id])
