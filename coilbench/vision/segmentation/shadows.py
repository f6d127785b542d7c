"""Removing an object's soft shadow from its mask."""

import cv2
import numpy as np

from coilbench.picture import Array
from coilbench.vision.segmentation.regions import largest_region

_RING_WIDTH = 12  # pixels around the mask, from which the background's colour is taken
_RIM_WIDTH = 3  # pixels at the object's edge, which the watershed may give to either side
_DARK_OFFSET = 12.0  # grey levels added before a ratio is taken, as dark pixels are mostly noise
# A shadow dims all channels alike. The standard deviation of their log ratios to the background
# may be `_MAX_COLOUR_SHIFT`, plus `_SHIFT_PER_DIMMING` times their mean.
_MAX_COLOUR_SHIFT, _SHIFT_PER_DIMMING = 0.04, 0.2
_MIN_KEPT = 0.6  # of the mask; with less, the "shadow" was a dark object of the background's hue
_BACKGROUND, _OBJECT = 1, 2  # the watershed's markers


def without_shadow(pixels: Array, mask: Array, certain: Array) -> Array:
    """Remove from a mask the pixels that are only dimmed background.

    A watershed decides on each pixel whose colour could be a shadow's. It joins the side that it
    reaches over the softer edges: a shadow fades into the background, whereas a dark part of the
    object ends sharply.

    pixels : uint8 (h, w, 3) RGB, about 200 pixels long
    mask : bool (h, w), the object with its shadow
    certain : bool (h, w), pixels that are not shadow, whatever their colour

    Returns bool (h, w).
    """
    ring = cv2.dilate(mask.view(np.uint8), None, iterations=_RING_WIDTH).view(bool) & ~mask
    if not ring.any():
        return mask
    background = np.median(pixels[ring], axis=0)
    blurred = cv2.GaussianBlur(pixels, (0, 0), 1.2)
    log_ratios = np.log((background + _DARK_OFFSET) / (blurred + _DARK_OFFSET))
    dimming, colour_shift = log_ratios.mean(axis=2), log_ratios.std(axis=2)
    shadowy = (dimming > 0) & (colour_shift < _MAX_COLOUR_SHIFT + _SHIFT_PER_DIMMING * dimming)
    core = cv2.erode((mask & (certain | ~shadowy)).view(np.uint8), None, iterations=_RIM_WIDTH)
    if not core.any():
        return mask
    markers = np.select([core > 0, ~mask], [_OBJECT, _BACKGROUND]).astype(np.int32)
    kept = largest_region(mask & (cv2.watershed(pixels, markers) != _BACKGROUND))
    return kept if kept.sum() > _MIN_KEPT * mask.sum() else mask
