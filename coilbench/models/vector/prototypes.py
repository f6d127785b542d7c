"""The estimator that the models of cue vectors build on."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from coilbench.checks.errors import UserError
from coilbench.compute.parallel import chunks, one_thread_libraries, thread_map
from coilbench.models.base import Model, ranked_detection
from coilbench.models.calibration import STORED_NEARNESS, Nearness
from coilbench.models.state import CLASSES, State, Stored
from coilbench.picture import Array, Detection

BLOCK = 128
"""Queries that a compiled loop takes side by side."""

_LANES = 16  # queries left over from a whole vector take scalar code, which rounds otherwise


class Scored(NamedTuple):
    """A block of q queries against n prototypes.

    scores : (classes, q), of which the highest wins
    similarity : (n, q), of which the highest in the winning class names the view
    distances : (n, cues, q), for the confidence
    """

    scores: Array
    similarity: Array
    distances: Array


Scorer = Callable[[Array], Scored]


class PrototypeModel(Model):
    """A classifier that keeps every training vector.

    prototypes_ : class by class
    codes_, views_ : each prototype's class, and its index in the training set
    """

    n_jobs: int | None

    state: ClassVar[State] = {
        **CLASSES,
        "prototypes": Stored(np.float32, ("views", "bins")),
        "codes": Stored(np.integer, ("views",), "classes", grouped=True),
        "views": Stored(np.integer, ("views",), "views"),
        "bins": Stored(int, equals="bins", attribute="n_features_in_"),
        "nearness": STORED_NEARNESS,
    }

    @property
    def _starts(self) -> Array:
        """(classes + 1,): where each class begins in `prototypes_`."""
        return np.searchsorted(self.codes_, np.arange(len(self.classes_) + 1))

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from X (n, bins) and y (n,).

        Views that share one of `groups` (n,) are near-duplicates: a search leaves out all.
        """
        X, y = validate_data(self, X, y, dtype=np.float32)
        self._check_vectors(X)
        with _few_views_allowed():
            check_classification_targets(y)
        codes = self._classes(y)
        self.views_ = np.argsort(codes, kind="stable")
        self.prototypes_, self.codes_ = X[self.views_], codes[self.views_]
        groups = np.arange(len(y)) if groups is None else column_or_1d(groups)
        check_consistent_length(y, groups)
        with one_thread_libraries(), _few_views_allowed():
            self._learn(groups[self.views_])
            self.calibrate(groups[self.views_])
        return self

    def calibrate(self, groups: Array | None = None) -> None:
        """Learn the confidence from the prototypes; `groups` is in their order."""
        score = self._scorer()
        nearness = Nearness.learn(
            lambda views: score(self.prototypes_[views]).distances, self.codes_, groups, self.n_jobs
        )
        self.nearness_ = vars(nearness)

    def class_scores(self, X: Any) -> Array:
        """(n, classes): the highest wins."""
        return np.vstack(self._in_blocks(X, lambda scored: scored.scores.T))

    def decision_function(self, X: Any) -> Array:
        """`class_scores`, or for two classes the second's lead, as scikit-learn has it."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """(n,) labels."""
        winners = self.class_scores(X).argmax(axis=1)
        return self.classes_[winners]

    def detect(self, X: Any, top: int = 1) -> list[list[Detection]]:
        blocks = self._in_blocks(X, lambda scored: self._detections(scored, top))
        return [[found] for block in blocks for found in block]

    def _check_vectors(self, vectors: Array) -> None:
        """Refuse values that this model cannot compare."""

    def _learn(self, groups: Array) -> None:
        """Choose the parameters, once the prototypes are stored; `groups` is in their order."""

    def _scorer(self) -> Scorer:
        """A function of (q, bins) queries."""
        raise NotImplementedError

    def _in_blocks(self, X: Any, read: Callable[[Scored], Any]) -> list[Any]:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        self._check_vectors(X)
        score = self._scorer()

        def of_block(block: Any) -> Any:
            scored = score(np.pad(block, [(0, -len(block) % _LANES), (0, 0)], "edge"))
            return read(Scored(*(part[..., : len(block)] for part in scored)))

        with one_thread_libraries():
            return thread_map(of_block, chunks(X, BLOCK), self.n_jobs)

    def _detections(self, scored: Scored, top: int) -> list[Detection]:
        ranked = np.argsort(-scored.scores.T, axis=1, kind="stable")[:, :top]
        scores = np.take_along_axis(scored.scores.T, ranked, axis=1)
        confidences = Nearness(**self.nearness_).confidences(scored.distances, self.codes_, ranked)
        in_winner = self.codes_[:, None] == ranked[:, 0]
        views = self.views_[np.where(in_winner, scored.similarity, -np.inf).argmax(axis=0)]
        rows = zip(self.classes_[ranked], scores, confidences, views.tolist(), strict=True)
        return [ranked_detection(*row[:3], view=row[3]) for row in rows]


def cue_slices(cues: dict[str, int] | Sequence[int] | None, bins: int) -> dict[str, slice]:
    """Where each cue lies in the joined vector, from the cues' lengths."""
    if not isinstance(cues, dict):
        cues = {f"cue{n + 1}": length for n, length in enumerate([bins] if cues is None else cues)}
    if sum(cues.values()) != bins or min(cues.values()) < 1:
        raise UserError(f"The cues' lengths {list(cues.values())} do not make up {bins} features.")
    ends = np.cumsum(list(cues.values()))
    return {name: slice(end - cues[name], end) for name, end in zip(cues, ends, strict=True)}


@contextmanager
def _few_views_allowed() -> Iterator[None]:
    """One or two views of each class are no sign of a regression, as scikit-learn warns."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield
