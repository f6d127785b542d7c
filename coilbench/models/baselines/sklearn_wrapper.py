"""The adapter that lets any scikit-learn classifier serve as a `Model`.

Every run imports this module, so it imports scikit-learn only where a classifier is wrapped.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit

from coilbench.checks.errors import UserError
from coilbench.models.base import Model, ranked_detection
from coilbench.models.calibration import apply_logistic, cap_confidences, fit_logistic
from coilbench.models.state import CLASSES, State, Stored
from coilbench.picture import Array, Detection

_CALIBRATION_FOLDS = 3
_PRIOR = (0.0, 1.0)  # the intercept and slope that leave the classifier's own log-odds unchanged
_MIN_PROBABILITY = 1e-4  # probabilities stay this far from 0 and 1, so that log-odds are finite


@dataclass(eq=False, repr=False)
class SklearnWrapper(Model):
    """Wraps a scikit-learn classifier, whose fitted state cannot be stored without pickle.

    A run therefore stores its settings and its training vectors, and it is fitted again on first
    use. Each fit seeds NumPy's global generator, so that it gives the same classifier. Of a
    parameter search such as `GridSearchCV`, only the best estimator is stored.

    The confidence is calibrated by cross-validation on the known classes, so it does not reveal
    unknown objects.

    estimator : the unfitted classifier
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
        """Learn from vectors X (n, bins) and labels y (n,), with near-duplicate `groups` (n,)."""
        self._classes(y)
        self.vectors_, self.labels_ = np.asarray(X), np.asarray(y)
        by_group = "Group" in type(getattr(self.estimator, "cv", None)).__name__
        self._engine = self._fit(self.estimator, **({"groups": groups} if by_group else {}))
        chosen = getattr(self._engine, "best_params_", {})
        self.parameters_ = {key: _json_scalar(value) for key, value in chosen.items()}
        self._best = _clone(getattr(self._engine, "best_estimator_", self.estimator))
        if chosen:  # refit now, to give the same answers as the stored run will
            self._engine = self._fit(self._best)
        self.calibrate(groups)
        return self

    def calibrate(self, groups: Any = None) -> None:
        """Fit a logistic map from the classifier's log-odds to its cross-validated accuracy."""
        from sklearn.model_selection import StratifiedGroupKFold

        X, y = self.vectors_, self.labels_
        groups = np.arange(len(y)) if groups is None else groups
        features, correct = [np.zeros(0)], [np.zeros(0, bool)]
        # A ValueError means that there are too few views to hold any out. The prior then stands.
        with warnings.catch_warnings(), _seeded(self.random_state), suppress(ValueError):
            warnings.simplefilter("ignore")  # about classes with fewer views than folds
            for train, test in StratifiedGroupKFold(_CALIBRATION_FOLDS).split(X, y, groups):
                fitted = _clone(self._classifier()).fit(X[train], y[train])
                labels, _, odds = _ranked(fitted, X[test], 1)
                known = np.isin(y[test], y[train])
                features.append(odds[known, 0])
                correct.append((labels[:, 0] == y[test])[known])
        self.weights_ = fit_logistic(np.hstack(features)[:, None], np.hstack(correct), _PRIOR)

    def chosen(self) -> dict[str, Any]:
        return self.parameters_

    def stored_settings(self) -> dict[str, Any]:
        return {"estimator": self._classifier(), "random_state": self.random_state}

    def predict(self, X: Array) -> Array:
        return np.array([found[0].label for found in self.detect(X)])

    def detect(self, X: Any, top: int = 1) -> list[list[Detection]]:
        labels, scores, odds = _ranked(self._prepared(), np.asarray(X), top)
        confidences = cap_confidences(apply_logistic(odds[..., None], self.weights_))
        return [[ranked_detection(*row)] for row in zip(labels, scores, confidences, strict=True)]

    def _prepare(self) -> Any:
        """Fit again. Only one thread may do so, as it seeds the generator that they all share."""
        return self._fit(self._classifier())

    def _classifier(self) -> Any:
        """The unfitted classifier. For a search, it is the best one, or before `fit` the base."""
        is_search = hasattr(self.estimator, "refit") and hasattr(self.estimator, "estimator")
        return getattr(self, "_best", self.estimator.estimator if is_search else self.estimator)

    def _fit(self, estimator: Any, **extra: Any) -> Any:
        try:
            with _seeded(self.random_state):
                fitted = _clone(estimator).fit(self.vectors_, self.labels_, **extra)
        except (ValueError, TypeError) as error:
            raise UserError(f"{type(estimator).__name__} cannot be fitted: {error}") from error
        if not hasattr(fitted, "predict"):
            raise UserError(f"This {type(estimator).__name__} is no classifier: it cannot predict.")
        return fitted


def as_model(estimator: Any, seed: int, n_jobs: int | None) -> Model:
    """Return an unfitted copy of a classifier as a `Model`, wrapping it if it is not one.

    seed : fills in every `random_state` that is None, also in nested estimators
    n_jobs : fills in a `Model`'s own `n_jobs`, if that is None
    """
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise UserError(f"The model {estimator!r} is not a scikit-learn estimator.")
    is_model = isinstance(estimator, Model)
    copy = estimator.unfitted_copy() if is_model else _clone(estimator)
    for key, value in copy.get_params().items():
        name = key.rpartition("__")[2]
        if value is None and (name == "random_state" or (is_model and key == "n_jobs")):
            copy.set_params(**{key: seed if name == "random_state" else n_jobs})
        elif name == "memory" and not is_model:  # a pipeline would load pickles from this folder
            copy.set_params(**{key: None})
    return copy if is_model else SklearnWrapper(copy, seed)


def _clone(estimator: Any) -> Any:
    from sklearn.base import clone

    return clone(estimator)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator, for the parts of an estimator that have no `random_state`."""
    before = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(before)  # noqa: NPY002


def _ranked(fitted: Any, X: Array, top: int) -> tuple[Array, Array, Array]:
    """The top labels, their scores and their log-odds, each (n, top).

    The label from `predict` comes first, even where another has a higher score.
    """
    answers = np.asarray(fitted.predict(X))[:, None]
    scores, odds = _class_scores(fitted, X)
    if scores.shape[1] != len(getattr(fitted, "classes_", ())):  # no score for each class
        return answers, scores.max(axis=1, keepdims=True), np.zeros(answers.shape)
    classes = np.asarray(fitted.classes_)
    order = np.argsort(np.where(classes == answers, -np.inf, -scores), kind="stable")[:, :top]
    return classes[order], np.take_along_axis(scores, order, 1), np.take_along_axis(odds, order, 1)


def _class_scores(fitted: Any, X: Array) -> tuple[Array, Array]:
    """Scores and log-odds. Without probabilities, the latter are margins over the best rival."""
    if hasattr(fitted, "predict_proba"):
        scores = fitted.predict_proba(X)
        return scores, logit(np.clip(scores, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    if not hasattr(fitted, "decision_function"):
        return np.zeros((len(X), 1)), np.zeros((len(X), 1))
    scores = fitted.decision_function(X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    second, first = np.hsplit(np.sort(scores, axis=1)[:, -2:], 2)
    return scores, scores - np.where(scores == first, second, first)


def _json_scalar(value: Any) -> Any:
    """The value as a JSON scalar."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else repr(value)
