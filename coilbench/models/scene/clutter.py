"""Generated clutter, against which references are whitened, calibrated and thresholded.

It is a dead-leaves image: shaded boxes and ellipses of all sizes on top of one another, which
has the edges, the flat parts and the scale invariance of photographs, and needs no photograph.
"""

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.picture import Array

SHAPE = (336, 448)
_GROUND_GREYS, _LEAF_GREYS = (40, 215), (15, 240)
_MOST_LEAVES = 900
_BUSYNESS = (0.15, 1)  # its square is the share of the most leaves that a scene has
_SHORTEST, _LONGEST = 7, 400  # of a leaf, in pixels
_LENGTH_EXPONENT = 0.75  # of the power law from which lengths are drawn
_RANK_JITTER = (0.3, 1)  # a factor on a leaf's place in the order of painting
_ASPECTS = (0.1, 1)
_ELLIPSE_SHARE = 0.5
_SHADING = ((64, 18), (24, 9), (8, 5), (3, 4))  # a noise's cell, and its greatest deviation
_BLUR_SIGMAS = (0.6, 1.4)


def random_clutter(rng: np.random.Generator) -> Array:
    """uint8 of `SHAPE`. Scenes range from calm to busy."""
    canvas = np.full(SHAPE, rng.uniform(*_GROUND_GREYS), f32)
    for length in _leaf_lengths(rng):
        _paint_leaf(canvas, length, rng)
    for cell, strength in _SHADING:
        canvas += _smooth_noise(cell, strength, rng)
    blurred = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(*_BLUR_SIGMAS))
    return np.clip(blurred, 0, 255).astype(np.uint8)


def _leaf_lengths(rng: np.random.Generator) -> Array:
    """Roughly the longest first, so that short leaves are seldom buried."""
    count = round(_MOST_LEAVES * rng.uniform(*_BUSYNESS) ** 2)
    lengths = np.minimum(_SHORTEST / rng.random(count) ** _LENGTH_EXPONENT, _LONGEST)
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


def _smooth_noise(cell: int, strength: float, rng: np.random.Generator) -> Array:
    deviation = strength * rng.random()
    noise = rng.normal(0, deviation, np.array(SHAPE) // cell + 1).astype(f32)
    return cv2.resize(noise, SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
