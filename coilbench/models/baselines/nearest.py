"""Nearest neighbour: the baselines of the USG-MRF paper."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from coilbench.compiled import kernel
from coilbench.errors import UserError
from coilbench.models.base import PrototypeModel
from coilbench.picture import Array


@dataclass(eq=False, repr=False)
class Nearest(PrototypeModel):
    """The class of the most similar training vector.

    The score is -Σ (x-y)²/(x+y) for "chi2", Σ min(x, y) for "intersection", and -‖x-y‖ for
    "euclidean".
    """

    metric: Literal["chi2", "intersection", "euclidean"] = "chi2"
    n_jobs: int | None = None

    def _learn(self, groups: Array) -> None:
        self._check_signs(self.prototypes_)

    def _check_signs(self, vectors: Array) -> None:
        if self.metric != "euclidean" and vectors.min() < 0:
            raise UserError(
                f"model.metric={self.metric} compares histograms, and these features have "
                "negative values. Use model.metric=euclidean."
            )

    def _scorer(self) -> Callable[[Array], tuple[Array, Array]]:
        prototypes = self.prototypes_.astype(np.float64)
        squares = np.einsum("ij,ij->i", prototypes, prototypes)

        def score(block: Array) -> tuple[Array, Array]:
            self._check_signs(block)
            queries = np.ascontiguousarray(block.T, np.float64)
            if self.metric == "euclidean":
                squared = squares[:, None] + (queries**2).sum(axis=0) - 2 * prototypes @ queries
                similarity = -np.sqrt(np.maximum(squared, 0))
            else:
                similarity = _histogram_similarity(queries, prototypes, self.metric == "chi2")
            return np.maximum.reduceat(similarity, self.starts_[:-1]), similarity

        return score


@kernel
def _histogram_similarity(queries: Array, prototypes: Array, chi2: bool) -> Array:
    """(n, q) from queries (bins, q) and prototypes (n, bins), visiting only non-zero bins.

    χ² = Σ (x + y) - 4 Σ xy / (x + y), and the last sum needs only the bins where y > 0.
    """
    result = np.zeros((len(prototypes), queries.shape[1]))
    totals = queries.sum(axis=0)
    for j in range(len(prototypes)):
        row = result[j]
        for k in range(prototypes.shape[1]):
            x, y = queries[k], prototypes[j, k]
            if y > 0 and chi2:
                for q in range(len(row)):
                    row[q] += 4 * x[q] * y / (x[q] + y) - y
            elif y > 0:
                for q in range(len(row)):
                    row[q] += min(x[q], y)
        if chi2:
            for q in range(len(row)):
                row[q] -= totals[q]
    return result
