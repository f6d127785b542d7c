"""Operations on cut-out objects, which are uint8 (h, w, 4) RGBA arrays."""

import cv2
import numpy as np

from coilbench.picture import Array

NEUTRAL_GREY = 120
"""What the backbone is shown in place of pixels that are transparent or outside the image."""


def object_mask(rgba: Array) -> Array:
    """Return bool (h, w): the pixels that are more than half opaque."""
    return rgba[..., 3] > 127


def is_grey(pixels: Array) -> bool:
    """Whether an RGB or RGBA image has no colour."""
    return bool((pixels[..., :2] == pixels[..., 1:3]).all())


def in_grey(pixels: Array) -> Array:
    """Return an RGB or RGBA image with its colour removed."""
    grey = cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2GRAY)
    return np.dstack([grey, grey, grey, pixels[..., 3:]])


def trim(rgba: Array) -> Array:
    """Remove the transparent margin. A wholly transparent image keeps its size."""
    left, top, width, height = cv2.boundingRect(object_mask(rgba).view(np.uint8))
    return np.ascontiguousarray(rgba[top : top + height, left : left + width] if width else rgba)


def rotate_on_grey(rgba: Array, angle: float) -> Array:
    """Blend a cut-out onto neutral grey, rotate it `angle` degrees anticlockwise, and trim it."""
    height, width = rgba.shape[:2]
    side = int(np.hypot(height, width)) + 4
    transform = cv2.getRotationMatrix2D((width // 2, height // 2), angle, 1)
    transform[:, 2] += side // 2 - width // 2, side // 2 - height // 2
    alpha = rgba[..., 3:] / np.float32(255)
    blended = np.dstack([rgba[..., :3] * alpha + NEUTRAL_GREY * (1 - alpha), rgba[..., 3]])
    border = NEUTRAL_GREY, NEUTRAL_GREY, NEUTRAL_GREY, 0
    return trim(cv2.warpAffine(blended.astype("u1"), transform, (side, side), borderValue=border))
