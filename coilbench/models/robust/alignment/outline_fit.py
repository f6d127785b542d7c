"""The sub-pixel pose, from fitting a reference's outline to the image's edges at full resolution.

Each outline point searches along its normal for the nearest edge. A similarity transform is fitted
to those edges by weighted least squares (Steger 2002). The search range halves in each round.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.models.robust.edges import nearest_edges
from coilbench.models.robust.geometry import angles_of, axes_of, make_poses, sqrt_areas_of
from coilbench.models.robust.references.outline import OUTLINE_POINTS
from coilbench.models.robust.references.reference import Reference
from coilbench.picture import Array

OUTSIDE, MISSING, FOUND = -1, 0, 1
"""The status of an outline point: it is outside the image, or its edge is missing or found."""

# A step is the distance between the samples along a normal. It is never below one pixel.
_FIRST_STEP = 1 / 50  # object units
_MIN_CHECK_STEP = 1 / 120  # object units, in the final check of which edges are found
_TOLERANCE = 0.8  # steps between a point and its edge, in that check
_CAUCHY_SCALES = (1.5, 0.7, 0.4)  # steps, for the successive reweightings in one round
_RIDGE = 0.002  # holds a parameter that the outline does not determine, such as a disc's angle

# A slender part such as a nail also fits along its own shaft at too small a scale. Its far end is
# then out of the search's range, so the fit is restarted from longer poses.
_SLENDER_UNCERTAINTY = 2.5  # a part is slender if one of its outline points is this uncertain
_SHAFT_FRACTION = 0.75  # such a part finds this much of its outline at any length
_STRETCHES = (1.12, 1.25, 1.4, 1.57)


class OutlineFitter:
    """Fits the outlines of the given variants. Its arrays have one row for each.

    points, lengths, pixel_sizes : the fields of each `Outline`
    ends : (variants, 2, 2), the two ends of each slender part
    """

    def __init__(self, variants: Sequence[Reference]) -> None:
        self.points = np.array([variant.outline.points for variant in variants], f32)
        self.lengths = np.array([variant.outline.length for variant in variants])
        self.pixel_sizes = np.array([variant.outline.pixel_size for variant in variants])
        self.slender = self.points[..., 4].max(axis=1) >= _SLENDER_UNCERTAINTY
        self.ends = np.zeros((len(variants), 2, 2), f32)
        for index in np.flatnonzero(self.slender).tolist():
            self.ends[index] = _ends(variants[index].outline.hull)

    def fit(self, image: Array, variant_ids: Array, poses: Array) -> tuple[Array, Array, Array]:
        """Fit the variants (n,) to a uint8 image (h, w, channels), starting from poses (n, 6).

        Returns the similarity poses (n, 6), each point's status (n, OUTLINE_POINTS), and the
        typical strength of each outline's edges (n,).
        """
        starts = make_poses(poses[:, :2], sqrt_areas_of(poses), angles_of(poses))
        fitted, status, strengths = _fit(image, self.points, self.pixel_sizes, variant_ids, starts)
        found = found_fraction(status)
        rows = np.flatnonzero(self.slender[variant_ids] & (found >= _SHAFT_FRACTION) & (found < 1))
        for longer in _stretched(starts[rows], self.ends[variant_ids[rows]]):
            retry = _fit(image, self.points, self.pixel_sizes, variant_ids[rows], longer)
            better = found_fraction(retry[1]) > found_fraction(status[rows])
            for kept, new in zip((fitted, status, strengths), retry, strict=True):
                kept[rows[better]] = new[better]
        return fitted, status, strengths


def found_fraction(status: Array) -> Array:
    """(n,): the fraction of each outline's points inside the image that found their edge."""
    return (status == FOUND).sum(axis=1) / np.maximum((status != OUTSIDE).sum(axis=1), 1)


def _ends(hull: Array) -> Array:
    """(2, 2): the two ends of a hull's principal axis."""
    middle = hull.mean(axis=0)
    axis = np.linalg.svd(hull - middle, full_matrices=False)[2][0]
    along = (hull - middle) @ axis
    return middle + np.outer((along.min(), along.max()), axis)


def _stretched(poses: Array, ends: Array) -> Iterator[Array]:
    """The poses (n, 6), enlarged by each of `_STRETCHES` about each of their `ends` (n, 2, 2)."""
    for end, factor in itertools.product((0, 1), _STRETCHES if len(poses) else ()):
        offsets = np.einsum("nij,nj->ni", axes_of(poses), ends[:, end])
        yield np.hstack([poses[:, :2] - (factor - 1) * offsets, factor * poses[:, 2:]])


