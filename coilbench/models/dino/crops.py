"""Cropping a box to a fixed number of tokens, so that templates and proposals share one scale."""

import numpy as np

from coilbench.models.dino.rgba import NEUTRAL_GREY
from coilbench.picture import Array
from coilbench.vision.boxes import box_sizes, clip_boxes, grow_boxes
from coilbench.vision.resizing import resize

_CROP_TOKENS = 124  # in a crop, before its rows and columns are rounded
_MARGIN = 0.1  # around a square box, as a fraction of its side
_MAX_ASPECT = 16  # a longer box is cropped as if it had this aspect ratio
_ASPECT_POWER = 0.6  # a crop's aspect ratio is its box's to this power, which widens thin objects


def crop_box(pixels: Array, box: Array, patch_size: int) -> tuple[Array, Array]:
    """Cut out a box with a margin, and resize it to a whole number of patches.

    pixels : uint8 (h, w, 3) RGB or (h, w, 4) RGBA
    box : (4,). Where it reaches outside the image, the crop is neutral grey and transparent.

    Returns the crop, and its window: the box (4,) that it covers in the image.
    """
    sides = np.maximum(box_sizes(box), 1)
    margin = _MARGIN * np.sqrt(sides * np.sqrt(sides.prod())) + 1
    window = np.rint(grow_boxes(box, margin)).astype(int)
    width, height = box_sizes(window)
    stretch = np.clip(width / height, 1 / _MAX_ASPECT, _MAX_ASPECT) ** (_ASPECT_POWER / 2)
    tokens = np.rint(np.sqrt(_CROP_TOKENS) * np.array([stretch, 1 / stretch])).astype(int)
    size = tokens * patch_size
    crop = np.full((size[1], size[0], pixels.shape[2]), NEUTRAL_GREY, np.uint8)
    crop[..., 3:] = 0
    source = clip_boxes(window, pixels.shape)
    target = (source.reshape(2, 2) - window[:2]) * size / (width, height)
    (left, top), (right, bottom) = np.rint(target).astype(int)
    if right > left and bottom > top:
        part = pixels[source[1] : source[3], source[0] : source[2]]
        crop[top:bottom, left:right] = resize(part, right - left, bottom - top)
    return crop, window.astype(float)
