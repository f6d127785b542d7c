"""Explaining a scene by several objects, greedily, as in eq. 2 of the holistic paper.

The best hypothesis is accepted, and every other loses the part of its score that the accepted one's
mask covers. This is soft NMS on masks, tested at sample points.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.compute.compiled import inline, kernel
from coilbench.models.robust.alignment.outline_fit import FOUND, MISSING
from coilbench.models.robust.geometry import (
    FRAME_RADIUS,
    FRAME_SIDE,
    FRAME_UNIT,
    axes_of,
    sqrt_areas_of,
)
from coilbench.models.robust.references.reference import Reference
from coilbench.picture import Array

# A footprint is a map in the reference frame: 2 on the mask, 1 within two pixels of it, else 0.
_ADJACENT, _COVERED = 1, 2
_MIN_MASK = 25  # of 255; a pixel with more is covered
_INTERIOR_POINTS = 64  # the samples from which a hypothesis's visible fraction is estimated
_EDGE_WIDTH = 5  # pixels; how far from a contour the points of `Tile.edges` may lie

# A hypothesis is dropped once accepted ones leave it less than this of its area, or of its edges.
# The second limit removes the hole of a washer, and the gap between two parts.
_MIN_VISIBLE, _MIN_OWN_EDGES = 0.5, 0.25


class SceneExplainer:
    """Computes how hypotheses occlude each other.

    Its methods take variant ids (n,), poses (n, 6) and, from `OutlineFitter.fit`, the status of
    each outline point (n, OUTLINE_POINTS).

    interior : (variants, samples, 2), points inside each variant, from `Interiors`
    """

    def __init__(self, variants: Sequence[Reference], interior: Array) -> None:
        masks = [(variant.mask > _MIN_MASK).astype(np.uint8) for variant in variants]
        self.footprints = np.array([m + cv2.dilate(m, np.ones((5, 5), np.uint8)) for m in masks])
        self.interior = np.ascontiguousarray(interior[:, :_INTERIOR_POINTS])
        self.outlines = np.array([variant.outline.points[:, :2] for variant in variants])

    def select(self, ids: Array, poses: Array, scores: Array, status: Array) -> tuple[Array, Array]:
        """The rows that are accepted, and the fraction of each that no better one covers."""
        shapes = self.footprints, self.interior, self.outlines
        return _select(*shapes, ids, poses, sqrt_areas_of(poses), scores, status)

    def occluded_edges(self, ids: Array, poses: Array, status: Array, occluders: Array) -> Array:
        """bool, like `status`: the missing edges that touch one of the `occluders`, bool (n,)."""
        shapes = self.footprints, self.outlines
        return _occluded_edges(*shapes, ids, poses, sqrt_areas_of(poses), status, occluders)

    def covers_edges(self, edges: Array, ids: Array, poses: Array) -> bool:
        """Whether each of the edge points (m, 2) lies on one of the objects or next to it."""
        for index, pose, sqrt_area in zip(ids.tolist(), poses, sqrt_areas_of(poses), strict=True):
            in_units = (edges - pose[:2]) @ np.linalg.inv(axes_of(pose)).T
            x, y = np.clip(in_units * FRAME_UNIT + FRAME_SIDE / 2, 0, FRAME_SIDE - 1).astype(int).T
            edges = edges[self._distances(index)[y, x] > _EDGE_WIDTH * FRAME_UNIT / sqrt_area]
            if not len(edges):
                return True
        return False

    def _distances(self, index: int) -> Array:
        """The distance transform of a footprint. On the frame's border, it is infinite."""
        outside = (self.footprints[index] == 0).view(np.uint8)
        distances = cv2.distanceTransform(outside, cv2.DIST_L2, 3)
        return np.pad(distances[1:-1, 1:-1], 1, constant_values=np.inf)


@kernel
def _select(
    footprints: Array,
    interior: Array,
    outlines: Array,
    ids: Array,
    poses: Array,
    sqrt_areas: Array,
    scores: Array,
    status: Array,
) -> tuple[Array, Array]:
    count = len(ids)
    uncovered, own_edges = np.ones((count, interior.shape[1]), np.bool_), status == FOUND
    min_edges = _MIN_OWN_EDGES * own_edges.sum(axis=1)
    visible = np.ones(count)
    remaining = scores.copy()  # a score becomes -1 once its hypothesis is accepted or dropped
    accepted = []
    while count and remaining.max() >= 0:
        best = remaining.argmax()
        accepted.append(best)
        remaining[best] = -1
        footprint = footprints[ids[best]]
        for n in range(count):
            if remaining[n] < 0 or not _may_overlap(poses, sqrt_areas, n, best):
                continue
            _clear(uncovered[n], interior[ids[n]], poses[n], footprint, poses[best], _COVERED)
            _clear(own_edges[n], outlines[ids[n]], poses[n], footprint, poses[best], _ADJACENT)
            visible[n] = uncovered[n].mean()
            dropped = visible[n] < _MIN_VISIBLE or own_edges[n].sum() < min_edges[n]
            remaining[n] = -1 if dropped else scores[n] * visible[n]
    rows = np.array(accepted, np.intp)
    return rows, visible[rows]


@kernel
def _occluded_edges(
    footprints: Array,
    outlines: Array,
    ids: Array,
    poses: Array,
    sqrt_areas: Array,
    status: Array,
    occluders: Array,
) -> Array:
    unexplained = status == MISSING
    for n in range(len(ids)):
        for m in range(len(ids)):
            if m != n and occluders[m] and _may_overlap(poses, sqrt_areas, n, m):
                footprint = footprints[ids[m]]
                _clear(unexplained[n], outlines[ids[n]], poses[n], footprint, poses[m], _ADJACENT)
    return (status == MISSING) & ~unexplained


@inline
def _may_overlap(poses: Array, sqrt_areas: Array, n: int, m: int) -> bool:
    x, y = poses[n, 0] - poses[m, 0], poses[n, 1] - poses[m, 1]
    return x * x + y * y < (FRAME_RADIUS * (sqrt_areas[n] + sqrt_areas[m])) ** 2


@kernel
def _clear(
    flags: Array, points: Array, pose: Array, footprint: Array, other_pose: Array, level: int
) -> None:
    """Clear the flags of one object's points wherever another's footprint reaches `level`."""
    _, _, a, b, c, d = other_pose
    scale = FRAME_UNIT / max(a * d - b * c, 1e-9)
    for p in range(len(points)):
        x = pose[0] - other_pose[0] + pose[2] * points[p, 0] + pose[3] * points[p, 1]
        y = pose[1] - other_pose[1] + pose[4] * points[p, 0] + pose[5] * points[p, 1]
        u, v = FRAME_SIDE / 2 + scale * (d * x - b * y), FRAME_SIDE / 2 + scale * (a * y - c * x)
        if 0 <= u < FRAME_SIDE and 0 <= v < FRAME_SIDE and footprint[int(v), int(u)] >= level:
            flags[p] = False