@kernel
def _fit(
    image: Array, points: Array, pixel_sizes: Array, variant_ids: Array, starts: Array
) -> tuple[Array, Array, Array]:
    poses, strengths = starts.copy(), np.zeros(len(starts))
    status = np.zeros((len(starts), OUTLINE_POINTS), np.int8)
    projected, steps = np.empty((OUTLINE_POINTS, 4)), np.empty(OUTLINE_POINTS)
    for n, index in enumerate(variant_ids):
        pose, uncertainties = poses[n], points[index, :, 4]
        sqrt_area = math.hypot(pose[2], pose[3])
        step, rounds_at_one_pixel = sqrt_area * _FIRST_STEP, 0
        while rounds_at_one_pixel < 2:
            for p in range(OUTLINE_POINTS):
                steps[p] = max(1, step * uncertainties[p])
            _project(points[index], pose, projected)
            offsets, has_edge, inside, _ = nearest_edges(image, projected, steps)
            _update_pose(projected, offsets, has_edge, steps, pose)
            rounds_at_one_pixel += steps.max() == 1
            step /= 2
        steps[:] = max(1, sqrt_area * max(pixel_sizes[index], _MIN_CHECK_STEP))
        _project(points[index], pose, projected)
        offsets, has_edge, inside, strengths[n] = nearest_edges(image, projected, steps)
        for p in range(OUTLINE_POINTS):
            found = has_edge[p] and abs(offsets[p]) < _TOLERANCE
            status[n, p] = (FOUND if found else MISSING) if inside[p] else OUTSIDE
    return poses, status, strengths


@kernel
def _project(points: Array, pose: Array, out: Array) -> None:
    """Fill in `out` (n, 4) with the outline's points and normals in the image."""
    x, y, a, b, c, d = pose
    sqrt_area = math.hypot(a, b)
    for p in range(len(points)):
        u, v = points[p, 0], points[p, 1]
        nx, ny = points[p, 2] / sqrt_area, points[p, 3] / sqrt_area
        out[p, 0], out[p, 1] = x + a * u + b * v, y + c * u + d * v
        out[p, 2], out[p, 3] = a * nx + b * ny, c * nx + d * ny


@kernel
def _update_pose(points: Array, offsets: Array, has_edge: Array, steps: Array, pose: Array) -> None:
    """Move the pose until the points meet their edges, by iteratively reweighted least squares."""
    sqrt_area = math.hypot(pose[2], pose[3])
    change, jacobian = np.zeros(4), np.empty(4)  # for x, y, scale × √area and angle × √area
    for cauchy_scale in _CAUCHY_SCALES:
        hessian, rhs = np.eye(4) * (_RIDGE * len(points)), np.zeros(4)
        for p in range(len(points)):
            if not has_edge[p]:
                continue
            x, y = (points[p, 0] - pose[0]) / sqrt_area, (points[p, 1] - pose[1]) / sqrt_area
            jacobian[0], jacobian[1] = points[p, 2], points[p, 3]
            jacobian[2] = jacobian[0] * x + jacobian[1] * y
            jacobian[3] = jacobian[0] * y - jacobian[1] * x
            residual = offsets[p] * steps[p]
            for i in range(4):
                residual -= jacobian[i] * change[i]
            weight = 1 / (1 + (residual / (cauchy_scale * steps[p])) ** 2)
            for i in range(4):
                rhs[i] += weight * jacobian[i] * residual
                for j in range(4):
                    hessian[i, j] += weight * jacobian[i] * jacobian[j]
        change += _solve(hessian, rhs)
    scale, rotation = 1 + change[2] / sqrt_area, change[3] / sqrt_area
    a, b = scale * pose[2] - rotation * pose[3], scale * pose[3] + rotation * pose[2]
    pose[0], pose[1] = pose[0] + change[0], pose[1] + change[1]
    pose[2], pose[3], pose[4], pose[5] = a, b, -b, a


@inline
def _solve(matrix: Array, vector: Array) -> Array:
    """Solve a positive definite system in place. `np.linalg.solve` is slow to compile."""
    for i in range(len(vector)):
        for j in range(len(vector)):
            factor = (j != i) * matrix[j, i] / matrix[i, i]
            vector[j] -= factor * vector[i]
            for k in range(len(vector)):
                matrix[j, k] -= factor * matrix[i, k]
    for i in range(len(vector)):
        vector[i] /= matrix[i, i]
    return vector
