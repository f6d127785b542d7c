"""An object's contour to a fraction of a pixel: points with their normals, and the convex hull."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.edges import nearest_edges
from coilbench.picture import Array

OUTLINE_POINTS, HULL_POINTS = 192, 64

# Tracing. For sub-pixel positions, a small mask is enlarged towards this side first.
_TRACING_SIDE, _MAX_ENLARGEMENT = 600, 5
_TANGENT_RADIUS = 1.5  # pixels on either side of a point, between which its tangent is taken
_MIN_CONTOUR_LENGTH = 6  # pixels; shorter contours are dropped

# Sampling the points by their leverage on the pose.
_RIDGE = 0.003  # keeps noise in a disc's normals from appearing to fix its angle
_MAX_LEVERAGE = 12  # limits how densely the points crowd
_TYPICAL_ROOT_LEVERAGE, _MAX_UNCERTAINTY = 1.4, 4  # uncertainty is √leverage over the first

# Restoring acute tips. Widths and depths are in pixels, and a taper is width per depth.
_NEAR_DEPTH, _FAR_DEPTH = 2, 6  # behind the tip, where its width is measured
_MIN_TAPER, _MAX_TAPER = 0.15, 1.5
_MAX_END_WIDTH = 1.8  # a wider end is really blunt
_MAX_BEND = 0.3  # the departure from a linear taper, halfway between the two depths
_MAX_EXTENSION = 0.47  # as a fraction of the width at `_FAR_DEPTH`


@dataclass(frozen=True, eq=False)
class Outline:
    """A contour, holes included, in object units from the centre of the reference frame.

    points : float32 (OUTLINE_POINTS, 5): x, y, the outward normal, and the uncertainty. That is a
        factor of 1 or more on the range over which the point's edge is searched for.
    hull : float32 (HULL_POINTS, 2), the furthest point in each of that many directions
    length : the contour's length, or 0 if it is too rough to be fitted to an image's edges
    pixel_size : the size of a pixel of the image in which it was traced
    """

    points: Array
    hull: Array
    length: float
    pixel_size: float

    @classmethod
    def trace(cls, alpha: Array, pose: Array, image: Array | None = None) -> "Outline":
        """Trace the contour on which `alpha` (h, w) is half of its maximum.

        pose : (6,), the frame's pose in `alpha`
        image : uint8 (h, w, channels), for an exact outline. The points are snapped to its edges by
            the search that detection uses, so that blur shifts both alike.
        """
        sqrt_area = float(np.hypot(pose[2], pose[3]))
        rotation = pose[2:].reshape(2, 2) / sqrt_area
        xy, normals, spacing = _dense_contour(alpha)
        hull = _hull((xy - pose[:2]) @ rotation, restore_tips=image is not None) / sqrt_area
        length = 0.0 if image is None else len(xy) * spacing / sqrt_area
        chosen, uncertainties = _sample_by_leverage((xy - pose[:2]) / sqrt_area, normals)
        xy, normals = xy[chosen], normals[chosen]
        if image is not None:
            offsets, found, *_ = nearest_edges(image, np.hstack([xy, normals]), np.ones(len(xy)))
            xy += normals * (offsets * found)[:, None]
        columns = (xy - pose[:2]) @ rotation / sqrt_area, normals @ rotation, uncertainties
        return cls(np.column_stack(columns).astype(f32), hull.astype(f32), length, 1 / sqrt_area)


def stack_outlines(outlines: Iterable[Outline]) -> tuple[Array, ...]:
    """One array for each field of `Outline`, with a row for each outline."""
    return tuple(map(np.array, zip(*(vars(each).values() for each in outlines), strict=True)))


def _dense_contour(alpha: Array) -> tuple[Array, Array, float]:
    """Points (n, 2) all along the contour, their outward normals (n, 2), and their mean spacing."""
    left, top, width, height = cv2.boundingRect((alpha >= alpha.max() / 2).astype(np.uint8))
    crop = _pad(alpha / alpha.max())[top : top + height + 4, left : left + width + 4]
    factor = int(np.clip(_TRACING_SIDE // max(width, height), 1, _MAX_ENLARGEMENT))
    large = cv2.resize(crop, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
    found = cv2.findContours((large >= 0.5).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    min_length = min(_MIN_CONTOUR_LENGTH * factor, max(map(len, found[0])))
    contours = [each[:, 0].astype(float) for each in found[0] if len(each) >= min_length]
    radius = max(2, round(_TANGENT_RADIUS * factor))
    tangents = np.vstack([np.roll(c, -radius, 0) - np.roll(c, radius, 0) for c in contours])
    chords = np.linalg.norm(tangents, axis=1, keepdims=True)
    normals = tangents[:, ::-1] * (-1, 1) / np.maximum(chords, 1e-9)
    inset = np.abs(normals).max(axis=1, keepdims=True) / 2  # of OpenCV's border pixels
    xy = (np.vstack(contours) + 0.5 + inset * normals) / factor + (left - 2, top - 2)
    return xy, normals, float(chords.mean()) / (2 * radius * factor)


def _sample_by_leverage(xy: Array, normals: Array) -> tuple[Array, Array]:
    """The indices of OUTLINE_POINTS of the points (n, 2), and the uncertainty of each.

    A point's leverage, in the least-squares fit of a similarity transform, says how much the pose
    depends on it alone. It averages about 1. Points are sampled more densely where it is high, as
    at the ends of a nail or the keyway of a gear.
    """
    (x, y), (nx, ny) = xy.T, normals.T
    jacobian = np.column_stack([nx, ny, nx * x + ny * y, nx * y - ny * x])
    inverse = np.linalg.inv(jacobian.T @ jacobian / len(jacobian) + _RIDGE * np.eye(4))
    leverages = ((jacobian @ inverse) * jacobian).sum(axis=1) / 4
    totals = np.cumsum(1 + np.minimum(leverages, _MAX_LEVERAGE))
    targets = (np.arange(OUTLINE_POINTS) + 0.5) * totals[-1] / OUTLINE_POINTS
    chosen = np.searchsorted(totals, targets)
    return chosen, np.clip(np.sqrt(leverages[chosen]) / _TYPICAL_ROOT_LEVERAGE, 1, _MAX_UNCERTAINTY)


def _pad(alpha: Array) -> Array:
    """Pad by two pixels, so that an object that touches the border has its contour just there."""
    padded = np.pad(alpha.astype(f32), 1, "edge")
    outside = np.pad(np.zeros(alpha.shape, bool), 1, constant_values=True)
    padded[outside] = np.where(padded[outside] > 0.5, 1 - padded[outside], 0)
    return np.pad(padded, 1)


def _hull(xy: Array, restore_tips: bool) -> Array:
    """(HULL_POINTS, 2): the furthest of the points (n, 2) in evenly spaced directions.

    restore_tips : blur rounds off an acute tip, so extrapolate its two sides until they meet
    """
    angles = np.arange(HULL_POINTS) * 2 * np.pi / HULL_POINTS
    forward = np.column_stack([np.cos(angles), np.sin(angles)]).astype(f32)
    sideways = forward[:, ::-1] * f32([-1, 1])
    along, across = forward @ xy.T.astype(f32), sideways @ xy.T.astype(f32)
    furthest = along.max(axis=1)

    def cross_section(depth: float) -> Array:
        """(2, HULL_POINTS): the width and the middle of the last `depth` pixels of each tip."""
        within = along >= furthest[:, None] - depth
        low = across.min(axis=1, where=within, initial=np.inf)
        high = across.max(axis=1, where=within, initial=-np.inf)
        return np.array([high - low, (high + low) / 2])

    (width, middle), far = cross_section(_NEAR_DEPTH), cross_section(_FAR_DEPTH)
    taper, drift = (far - (width, middle)) / (_FAR_DEPTH - _NEAR_DEPTH)
    end_width = width - _NEAR_DEPTH * taper
    bend = np.abs(cross_section((_NEAR_DEPTH + _FAR_DEPTH) / 2)[0] - (width + far[0]) / 2)
    tapers = (taper > _MIN_TAPER) & (taper < _MAX_TAPER)
    acute = tapers & (bend < _MAX_BEND) & (end_width < _MAX_END_WIDTH)
    extension = np.clip(end_width / np.maximum(taper, _MIN_TAPER), 0, _MAX_EXTENSION * far[0])
    offset = middle - (_NEAR_DEPTH + extension) * drift
    tips = (furthest + extension)[:, None] * forward + offset[:, None] * sideways
    return np.where(restore_tips & acute[:, None], tips, xy[along.argmax(axis=1)])
