"""Leave-one-out: each training view is classified with it and its near-duplicates removed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coilbench.compute.compiled import f32, kernel
from coilbench.compute.parallel import chunks, evenly_spaced
from coilbench.models.vector.distance import Distances
from coilbench.models.vector.prototypes import BLOCK
from coilbench.picture import Array

MOST_LEFT_OUT = 2400
"""Beyond this many views, an even sample of them is left out, each against all the others."""

NOTHING_LEFT_OUT = (
    "Each class has one distinct view, so nothing could be left out: the model used its defaults."
)

_FAR = 1e18  # a left-out view's distance to its own group
_MEDIAN_VIEWS = 96


class LeaveOneOut:
    """The views to leave out, and the verdict on their scores.

    Every class weighs the same in the error, however many views it has, and so does each group of
    near-duplicates in a class. A class's only group cannot be left out, so `blocks` is empty where
    every class has one.

    groups : (n,), each view's group, named by its first view
    distinct : those first views
    repeats : (n,), the number of views in each view's group
    """

    def __init__(self, starts: Array, groups: Array | None = None) -> None:
        self.starts, self.members = starts, np.diff(starts)
        self.codes = np.repeat(np.arange(len(self.members)), self.members)
        names = np.arange(starts[-1]) if groups is None else np.unique_inverse(groups)[1]
        found = np.unique_all(self.codes * len(names) + names)
        self.groups, self.repeats = (
            a[found.inverse_indices] for a in (found.indices, found.counts)
        )
        self.distinct = np.sort(found.indices)
        by_class = np.split(self.distinct, np.searchsorted(self.distinct, starts[1:-1]))
        views_of = np.array([len(views) for views in by_class])
        share = min(1, MOST_LEFT_OUT / len(self.distinct))
        self.counts = np.where(views_of > 1, np.ceil(views_of * share), 0).astype(int)
        left_out = [
            v[evenly_spaced(range(len(v)), n)] for v, n in zip(by_class, self.counts, strict=True)
        ]
        self.blocks: list[Any] = chunks(np.concatenate(left_out), BLOCK)  # type: ignore[arg-type]

    def distances(self, to: Distances, vectors: Array, bs: Sequence[float], block: Array) -> Array:
        """(n, len(bs), q) for the views in `block`, each infinitely far from its own group."""
        distances = to.to(vectors[block], bs)
        views, queries = np.nonzero(self.groups[:, None] == block)
        distances[views, :, queries] = _FAR
        return distances

    def medians(self, vectors: Array, a: float, bs: Sequence[float]) -> Array:
        """`median_distances` between the distinct views."""
        sample = self.distinct[evenly_spaced(range(len(self.distinct)), _MEDIAN_VIEWS)]
        return median_distances(vectors[sample], a, bs)

    def verdict(self, scores: Array, block: Array, averaged: bool) -> Array:
        """`judged`, for the scores of all the classes (classes, q)."""
        truth = self.codes[block]
        return self.judged(
            scores[truth, np.arange(len(block))], _rivals(scores, truth), block, averaged
        )

    def judged(self, own: Array, rival: Array, block: Array, averaged: bool) -> Array:
        """(..., 2): the block's part of the error and of the margin, for the scores (..., q) of
        each view's own class and of the best other one.

        The margin is (own - rival) / (|own| + |rival|), which no rescaling of the scores changes.
        Where scores are `averaged` over a class, the own class has the left-out views fewer.
        """
        truth = self.codes[block]
        if averaged:
            members = self.members[truth]
            own = own + np.log(members / (members - self.repeats[block])).astype(f32)
        margins = (own - rival) / (np.abs(own) + np.abs(rival) + f32(1e-12))
        weights = 1 / (self.counts[truth] * np.count_nonzero(self.counts))
        return np.stack([(own <= rival) @ weights, margins @ weights], axis=-1)


def best_of(verdicts: Array) -> tuple[int, ...]:
    """The index of the least error in (..., 2); ties go to the wider margin, then to the first."""
    errors, margins = np.round(verdicts[..., 0], 9), np.round(verdicts[..., 1], 6)
    best = np.lexsort((-margins.ravel(), errors.ravel()))[0]
    return tuple(int(index) for index in np.unravel_index(best, errors.shape))


def median_distances(vectors: Array, a: float, bs: Sequence[float]) -> Array:
    """(len(bs),): the median distance between unequal views, in an even sample of them."""
    sample = vectors[evenly_spaced(range(len(vectors)), _MEDIAN_VIEWS)]
    _, kinds = np.unique([row.tobytes() for row in sample], return_inverse=True)
    rows, columns = np.nonzero(kinds[:, None] < kinds)
    if not len(rows):
        return np.ones(len(bs))
    pairs = Distances(sample, a).to(sample, bs)[rows, :, columns]
    return np.maximum(np.median(pairs, axis=0).astype(float), 1e-12)


def surface(title: str, axes: Mapping[str, Sequence[Any]], verdicts: Array) -> dict[str, Any]:
    """A search's errors in percent, with the names and values of their axes, as JSON."""
    return {
        "title": title,
        "axes": {name: np.asarray(values).tolist() for name, values in axes.items()},
        "error_percent": np.round(100 * verdicts[..., 0], 3).tolist(),
    }


@kernel
def _rivals(scores: Array, truth: Array) -> Array:
    """(q,): the best of the scores (classes, q) but the true class's."""
    rivals, codes = np.full(len(truth), -1e30, f32), truth.astype(np.int32)
    for k in range(len(scores)):
        for q in range(len(truth)):
            rivals[q] = max(rivals[q], scores[k, q] if codes[q] != k else f32(-1e30))
    return rivals
