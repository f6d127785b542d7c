"""Turning a reference into a template of weighted points, for Gauss-Newton alignment."""

import numpy as np

from coilbench.compute.compiled import f32, kernel
from coilbench.models.robust.alignment import gauss_newton as gn
from coilbench.models.robust.features import CONTRAST, GRAD_X, GRAD_Y
from coilbench.models.robust.references.reference import Reference
from coilbench.models.robust.references.rendering import RenderedReference
from coilbench.models.robust.settings import RobustSettings
from coilbench.picture import Array

_MIN_MASK, _MIN_MASK_SLOPE = 0.2, 0.05  # a point needs this much mask, or this squared slope of it
_MIN_POINTS_TO_HALVE = 300  # a thin part has fewer, and needs them all
_EPSILON = 1e-6


def template_points(
    reference: Reference, resolution: int, settings: RobustSettings, sparse: bool = False
) -> Array:
    """float32 (FIELDS, points): a template of the pixels in a reference's mask and on its contour.

    resolution : the object's √area in the template's pixels
    sparse : keep every other pixel, in a chessboard pattern. Neighbours are largely redundant.
    """
    image = RenderedReference(reference, resolution, settings)
    edge_y, edge_x = _gradient(image.mask * f32(reference.segmented))
    keep = (image.mask > _MIN_MASK) | (edge_x**2 + edge_y**2 > _MIN_MASK_SLOPE)
    keep[len(keep) // 2, len(keep) // 2] = True  # so that no template is empty
    if sparse and keep.sum() > _MIN_POINTS_TO_HALVE:
        keep[::2, 1::2] = keep[1::2, ::2] = False
    rows, columns = kept = np.nonzero(keep)
    x, y = (np.array([columns, rows]) + 0.5 - len(keep) / 2) / image.sqrt_area
    mask, features = image.mask[kept], _gather(image.features, rows, columns)

    points = np.empty((gn.FIELDS, len(x)), f32)
    points[[gn.X, gn.Y]] = x, y
    points[[gn.CONTRAST, gn.GRAD_X, gn.GRAD_Y]] = features.mean(axis=0)[[CONTRAST, GRAD_X, GRAD_Y]]
    slope_y, slope_x = image.sqrt_area * _gradient(image.mean_feature(CONTRAST))[:, rows, columns]
    points[[gn.CONTRAST_DX, gn.CONTRAST_DY]] = slope_x, slope_y

    # A feature weighs less where it varies with the background.
    variance, discount = features.var(axis=0), f32(settings.outline_discount)
    points[gn.CONTRAST_WEIGHT] = mask / (1 + discount * variance[CONTRAST])
    points[gn.GRADIENT_WEIGHT] = mask / (1 + discount * (variance[GRAD_X] + variance[GRAD_Y]))

    grey, weights = image.grey[kept], np.maximum(2 * mask - 1, 0) + _EPSILON  # without the rim
    points[[gn.GREY_WEIGHT, gn.GREY]] = weights, grey - np.average(grey, weights=weights)
    points[[gn.OUTLINE_COS, gn.OUTLINE_SIN]] = _doubled_angles(edge_x[kept], edge_y[kept])
    return points.take(_sector_order(x, y), axis=1)


@kernel
def _gradient(plane: Array) -> Array:
    """`np.gradient` of a square image, without the overhead that is most of its time."""
    slopes, last = np.empty((2, *plane.shape), f32), len(plane) - 1
    for i in range(len(plane)):
        before, after = plane[max(i - 1, 0)], plane[min(i + 1, last)]
        row, dy, dx = plane[i], slopes[0, i], slopes[1, i, 1:]
        for j in range(len(row)):
            dy[j] = (after[j] - before[j]) * (f32(0.5) if 0 < i < last else f32(1))
        for j in range(last - 1):
            dx[j] = (row[j + 2] - row[j]) * f32(0.5)
        slopes[1, i, 0], slopes[1, i, last] = row[1] - row[0], row[last] - row[last - 1]
    return slopes


@kernel
def _gather(features: Array, rows: Array, columns: Array) -> Array:
    """(backgrounds, 3, points): the contrast and the gradient at the given pixels."""
    result = np.empty((len(features), 3, len(rows)), f32)
    for n, channel in np.ndindex(len(features), 3):
        for p in range(len(rows)):
            result[n, channel, p] = features[n, rows[p], columns[p], channel]
    return result


def _doubled_angles(edge_x: Array, edge_y: Array) -> Array:
    """(2, points): the mask's gradients with their angles doubled, which removes the polarity."""
    doubled = np.array([edge_x**2 - edge_y**2, 2 * edge_x * edge_y])
    return doubled / ((edge_x**2 + edge_y**2).sum() + _EPSILON)


def _sector_order(x: Array, y: Array) -> Array:
    """The order that sorts points into equally full sectors, keeping their order within each."""
    counts = np.diff(len(x) * np.arange(gn.SECTORS + 1) // gn.SECTORS)
    sectors = np.empty(len(x), np.uint8)
    sectors[np.argsort(np.arctan2(y, x), kind="stable")] = np.arange(gn.SECTORS).repeat(counts)
    return np.argsort(sectors, kind="stable")
