"""References as weighted points at one resolution."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compute.compiled import f32, kernel
from coilbench.models.robust import align
from coilbench.models.robust.features import ACROSS, CONTRAST, DOWN, all_features
from coilbench.models.robust.references import FRAME, UNIT, Reference
from coilbench.models.robust.settings import Settings
from coilbench.picture import Array

_LEAST_MASK, _LEAST_EDGE = 0.2, 0.05  # a point needs this much mask, or of its squared slope
_DENSE = 300  # points; a thin part has fewer, and needs them all
_GROUND_STEPS = (40, 110)  # greys from an object to a darker or a lighter ground
_TINY = 1e-6  # keeps a sum of weights above zero


@dataclass(frozen=True)
class Rendering:
    """A reference at one resolution, as square float32 images.

    copies : (backdrops, side, side, 4), `all_features` over backdrops of several greys
    """

    grey: Array
    mask: Array
    copies: Array

    @classmethod
    def of(cls, reference: Reference, resolution: int, settings: Settings) -> "Rendering":
        side = round(FRAME * resolution / UNIT)
        mask = reference.mask / f32(255)
        layers = np.dstack([reference.grey * (mask if reference.cut else f32(1)), mask])
        grey, mask = cv2.split(cv2.resize(layers, (side, side), interpolation=cv2.INTER_AREA))
        greys = _backdrops(reference, settings)
        # Side by side, the copies need one pass; the frame's margin keeps them apart.
        strip = all_features(np.hstack([grey + f32(g) * (1 - mask) for g in greys]), settings)
        copies = strip[1:-1, 1:-1].reshape(side, -1, side, 4).swapaxes(0, 1)
        own = grey / np.maximum(mask, 1e-3) if reference.cut else grey
        return cls(own, mask, copies)

    def feature(self, channel: int) -> Array:
        """Its mean over the backdrops."""
        return sum(self.copies[..., channel]) / f32(len(self.copies))

    @property
    def contrast(self) -> Array:
        """The local contrast within the mask, as the scan sees it."""
        return self.feature(CONTRAST) * self.mask

    @property
    def girth(self) -> float:
        """The object's, in these pixels: the resolution, but for the rounding of the side."""
        return len(self.mask) * UNIT / FRAME


def _backdrops(reference: Reference, settings: Settings) -> Sequence[float]:
    """The greys that a reference is seen against. They may lie beyond black and white."""
    if not reference.ground:
        return settings.backdrop_greys if reference.cut else (0,)
    own = float(np.average(reference.grey, weights=reference.mask))
    return [own + reference.ground * step for step in _GROUND_STEPS]


def points_of(
    reference: Reference, resolution: int, settings: Settings, sparse: bool = False
) -> Array:
    """float32 (align.FIELDS, p): the pixels of the mask and its outline.

    sparse : take every other one, as on a chessboard. Neighbours say much the same.
    """
    image = Rendering.of(reference, resolution, settings)
    edge_y, edge_x = _gradient(image.mask * f32(reference.cut))
    keep = _kept_pixels(image.mask, edge_x, edge_y)
    if sparse and keep.sum() > _DENSE:
        keep[::2, 1::2] = keep[1::2, ::2] = False
    rows, columns = kept = np.nonzero(keep)
    x, y = (np.array([columns, rows]) + 0.5 - len(keep) / 2) / image.girth
    mask, copies = image.mask[kept], _gathered(image.copies, rows, columns)

    points = np.empty((align.FIELDS, len(x)), f32)
    points[[align.X, align.Y]] = x, y
    points[[align.CONTRAST, align.ACROSS, align.DOWN]] = copies.mean(axis=0)[
        [CONTRAST, ACROSS, DOWN]
    ]
    points[[align.CONTRAST_WEIGHT, align.GRADIENT_WEIGHT]] = _weights(mask, copies, settings)
    points[[align.SLOPE_X, align.SLOPE_Y]] = _contrast_slopes(image, kept)
    points[[align.GREY_WEIGHT, align.GREY]] = _weighted_greys(mask, image.grey[kept])
    points[[align.OUTLINE_COS, align.OUTLINE_SIN]] = _outline(edge_x[kept], edge_y[kept])
    return points.take(_by_sector(x, y), axis=1)


def _kept_pixels(mask: Array, edge_x: Array, edge_y: Array) -> Array:
    """The mask, its outline, and the centre, so that there is always a point."""
    keep = (mask > _LEAST_MASK) | (edge_x**2 + edge_y**2 > _LEAST_EDGE)
    middle = len(mask) // 2
    keep[middle, middle] = True
    return keep


@kernel
def _gradient(plane: Array) -> Array:
    """np.gradient of a square, whose overhead is most of its time."""
    slopes, last = np.empty((2, *plane.shape), f32), len(plane) - 1
    for i in range(len(plane)):
        before, after = plane[max(i - 1, 0)], plane[min(i + 1, last)]
        row, down, across = plane[i], slopes[0, i], slopes[1, i, 1:]
        for j in range(len(row)):
            down[j] = (after[j] - before[j]) * (f32(0.5) if 0 < i < last else f32(1))
        for j in range(last - 1):
            across[j] = (row[j + 2] - row[j]) * f32(0.5)
        slopes[1, i, 0], slopes[1, i, last] = row[1] - row[0], row[last] - row[last - 1]
    return slopes


@kernel
def _gathered(copies: Array, rows: Array, columns: Array) -> Array:
    """(backdrops, 3, p): the contrast and the gradient at some pixels."""
    result = np.empty((len(copies), 3, len(rows)), f32)
    for n, channel in np.ndindex(len(copies), 3):
        for p in range(len(rows)):
            result[n, channel, p] = copies[n, rows[p], columns[p], channel]
    return result


def _weights(mask: Array, copies: Array, settings: Settings) -> tuple[Array, Array]:
    """Of the contrast and of the gradient: the mask, discounted where the backdrop shows."""
    variance, discount = copies.var(axis=0), f32(settings.outline_discount)
    of_contrast = mask / (1 + discount * variance[CONTRAST])
    of_gradient = mask / (1 + discount * (variance[ACROSS] + variance[DOWN]))
    return of_contrast, of_gradient


def _contrast_slopes(image: Rendering, kept: tuple[Array, ...]) -> tuple[Array, Array]:
    """Along x and y, per girth."""
    slope_y, slope_x = _gradient(image.feature(CONTRAST))
    return image.girth * slope_x[kept], image.girth * slope_y[kept]


def _weighted_greys(mask: Array, greys: Array) -> tuple[Array, Array]:
    """Weights that leave out the rim, and the greys less their weighted mean."""
    weights = np.maximum(2 * mask - 1, 0) + _TINY
    return weights, greys - np.average(greys, weights=weights)


def _outline(edge_x: Array, edge_y: Array) -> Array:
    """(2, p): the outline's direction as a doubled angle, which is the same for either polarity."""
    doubled = np.array([edge_x**2 - edge_y**2, 2 * edge_x * edge_y])
    return doubled / ((edge_x**2 + edge_y**2).sum() + _TINY)


def _by_sector(x: Array, y: Array) -> Array:
    """The order that puts points into equal sectors, and keeps their order within each."""
    ends = len(x) * np.arange(align.SECTORS + 1) // align.SECTORS
    sectors = np.empty(len(x), np.uint8)
    sectors[np.argsort(np.arctan2(y, x), kind="stable")] = np.arange(align.SECTORS).repeat(
        np.diff(ends)
    )
    return np.argsort(sectors, kind="stable")
