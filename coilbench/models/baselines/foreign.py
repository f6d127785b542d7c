"""Any scikit-learn classifier as a model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from coilbench.errors import UserError
from coilbench.models.base import Model
from coilbench.picture import Array, Detection


@dataclass(eq=False, repr=False)
class Foreign(Model):
    """Wraps a classifier whose fitted state may not be plain arrays.

    It is saved as its training vectors, and fitted again on them when it is next used.
    """

    estimator: Any

    def fit(self, X: Array, y: Array) -> Self:
        self._classes(y)
        self.vectors_, self.labels_ = X, np.asarray(y)
        self._fitted = self._fit()
        return self

    def predict(self, X: Array) -> Array:
        return np.array([found[0].label for found in self.detect(X)])

    def detect(
        self, X: Any, min_objects: int = 0, max_objects: int | None = None
    ) -> list[list[Detection]]:
        fitted = self._fitted = self._fitted if hasattr(self, "_fitted") else self._fit()
        scores = np.zeros(len(X))
        for method in ("decision_function", "predict_proba"):
            if hasattr(fitted, method):
                values = getattr(fitted, method)(X)
                scores = values.max(axis=1) if values.ndim == 2 else np.abs(values)
        pairs = zip(fitted.predict(X), scores, strict=True)
        return [[Detection(str(label), float(score))] for label, score in pairs]

    def _fit(self) -> Any:
        try:
            return clone(self.estimator).fit(self.vectors_, self.labels_)
        except ValueError as error:
            raise UserError(f"{type(self.estimator).__name__} cannot be fitted: {error}") from error
