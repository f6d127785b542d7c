"""Taking an object's shadow out of its mask."""

import cv2
import numpy as np

from coilbench.picture import Array
from coilbench.vision.segmentation.masks import largest_region

_AROUND, _RIM = 12, 3  # pixels: the ground that is compared, and the part that may go either way
_TINT, _TINT_PER_DIMMING = 0.04, 0.2  # how unevenly a shadow may dim the channels, in logarithms
_LEAST_LEFT = 0.6  # of the mask; with less, it was a dark object of the ground's hue
_DARK = 12.0  # grey levels added before a ratio is taken, as very dark pixels are mostly noise
_GROUND, _OBJECT = 1, 2


def without_shadow(pixels: Array, mask: Array, sure: Array) -> Array:
    """bool (h, w): `mask` in an RGB picture of about 200 pixels, less what is only dimmed ground.

    Such pixels go to the side that they reach over the softer edges: a shadow fades into the
    ground, and a dark part of the object ends sharply.

    sure : bool (h, w), pixels that are no shadow, whatever their colour
    """
    around = cv2.dilate(mask.view(np.uint8), None, iterations=_AROUND).view(bool) & ~mask
    if not around.any():
        return mask
    ground = np.median(pixels[around], axis=0)
    dimming = np.log((ground + _DARK) / (cv2.GaussianBlur(pixels, (0, 0), 1.2) + _DARK))
    mean = dimming.mean(axis=2)
    dimmed = (mean > 0) & (dimming.std(axis=2) < _TINT + _TINT_PER_DIMMING * mean)
    core = cv2.erode((mask & (sure | ~dimmed)).view(np.uint8), None, iterations=_RIM)
    if not core.any():
        return mask
    seeds = np.select([core > 0, ~mask], [_OBJECT, _GROUND]).astype(np.int32)
    left = largest_region((mask & (cv2.watershed(pixels, seeds) != _GROUND)).view(np.uint8))
    return left if left.sum() > _LEAST_LEFT * mask.sum() else mask
