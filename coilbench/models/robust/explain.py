"""Explaining a scene (eq. 2): the best hypothesis is taken, and the others lose what it covers."""

from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.compute.compiled import inline, kernel
from coilbench.models.robust.exact import FOUND, MISSING, Outlines
from coilbench.models.robust.references import (
    FRAME,
    HALF_FRAME,
    UNIT,
    Reference,
    axes_of,
    girths_of,
)
from coilbench.models.robust.surface import Surfaces
from coilbench.picture import Array

_BESIDE, _ON = 1, 2  # where a point lies, for an object
_COVERING = 25  # the mask's value from which an object is on a pixel
_INNER_POINTS = 64
_EDGE_SPREAD = 5  # pixels, in `Patch.edges`
_LEAST_VISIBLE = 0.5
_LEAST_OWN_EDGES = 0.25


class Explainer:
    """covers : uint8 (references, FRAME, FRAME), which is _ON, _BESIDE or 0"""

    def __init__(
        self, references: Sequence[Reference], outlines: Outlines, surfaces: Surfaces
    ) -> None:
        on = [(reference.mask > _COVERING).astype(np.uint8) for reference in references]
        self.covers = np.array([each + cv2.dilate(each, np.ones((5, 5), np.uint8)) for each in on])
        self.inner = np.ascontiguousarray(surfaces.points[:, :_INNER_POINTS])
        self.outer = np.ascontiguousarray(outlines.points[..., :2])

    def explain(
        self, indices: Array, poses: Array, scores: Array, marks: Array
    ) -> tuple[Array, Array]:
        """The rows that are objects, and the share of each that no better one covers.

        A hypothesis is dropped once half of it is covered, or once nearly all its edges are those
        of others, as for the hole of a washer or the gap between parts.
        """
        parts = self.covers, self.inner, self.outer, indices, poses, girths_of(poses)
        return _explain(*parts, scores, marks)

    def excused(self, indices: Array, poses: Array, marks: Array, solid: Array) -> Array:
        """bool, as `marks`: the edges that are missing where a `solid` neighbour lies."""
        return _excused(self.covers, self.outer, indices, poses, girths_of(poses), marks, solid)

    def cover(self, points: Array, indices: Array, poses: Array) -> bool:
        """Whether all the points (n, 2) lie on these objects, or as near as their edges spread."""
        for index, pose, girth in zip(indices.tolist(), poses, girths_of(poses), strict=True):
            framed = (points - pose[:2]) @ np.linalg.inv(axes_of(pose)).T * UNIT + FRAME / 2
            columns, rows = np.clip(framed, 0, FRAME - 1).astype(int).T
            points = points[self._gaps(index)[rows, columns] > _EDGE_SPREAD * UNIT / girth]
            if not len(points):
                return True
        return False

    def _gaps(self, index: int) -> Array:
        """(FRAME, FRAME): how far each pixel lies from the cover; on the frame's rim, endlessly."""
        gaps = cv2.distanceTransform((self.covers[index] == 0).view(np.uint8), cv2.DIST_L2, 3)
        return np.pad(gaps[1:-1, 1:-1], 1, constant_values=np.inf)


@kernel
def _explain(
    covers: Array,
    inner: Array,
    outer: Array,
    indices: Array,
    poses: Array,
    girths: Array,
    scores: Array,
    marks: Array,
) -> tuple[Array, Array]:
    count = len(indices)
    shown, own = np.ones((count, inner.shape[1]), np.bool_), marks == FOUND
    least_edges = _LEAST_OWN_EDGES * own.sum(axis=1)
    visible, left = np.ones(count), scores.copy()
    taken = []
    while count and left.max() >= 0:
        best = left.argmax()
        taken.append(best)
        left[best] = -1
        for n in range(count):
            if left[n] < 0 or not _within_reach(poses, girths, n, best):
                continue
            cover = covers[indices[best]]
            _uncover(shown[n], inner[indices[n]], poses[n], cover, poses[best], _ON)
            _uncover(own[n], outer[indices[n]], poses[n], cover, poses[best], _BESIDE)
            visible[n] = shown[n].mean()
            lost = visible[n] < _LEAST_VISIBLE or own[n].sum() < least_edges[n]
            left[n] = -1 if lost else scores[n] * visible[n]
    rows = np.array(taken, np.intp)
    return rows, visible[rows]


@kernel
def _excused(
    covers: Array,
    outer: Array,
    indices: Array,
    poses: Array,
    girths: Array,
    marks: Array,
    solid: Array,
) -> Array:
    blamed = marks == MISSING
    for n in range(len(indices)):
        for m in range(len(indices)):
            if m != n and solid[m] and _within_reach(poses, girths, n, m):
                cover = covers[indices[m]]
                _uncover(blamed[n], outer[indices[n]], poses[n], cover, poses[m], _BESIDE)
    return (marks == MISSING) & ~blamed


@inline
def _within_reach(poses: Array, girths: Array, n: int, m: int) -> bool:
    x, y = poses[n, 0] - poses[m, 0], poses[n, 1] - poses[m, 1]
    return x * x + y * y < (HALF_FRAME * (girths[n] + girths[m])) ** 2


@kernel
def _uncover(
    free: Array, points: Array, pose: Array, cover: Array, its_pose: Array, least: int
) -> None:
    """Clear `free` for those points of one object at which another's cover reaches `least`."""
    _, _, a, b, c, d = its_pose
    scale = UNIT / max(a * d - b * c, 1e-9)
    for p in range(len(points)):
        x = pose[0] - its_pose[0] + pose[2] * points[p, 0] + pose[3] * points[p, 1]
        y = pose[1] - its_pose[1] + pose[4] * points[p, 0] + pose[5] * points[p, 1]
        column, row = FRAME / 2 + scale * (d * x - b * y), FRAME / 2 + scale * (a * y - c * x)
        if 0 <= column < FRAME and 0 <= row < FRAME and cover[int(row), int(column)] >= least:
            free[p] = False
