"""Operations on cut-out objects, which are uint8 (h, w, 4) RGBA arrays."""

from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.picture import Array

NEUTRAL_GREY = 120
"""What the backbone is shown in place of pixels that are transparent or outside the image."""


def object_mask(rgba: Array) -> Array:
    """Return bool (h, w): the pixels that are more than half opaque."""
    return rgba[..., 3] > 127


def trim(rgba: Array) -> Array:
    """Remove the transparent margin. A wholly transparent image keeps its size."""
    left, top, width, height = cv2.boundingRect(object_mask(rgba).view(np.uint8))
    return np.ascontiguousarray(rgba[top : top + height, left : left + width] if width else rgba)


def pad_and_stack(images: Sequence[Array]) -> Array:
    """Pad cut-outs with transparency into one array (n, side, side, 4). `trim` recovers each."""
    side = max(max(rgba.shape[:2]) for rgba in images)
    padding = [[(0, side - len(rgba)), (0, side - rgba.shape[1]), (0, 0)] for rgba in images]
    return np.array(list(map(np.pad, images, padding)))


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
