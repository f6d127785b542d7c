"""Any scikit-learn classifier as a model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit
from sklearn.base import clone

from coilbench.checks.errors import UserError
from coilbench.models.base import Model, ranked_detection
from coilbench.models.calibration import exclusive, fit_logistic, logistic
from coilbench.models.state import CLASSES, State, Stored
from coilbench.picture import Array, Detection

_FOLDS = 3
_PRIOR = (0.0, 1.0)  # the classifier's own log-odds, or its margin
_SUREST = 1e-4


@dataclass(eq=False, repr=False)
class Foreign(Model):
    """Wraps a classifier whose fitted state may not be plain arrays.

    It is stored as its settings and its training vectors, and fitted again when it is next used.
    So that this gives the same model, NumPy's global generator is seeded for each fit.
    Its confidence is calibrated by cross-validation, and knows nothing of unknown objects.
    Of a search such as `GridSearchCV`, only the classifier that it chose is stored.
    """

    estimator: Any
    random_state: int = 0

    stored_as = "coilbench/scikit-learn"
    state: ClassVar[State] = {
        **CLASSES,
        "vectors": Stored(np.floating, ("views", "bins")),
        "labels": Stored(np.generic, ("views",)),
        "parameters": Stored(dict),
        "weights": Stored(np.floating, (len(_PRIOR),)),
    }

    def fit(self, X: Array, y: Array, groups: Any = None) -> Self:
        self._classes(y)
        self.vectors_, self.labels_ = np.asarray(X), np.asarray(y)
        by_group = "Group" in type(getattr(self.estimator, "cv", None)).__name__
        self._fitted = self._fit(self.estimator, **({"groups": groups} if by_group else {}))
        chosen = getattr(self._fitted, "best_params_", {})
        self.parameters_ = {key: _plain(value) for key, value in chosen.items()}
        self._chosen = clone(getattr(self._fitted, "best_estimator_", self.estimator))
        if chosen:  # as it will be when the run is opened
            self._fitted = self._fit(self._chosen)
        self.calibrate(groups)
        return self

    def calibrate(self, groups: Any = None) -> None:
        """Learn how often the classifier is right, from folds of the training vectors."""
        X, y = self.vectors_, self.labels_
        groups = np.arange(len(y)) if groups is None else groups
        evidence, right = [np.zeros(0)], [np.zeros(0, bool)]
        from sklearn.model_selection import (
            StratifiedGroupKFold,
        )  # late: every run imports this file

        with warnings.catch_warnings(), _seeded(self.random_state):
            warnings.simplefilter("ignore")  # of classes that are too small for the folds
            try:
                for train, test in StratifiedGroupKFold(_FOLDS).split(X, y, groups):
                    labels, _, odds = _ranked(
                        clone(self._classifier()).fit(X[train], y[train]), X[test], 1
                    )
                    learnt = np.isin(y[test], y[train])
                    evidence.append(odds[learnt, 0])
                    right.append((labels[:, 0] == y[test])[learnt])
            except ValueError:  # too few views to hold any out: the prior stands
                pass
        self.weights_ = fit_logistic(np.hstack(evidence)[:, None], np.hstack(right), _PRIOR)

    def chosen(self) -> dict[str, Any]:
        return self.parameters_

    def stored_settings(self) -> dict[str, Any]:
        return {"estimator": self._classifier(), "random_state": self.random_state}

    def predict(self, X: Array) -> Array:
        return np.array([found[0].label for found in self.detect(X)])

    def detect(self, X: Any, top: int = 1) -> list[list[Detection]]:
        if not hasattr(self, "_fitted"):
            self._fitted = self._fit(self._classifier())
        labels, scores, odds = _ranked(self._fitted, np.asarray(X), top)
        confidences = exclusive(logistic(odds[..., None], self.weights_))
        return [[ranked_detection(*row)] for row in zip(labels, scores, confidences, strict=True)]

    def _classifier(self) -> Any:
        """Unfitted: what a search chose, or has yet to tune, or else the estimator itself."""
        searches = hasattr(self.estimator, "refit") and hasattr(self.estimator, "estimator")
        return getattr(self, "_chosen", self.estimator.estimator if searches else self.estimator)

    def _fit(self, estimator: Any, **extra: Any) -> Any:
        try:
            with _seeded(self.random_state):
                fitted = clone(estimator).fit(self.vectors_, self.labels_, **extra)
        except (ValueError, TypeError) as error:
            raise UserError(f"{type(estimator).__name__} cannot be fitted: {error}") from error
        if not hasattr(fitted, "predict"):
            raise UserError(f"This {type(estimator).__name__} is no classifier: it cannot predict.")
        return fitted


def as_model(estimator: Any, seed: int, n_jobs: int | None) -> Model:
    """A copy with a seed wherever it had none. Any other classifier than a `Model` is wrapped."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise UserError(f"The model {estimator!r} is not a scikit-learn estimator.")
    copy, own = clone(estimator), isinstance(estimator, Model)
    for key, value in copy.get_params().items():
        name = key.rpartition("__")[2]
        if value is None and (name == "random_state" or (own and key == "n_jobs")):
            copy.set_params(**{key: seed if name == "random_state" else n_jobs})
        elif name == "memory" and not own:  # a pipeline's cache of pickles
            copy.set_params(**{key: None})
    return copy if own else Foreign(copy, seed)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """For splitters, feature scores and the like, which have no seed that a setting reaches."""
    before = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(before)  # noqa: NPY002


def _ranked(fitted: Any, X: Array, top: int) -> tuple[Array, Array, Array]:
    """(n, top) each: the classes, with its own answer first, their scores, and their log-odds."""
    answers = np.asarray(fitted.predict(X))[:, None]
    scores, odds = _class_scores(fitted, X)
    if scores.shape[1] != len(getattr(fitted, "classes_", ())):  # none, or one for each pair
        return answers, scores.max(axis=1, keepdims=True), np.zeros(answers.shape)
    classes = np.asarray(fitted.classes_)
    order = np.argsort(np.where(classes == answers, -np.inf, -scores), kind="stable")[:, :top]
    return classes[order], np.take_along_axis(scores, order, 1), np.take_along_axis(odds, order, 1)


def _class_scores(fitted: Any, X: Array) -> tuple[Array, Array]:
    if hasattr(fitted, "predict_proba"):
        scores = fitted.predict_proba(X)
        return scores, logit(np.clip(scores, _SUREST, 1 - _SUREST))
    if not hasattr(fitted, "decision_function"):
        return np.zeros((len(X), 1)), np.zeros((len(X), 1))
    scores = fitted.decision_function(X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    second, first = np.hsplit(np.sort(scores, axis=1)[:, -2:], 2)
    return scores, scores - np.where(scores == first, second, first)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else repr(value)
