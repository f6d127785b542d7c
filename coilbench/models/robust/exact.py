"""The exact pose: a reference's outline is fitted to the scene's edges, in the scene's own pixels.

Each outline point looks along its normal for the nearest edge, of either polarity and in any
colour, and places it to a fraction of a pixel. A similarity transform is fitted to those places by
weighted least squares (Steger 2002). The search narrows from round to round.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.models.robust.edges import nearest_edges
from coilbench.models.robust.outline import POINTS
from coilbench.models.robust.references import Reference, angles_of, axes_of, girths_of, poses_at
from coilbench.picture import Array

BEYOND, MISSING, FOUND = -1, 0, 1
"""What became of an outline point: it lies beyond the scene, or its edge is missing or found."""

_FIRST_STEP, _LEAST_TOLERANCE = 1 / 50, 1 / 120  # girths
_TOLERANCE = 0.8  # steps
_DAMPING = 0.002  # holds what the outline leaves free, such as a disc's angle

_SLENDER = 2.5  # the doubt of the points on which a part's length hangs
_SHAFT = 0.75  # the share of its outline that such a part finds at any length
_STRETCHES = (1.12, 1.25, 1.4, 1.57)


class Outlines:
    """Those of several references.

    slender : bool (references,), whether it fits along itself at a lesser size, as a nail does.
        Its far end may then lie beyond the fit's reach, so longer starts are tried too.
    """

    def __init__(self, references: Sequence[Reference]) -> None:
        self.points = np.array([reference.outline.points for reference in references], f32)
        self.lengths = np.array([reference.outline.length for reference in references])
        self.grains = np.array([reference.outline.grain for reference in references])
        self.slender = self.points[..., 4].max(axis=1) >= _SLENDER
        self.ends = np.zeros((len(references), 2, 2), f32)
        for index in np.flatnonzero(self.slender).tolist():
            self.ends[index] = _ends(references[index].outline.hull)

    def fit(self, image: Array, indices: Array, poses: Array) -> tuple[Array, Array, Array]:
        """Poses (n, 6), what became of each point (n, POINTS), and the edges' contrast (n,).

        image : uint8 (h, w, channels)
        """
        poses = poses_at(poses[:, :2], girths_of(poses), angles_of(poses))
        fitted, marks, contrasts = self._fit_from(image, indices, poses)
        shares = found_share(marks)
        rows = np.flatnonzero(self.slender[indices] & (shares >= _SHAFT) & (shares < 1))
        for starts in _stretched(poses[rows], self.ends[indices[rows]]):
            tried = self._fit_from(image, indices[rows], starts)
            better = found_share(tried[1]) > found_share(marks[rows])
            for kept, new in zip((fitted, marks, contrasts), tried, strict=True):
                kept[rows[better]] = new[better]
        return fitted, marks, contrasts

    def _fit_from(self, image: Array, indices: Array, starts: Array) -> tuple[Array, Array, Array]:
        poses = starts.copy()
        marks, contrasts = np.zeros((len(poses), POINTS), np.int8), np.zeros(len(poses))
        _fit(image, self.points, self.grains, indices, poses, marks, contrasts)
        return poses, marks, contrasts


def _ends(hull: Array) -> Array:
    """(2, 2): the middle of each end of a hull's longest axis."""
    middle = hull.mean(axis=0)
    axis = np.linalg.svd(hull - middle, full_matrices=False)[2][0]
    along = (hull - middle) @ axis
    return middle + np.outer((along.min(), along.max()), axis)


def _stretched(poses: Array, ends: Array) -> Iterator[Array]:
    """The poses at greater sizes, with either of their `ends` (n, 2, 2) staying where it is."""
    for end, factor in itertools.product((0, 1), _STRETCHES if len(poses) else ()):
        offsets = np.einsum("nij,nj->ni", axes_of(poses), ends[:, end])
        yield np.hstack([poses[:, :2] - (factor - 1) * offsets, factor * poses[:, 2:]])


