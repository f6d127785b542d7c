"""A close look at a box."""

import numpy as np

from coilbench.picture import Array
from coilbench.vision.boxes import box_sizes
from coilbench.vision.resizing import resize

GREY = 120

_TOKENS = 124
_MARGIN = 0.1
_KEPT_STRETCH = 0.6  # the power of a box's aspect that its crop keeps


def crop(pixels: Array, box: Array, patch_size: int) -> tuple[Array, Array]:
    """The box with a margin, in a fixed number of tokens, and the box that this covers.

    A long box is partly squeezed toward a square, so that a thin object is several tokens wide.
    Beyond the picture's edges the crop is grey.
    """
    extent = np.maximum(box_sizes(box), 1)
    margin = _MARGIN * np.sqrt(extent * np.sqrt(extent.prod())) + 1
    window = np.rint(box + np.concatenate([-margin, margin])).astype(int)
    width, height = box_sizes(window)
    stretch = np.clip(width / height, 1 / 16, 16) ** (_KEPT_STRETCH / 2)
    size = np.rint(np.sqrt(_TOKENS) * np.array([stretch, 1 / stretch])).astype(int) * patch_size
    inside = np.clip(window, 0, np.tile(pixels.shape[1::-1], 2))
    placed = (inside.reshape(2, 2) - window[:2]) * size / (width, height)
    (left, top), (right, bottom) = np.rint(placed).astype(int)
    shown = np.full((size[1], size[0], pixels.shape[2]), GREY, np.uint8)
    shown[..., 3:] = 0
    if right > left and bottom > top:
        part = pixels[inside[1] : inside[3], inside[0] : inside[2]]
        shown[top:bottom, left:right] = resize(part, right - left, bottom - top)
    return shown, window.astype(float)
