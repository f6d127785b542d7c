"""Hypotheses, and thinning them where they crowd one place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np

from coilbench.compute.compiled import inline, kernel
from coilbench.models.robust.references import UNIT, Reference, angles_of, axes_of, girths_of
from coilbench.picture import Array

Starts = tuple[Array, Array]
"""References (n,) and poses (n, 6) to align from."""

_DISC_VARIANCE = 1 / (4 * math.pi)  # girths², along any axis
_LEAST_VARIANCE = 0.03**2
_SAME_PLACE = 1.25  # deviations of the object's area
_SAME_GIRTH, _SAME_THIN_GIRTH = 1.4, 1.05  # a thin part fits along itself at any length
_THIN = 0.03  # the ratio of its variances
_CROSSED = 2.0  # how much wider two shapes are together than each, once they lie differently


@dataclass(frozen=True)
class Candidates:
    """Hypotheses, best first: references (n,), poses (n, 6), measures (n, 5) and scores (n,)."""

    indices: Array
    poses: Array
    measures: Array
    scores: Array

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        """Several lists as one, ranked."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns)).ranked()

    def __getitem__(self, rows: Array | slice) -> "Candidates":
        return Candidates(
            self.indices[rows], self.poses[rows], self.measures[rows], self.scores[rows]
        )

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def starts(self) -> Starts:
        return self.indices, self.poses

    def ranked(self) -> "Candidates":
        return self[np.argsort(-self.scores, kind="stable")]


def joined(found: Sequence[Starts]) -> Starts:
    """Several lists of starts as one."""
    return np.concatenate([indices for indices, _ in found]), np.concatenate([p for _, p in found])


class Thinner:
    """Knows when two hypotheses lie at one place. Thin parts do not, if they cross or lie abreast.

    shapes : (references, 2, 2), the covariance of each mask in girths², no wider than a disc's
    """

    def __init__(self, references: Sequence[Reference]) -> None:
        self.shapes = np.array([_shape(reference.mask) for reference in references])

    def thinned(
        self,
        found: Candidates,
        kinds: Array,
        per_place: int,
        most: int,
        spared: Array,
        apart: float = 360,
    ) -> Candidates:
        """At most `per_place` of one kind at one place: the best `most`, and all the `spared`.

        kinds : (references,), a number that references of one kind share
        spared : bool (n,)
        apart : degrees of turn from which two hypotheses are of different kinds
        """
        axes = axes_of(found.poses)
        shapes = axes @ self.shapes[found.indices] @ axes.swapaxes(1, 2)
        sizes = girths_of(found.poses), angles_of(found.poses), shapes
        limits = per_place, most, spared, float(apart)
        return found[_thin(found.poses, *sizes, kinds[found.indices], *limits)]


def _shape(mask: Array) -> Array:
    moments = cv2.moments(mask)
    second = [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
    values, vectors = np.linalg.eigh(np.divide(second, moments["m00"] * UNIT**2))
    return vectors * np.clip(values, _LEAST_VARIANCE, _DISC_VARIANCE) @ vectors.T


@kernel
def _thin(
    poses: Array,
    girths: Array,
    angles: Array,
    shapes: Array,
    kinds: Array,
    per_place: int,
    most: int,
    spared: Array,
    apart: float,
) -> Array:
    kept, count = np.empty(len(poses), np.intp), 0
    for n in range(len(poses)):
        if count >= most and not spared[n]:
            continue
        same = 0
        for other in kept[:count]:
            if kinds[n] == kinds[other] and _at_one_place(poses, girths, shapes, n, other):
                same += abs((angles[n] - angles[other] + 540) % 360 - 180) < apart
        if same < per_place:
            kept[count] = n
            count += 1
    return kept[:count]


@inline
def _at_one_place(poses: Array, girths: Array, shapes: Array, n: int, m: int) -> bool:
    x, y = poses[n, 0] - poses[m, 0], poses[n, 1] - poses[m, 1]
    small, large = min(girths[n], girths[m]), max(girths[n], girths[m])
    if x * x + y * y > large * large or large > _SAME_GIRTH * small:
        return False
    thin = _area(shapes, n) < _THIN * (shapes[n, 0, 0] + shapes[n, 1, 1]) ** 2
    if thin and large > _SAME_THIN_GIRTH * small:
        return False
    xx, xy = (shapes[n, 0, 0] + shapes[m, 0, 0]) / 2, (shapes[n, 0, 1] + shapes[m, 0, 1]) / 2
    yy = (shapes[n, 1, 1] + shapes[m, 1, 1]) / 2
    together = xx * yy - xy * xy
    alone = max(_area(shapes, n), _area(shapes, m))
    near = yy * x * x - 2 * xy * x * y + xx * y * y < _SAME_PLACE**2 * together
    return near and together < _CROSSED * alone


@inline
def _area(shapes: Array, n: int) -> float:
    return shapes[n, 0, 0] * shapes[n, 1, 1] - shapes[n, 0, 1] ** 2
