"""Non-maximum suppression (NMS) of hypotheses that lie at the same location.

Overlap is judged from the ellipses of the masks' second moments, and not from the IoU of boxes.
Thin parts that cross, or lie side by side, have nearly the same box but are different objects.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.compute.compiled import inline, kernel
from coilbench.models.robust.geometry import FRAME_UNIT, angles_of, axes_of, sqrt_areas_of
from coilbench.models.robust.hypotheses import Hypotheses
from coilbench.models.robust.references.reference import Reference
from coilbench.picture import Array

# A mask's variance along either axis, in object units², is clipped. The maximum is a disc's.
_MIN_VARIANCE, _MAX_VARIANCE = 0.03**2, 1 / (4 * math.pi)

# Two hypotheses are at the same location if they stay within all of these limits:
_MAX_DISTANCE = 1.25  # the Mahalanobis distance between their centres
_MAX_SIZE_RATIO = 1.4
_MAX_THIN_SIZE_RATIO = 1.05  # a thin part fits along itself at any length, so keep all its sizes
_MAX_DETERMINANT_RATIO = 2.0  # of their mean covariance to the larger one; it grows if they cross

_THIN_VARIANCE_RATIO = 0.03  # a part is thin if its two variances are about this unequal, or more


class PoseNms:
    """NMS among hypotheses of the given variants."""

    def __init__(self, variants: Sequence[Reference]) -> None:
        self.covariances = np.array([_covariance(variant.mask) for variant in variants])

    def suppress(
        self,
        found: Hypotheses,
        groups: Array,
        per_location: int,
        quota: int,
        exempt: Array,
        max_angle: float = 360,
    ) -> Hypotheses:
        """Keep at most `per_location` hypotheses of one group at one location.

        found : sorted, best first
        groups : (variants,), each variant's group. Different groups do not suppress each other.
        quota : how many hypotheses to keep in all
        exempt : bool (n,), those that are kept beyond the quota, unless they are suppressed
        max_angle : hypotheses whose angles differ by this many degrees do not suppress each other
        """
        poses, axes = found.poses, axes_of(found.poses)
        covariances = axes @ self.covariances[found.variant_ids] @ axes.swapaxes(1, 2)
        shapes = poses, sqrt_areas_of(poses), angles_of(poses), covariances
        limits = per_location, quota, exempt, float(max_angle)
        return found[_suppress(*shapes, groups[found.variant_ids], *limits)]


def _covariance(mask: Array) -> Array:
    moments = cv2.moments(mask)
    second = [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
    values, vectors = np.linalg.eigh(np.divide(second, moments["m00"] * FRAME_UNIT**2))
    return vectors * np.clip(values, _MIN_VARIANCE, _MAX_VARIANCE) @ vectors.T


@kernel
def _suppress(
    poses: Array,
    sqrt_areas: Array,
    angles: Array,
    covariances: Array,
    groups: Array,
    per_location: int,
    quota: int,
    exempt: Array,
    max_angle: float,
) -> Array:
    kept, count = np.empty(len(poses), np.intp), 0
    for n in range(len(poses)):
        if count >= quota and not exempt[n]:
            continue
        overlapping = 0
        for m in kept[:count]:
            if groups[n] == groups[m] and _same_location(poses, sqrt_areas, covariances, n, m):
                overlapping += abs((angles[n] - angles[m] + 540) % 360 - 180) < max_angle
        if overlapping < per_location:
            kept[count] = n
            count += 1
    return kept[:count]


@inline
def _same_location(poses: Array, sqrt_areas: Array, cov: Array, n: int, m: int) -> bool:
    x, y = poses[n, 0] - poses[m, 0], poses[n, 1] - poses[m, 1]
    small, large = min(sqrt_areas[n], sqrt_areas[m]), max(sqrt_areas[n], sqrt_areas[m])
    if x * x + y * y > large * large or large > _MAX_SIZE_RATIO * small:
        return False
    thin = _determinant(cov, n) < _THIN_VARIANCE_RATIO * (cov[n, 0, 0] + cov[n, 1, 1]) ** 2
    if thin and large > _MAX_THIN_SIZE_RATIO * small:
        return False
    xx, xy = (cov[n, 0, 0] + cov[m, 0, 0]) / 2, (cov[n, 0, 1] + cov[m, 0, 1]) / 2
    yy = (cov[n, 1, 1] + cov[m, 1, 1]) / 2
    of_mean, larger = xx * yy - xy * xy, max(_determinant(cov, n), _determinant(cov, m))
    near = yy * x * x - 2 * xy * x * y + xx * y * y < _MAX_DISTANCE**2 * of_mean
    return near and of_mean < _MAX_DETERMINANT_RATIO * larger


@inline
def _determinant(cov: Array, n: int) -> float:
    return cov[n, 0, 0] * cov[n, 1, 1] - cov[n, 0, 1] ** 2