def found_share(marks: Array) -> Array:
    """(n,): of the points that lie in the scene."""
    return (marks == FOUND).sum(axis=1) / np.maximum((marks != BEYOND).sum(axis=1), 1)


@kernel
def _fit(
    image: Array,
    points: Array,
    grains: Array,
    indices: Array,
    poses: Array,
    marks: Array,
    contrasts: Array,
) -> None:
    placed, steps = np.empty((POINTS, 4)), np.empty(POINTS)
    for n, index in enumerate(indices):
        pose, doubts = poses[n], points[index, :, 4]
        girth = math.hypot(pose[2], pose[3])
        step, finest_rounds = girth * _FIRST_STEP, 0
        while finest_rounds < 2:
            for p in range(POINTS):
                steps[p] = max(1, step * doubts[p])
            _place(points[index], pose, placed)
            offsets, edges, inside, _ = nearest_edges(image, placed, steps)
            _move(placed, offsets, edges, steps, pose)
            finest_rounds += steps.max() == 1
            step /= 2
        steps[:] = max(1, girth * max(grains[index], _LEAST_TOLERANCE))
        _place(points[index], pose, placed)
        offsets, edges, inside, contrasts[n] = nearest_edges(image, placed, steps)
        for p in range(POINTS):
            found = edges[p] and abs(offsets[p]) < _TOLERANCE
            marks[n, p] = (FOUND if found else MISSING) if inside[p] else BEYOND


@kernel
def _place(points: Array, pose: Array, placed: Array) -> None:
    """Fill in the points and their normals as they lie in the scene."""
    x, y, a, b, c, d = pose
    girth = math.hypot(a, b)
    for p in range(len(points)):
        u, v, across, down = points[p, 0], points[p, 1], points[p, 2] / girth, points[p, 3] / girth
        placed[p, 0], placed[p, 1] = x + a * u + b * v, y + c * u + d * v
        placed[p, 2], placed[p, 3] = a * across + b * down, c * across + d * down


@kernel
def _move(placed: Array, offsets: Array, edges: Array, steps: Array, pose: Array) -> None:
    """Take the pose to where the points best meet their edges, with Cauchy weights."""
    girth = math.hypot(pose[2], pose[3])
    change, row = np.zeros(4), np.empty(4)  # x, y, and the scale and the angle times the girth
    for deviation in (1.5, 0.7, 0.4):
        normal, pull = np.eye(4) * (_DAMPING * len(placed)), np.zeros(4)
        for p in range(len(placed)):
            if not edges[p]:
                continue
            x, y = (placed[p, 0] - pose[0]) / girth, (placed[p, 1] - pose[1]) / girth
            row[0], row[1] = placed[p, 2], placed[p, 3]
            row[2], row[3] = row[0] * x + row[1] * y, row[0] * y - row[1] * x
            residual = offsets[p] * steps[p]
            for i in range(4):
                residual -= row[i] * change[i]
            weight = 1 / (1 + (residual / (deviation * steps[p])) ** 2)
            for i in range(4):
                pull[i] += weight * row[i] * residual
                for j in range(4):
                    normal[i, j] += weight * row[i] * row[j]
        change += _solved(normal, pull)
    grow, twist = 1 + change[2] / girth, change[3] / girth
    a, b = grow * pose[2] - twist * pose[3], grow * pose[3] + twist * pose[2]
    pose[0], pose[1] = pose[0] + change[0], pose[1] + change[1]
    pose[2], pose[3], pose[4], pose[5] = a, b, -b, a


@inline
def _solved(matrix: Array, vector: Array) -> Array:
    """By elimination in place, for a positive definite matrix. LAPACK's is slow to compile."""
    for i in range(len(vector)):
        for j in range(len(vector)):
            factor = (j != i) * matrix[j, i] / matrix[i, i]
            vector[j] -= factor * vector[i]
            for k in range(len(vector)):
                matrix[j, k] -= factor * matrix[i, k]
    for i in range(len(vector)):
        vector[i] /= matrix[i, i]
    return vector
