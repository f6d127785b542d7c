"""Hypotheses, each of which says that one variant lies at one pose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coilbench.picture import Array

Placements = tuple[Array, Array]
"""Variant ids (n,) and their poses (n, 6), without scores."""


def concatenate_placements(parts: Sequence[Placements]) -> Placements:
    variant_ids, poses = zip(*parts, strict=True)
    return np.concatenate(variant_ids), np.concatenate(poses)


@dataclass(frozen=True)
class Hypotheses:
    """A list of hypotheses, usually best first. It is indexed like an array.

    variant_ids : (n,), indices into the matcher's variants
    poses : (n, 6)
    measures : (n, 5), the similarity measures that alignment/gauss_newton.py defines
    scores : (n,)
    """

    variant_ids: Array
    poses: Array
    measures: Array
    scores: Array

    @classmethod
    def merged(cls, parts: Sequence["Hypotheses"]) -> "Hypotheses":
        """Several lists as one, best first."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns)).ranked()

    def __getitem__(self, rows: Array | slice) -> "Hypotheses":
        return Hypotheses(*(column[rows] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.variant_ids)

    @property
    def placements(self) -> Placements:
        return self.variant_ids, self.poses

    def ranked(self) -> "Hypotheses":
        """The same hypotheses, best first."""
        return self[np.argsort(-self.scores, kind="stable")]
