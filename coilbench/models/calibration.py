"""Confidences from 0 to 1, learnt from the training set alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from coilbench.compute.parallel import chunks, thread_map
from coilbench.models.state import Stored
from coilbench.picture import Array

_PRIOR_DEVIATION = 3.0
_LEAST_SLOPE = 0.1  # of its prior: no evidence ever counts the other way

# Chosen on COIL-100's views 15° apart, with other objects as the unknown ones.
_NEARNESS_PRIOR = (1.0, 5.0, 4.0)
_FLOOR = 1e-3  # of a cue's median distance: anything nearer is as good as identical
_LONE_RADIUS = 0.35  # of the way to the nearest other class, where no class has two views
_MOST_QUERIES, _QUERIES_AT_ONCE = 1024, 128


def fit_logistic(evidence: Array, right: Array, prior: Sequence[float]) -> Array:
    """The likeliest intercept and slopes for evidence (n, k), given a Gaussian around `prior`."""
    design, signs = np.column_stack([np.ones(len(evidence)), evidence]), np.where(right, 1, -1)

    def cost(weights: Array) -> tuple[Any, Array]:
        margins, strain = signs * (design @ weights), (weights - prior) / _PRIOR_DEVIATION
        slope = strain / _PRIOR_DEVIATION - design.T @ (signs * expit(-margins))
        return strain @ strain / 2 - log_expit(margins).sum(), slope

    bounds = [(None, None), *((_LEAST_SLOPE * slope, None) for slope in prior[1:])]
    return minimize(cost, prior, jac=True, bounds=bounds).x


def logistic(evidence: Array, weights: Array) -> Array:
    """(...,): the confidences of evidence (..., k)."""
    return expit(weights[0] + evidence @ weights[1:])


def exclusive(confidences: Array) -> Array:
    """Those (..., k) of one object's ranked classes, cut so that they fall and sum to at most 1."""
    falling = np.minimum.accumulate(confidences, axis=-1)
    return np.clip(1 - (np.cumsum(falling, axis=-1) - falling), 0, falling)


def confidence_from_score(score: float, midpoint: float, steepness: float) -> float:
    """The confidence of a score that is 0 for no evidence. It is 0.5 at `midpoint`.

    Its log-odds rise by `steepness` with the score's log there, and more slowly further off, so
    that even the surest stay in order.
    """
    if score <= 0:
        return 0.0
    return float(expit(3 * np.arcsinh(steepness / 3 * np.log(score / max(midpoint, 1e-9)))))


@dataclass(frozen=True)
class Nearness:
    """The confidence in a class, from a query's distances to the training views.

    The evidence is how near the class's nearest view is, against how near its views are to each
    other, and against the nearest view of any other class. Its weights are learnt by holding each
    training view once against the rest, and once, as an unknown object, against the other classes.

    units : (cues,), each cue's median distance. The cues are joined by their geometric mean.
    radii : (classes,), the log of the distance from a view to the nearest other one of its class
    """

    units: Array
    radii: Array
    weights: Array

    @classmethod
    def learn(
        cls,
        measure: Callable[[Array], Array],
        codes: Array,
        groups: Array | None,
        n_jobs: int | None,
    ) -> "Nearness":
        """`measure` gives the distances (n, cues, q) from all views to those at some indices.

        A view is never held against its own group.
        """
        names = np.arange(len(codes)) if groups is None else groups
        order = np.argsort(codes, kind="stable")
        queries = order[:: -(-len(order) // _MOST_QUERIES)]
        sample = measure(queries[:: -(-len(queries) // _QUERIES_AT_ONCE)])
        cues = sample.swapaxes(0, 1)
        units = np.array([np.median(d[d > 1e-6 * d.max()]) if d.max() > 0 else 1 for d in cues])

        def held_out(block: Any) -> Array:
            logs = _joined(measure(block), units)
            logs[(names[:, None] == names[block]) & (codes[:, None] == codes[block])] = np.inf
            return _nearest_of_each(logs, codes)

        nearest = np.vstack(thread_map(held_out, chunks(queries, _QUERIES_AT_ONCE), n_jobs))  # type: ignore[arg-type]
        truth = codes[queries]
        own = nearest[np.arange(len(truth)), truth]
        others = np.where(truth[:, None] == np.arange(nearest.shape[1]), np.inf, nearest)
        radii, paired = _radii(own, others, truth), np.isfinite(own)
        if not paired.any():
            return cls(units, radii, np.array(_NEARNESS_PRIOR))
        trials = np.vstack([nearest[paired], others[paired]])
        answers = trials.argmin(axis=1)
        evidence, right = (
            _evidence(trials, answers[:, None], radii),
            answers == np.tile(truth[paired], 2),
        )
        return cls(units, radii, fit_logistic(evidence[:, 0], right, _NEARNESS_PRIOR))

    def confidences(self, distances: Array, codes: Array, ranked: Array) -> Array:
        """(q, k) for the ranked classes (q, k) of queries at distances (n, cues, q)."""
        nearest = _nearest_of_each(_joined(distances, self.units), codes)
        return exclusive(logistic(_evidence(nearest, ranked, self.radii), self.weights))


STORED_NEARNESS = Stored(
    {
        "units": Stored(np.floating, ("cues",)),
        "radii": Stored(np.floating, ("classes",)),
        "weights": Stored(np.floating, (len(_NEARNESS_PRIOR),)),
    }
)


def _joined(distances: Array, units: Array) -> Array:
    """(n, q): the log of the cues' geometric mean."""
    shares = np.maximum(distances, 0, dtype=np.float32) / units.astype(np.float32)[:, None]
    return np.log(shares + np.float32(_FLOOR)).mean(axis=1)


def _nearest_of_each(logs: Array, codes: Array) -> Array:
    """(q, classes)."""
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(codes.max() + 1))
    return np.minimum.reduceat(logs[order], starts).T.astype(float)


def _radii(own: Array, others: Array, truth: Array) -> Array:
    """Each class's mean of `own`, drawn towards that of all classes by the weight of one view."""
    paired, classes = np.isfinite(own), others.shape[1]
    lone = np.median(others.min(axis=1)) + np.log(_LONE_RADIUS)
    typical = own[paired].mean() if paired.any() else lone
    sums = np.bincount(truth[paired], own[paired], classes)
    return (sums + typical) / (np.bincount(truth[paired], minlength=classes) + 1)


def _evidence(nearest: Array, classes: Array, radii: Array) -> Array:
    """(q, k, 2) for the classes (q, k) of queries whose nearest views are (q, classes) away."""
    own = np.take_along_axis(nearest, classes, axis=1)
    first, second = np.hsplit(np.sort(nearest, axis=1)[:, :2], 2)
    rival = np.where(own == first, second, first)
    return np.stack([radii[classes] - own, np.where(np.isfinite(rival), rival - own, 0)], axis=-1)
