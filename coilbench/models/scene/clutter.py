"""Synthetic clutter: background images for whitening templates and calibrating thresholds.

It follows the dead-leaves model, in which rectangles and ellipses of all sizes occlude one another.
That gives the edges, flat areas and scale invariance of natural images, without any photo.
"""

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.picture import Array

SHAPE = (336, 448)

# A pair is the range of a uniform distribution.
_BACKGROUND_GREYS, _LEAF_GREYS = (40, 215), (15, 240)
_MAX_LEAVES = 900
_DENSITY = (0.15, 1)  # a scene has its square times `_MAX_LEAVES` leaves
_MIN_LENGTH, _MAX_LENGTH = 7, 400  # of a leaf, in pixels
_LENGTH_EXPONENT = 0.75  # of the power law from which the lengths are drawn
_RANK_JITTER = (0.3, 1)  # multiplies a leaf's rank by length, which sets the order of painting
_ASPECTS = (0.1, 1)  # a leaf's width over its length
_ELLIPSE_SHARE = 0.5  # the other leaves are rectangles
_BLUR_SIGMAS = (0.6, 1.4)

# Layers of smooth noise: each one's grid spacing in pixels, and its maximum standard deviation.
_SHADING = ((64, 18), (24, 9), (8, 5), (3, 4))


def random_clutter(rng: np.random.Generator) -> Array:
    """Draw one grey uint8 image of `SHAPE`. The images range from nearly empty to crowded."""
    canvas = np.full(SHAPE, rng.uniform(*_BACKGROUND_GREYS), f32)
    for length in _leaf_lengths(rng):
        _paint_leaf(canvas, length, rng)
    for spacing, max_std in _SHADING:
        canvas += _smooth_noise(spacing, max_std, rng)
    blurred = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(*_BLUR_SIGMAS))
    return np.clip(blurred, 0, 255).astype(np.uint8)


def _leaf_lengths(rng: np.random.Generator) -> Array:
    """Lengths in the order of painting: roughly longest first, so that few leaves are hidden."""
    count = round(_MAX_LEAVES * rng.uniform(*_DENSITY) ** 2)
    lengths = np.minimum(_MIN_LENGTH / rng.random(count) ** _LENGTH_EXPONENT, _MAX_LENGTH)
    longest_first = np.sort(lengths)[::-1]
    ranks = np.arange(count) * rng.uniform(*_RANK_JITTER, count)
    return longest_first[np.argsort(ranks)]


def _paint_leaf(canvas: Array, length: float, rng: np.random.Generator) -> None:
    centre = tuple(rng.random(2) * SHAPE[::-1])
    width = length * rng.uniform(*_ASPECTS)
    angle = rng.uniform(0, 180)
    grey = rng.uniform(*_LEAF_GREYS)
    box = centre, (length, width), angle
    if rng.random() < _ELLIPSE_SHARE:
        cv2.ellipse(canvas, box, grey, cv2.FILLED)
    else:
        cv2.fillConvexPoly(canvas, np.rint(cv2.boxPoints(box)).astype(np.int32), grey)


def _smooth_noise(spacing: int, max_std: float, rng: np.random.Generator) -> Array:
    std = max_std * rng.random()
    noise = rng.normal(0, std, np.array(SHAPE) // spacing + 1).astype(f32)
    return cv2.resize(noise, SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
