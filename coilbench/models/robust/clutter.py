"""Generated clutter, against which references are whitened, calibrated and thresholded.

It is a dead-leaves image: shaded boxes and ellipses of all sizes on top of one another, which
has the edges, the flat parts and the scale invariance of photographs, and needs no photograph.
"""

import cv2
import numpy as np

from coilbench.compiled import f32
from coilbench.picture import Array

SHAPE = (336, 448)
_LEAVES = 900


def clutter(rng: np.random.Generator) -> Array:
    """uint8 of `SHAPE`. Scenes range from calm to busy."""
    canvas = np.full(SHAPE, rng.uniform(40, 215), f32)
    count = round(_LEAVES * rng.uniform(0.15, 1) ** 2)
    lengths = np.sort(np.minimum(7 / rng.random(count) ** 0.75, 400))[::-1]
    lengths = lengths[np.argsort(np.arange(count) * rng.uniform(0.3, 1, count))]
    for length in lengths:
        box = (
            tuple(rng.random(2) * SHAPE[::-1]),
            (length, length * rng.uniform(0.1, 1)),
            rng.uniform(0, 180),
        )
        grey = rng.uniform(15, 240)
        if rng.random() < 0.5:
            cv2.ellipse(canvas, box, grey, cv2.FILLED)
        else:
            cv2.fillConvexPoly(canvas, np.rint(cv2.boxPoints(box)).astype(np.int32), grey)
    for cell, strength in ((64, 18), (24, 9), (8, 5), (3, 4)):
        noise = rng.normal(0, strength * rng.random(), np.array(SHAPE) // cell + 1).astype(f32)
        canvas += cv2.resize(noise, SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
    return np.clip(cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.6, 1.4)), 0, 255).astype(np.uint8)
