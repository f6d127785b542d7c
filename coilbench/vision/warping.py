"""Resampling images under a change of position, scale and angle."""

import math
from typing import Any

import cv2
import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.resizing import downsample


def warp_window(image: Array, centre: Any, axes: Array, side: int, fill: Any = None) -> Array:
    """float32 (side, side): the image around `centre`, with `axes` (2, 2) from window to image.

    Outside the image the window has `fill`, or for None the nearest pixel's value.
    """
    cell = max(1.0, math.sqrt(abs(axes[0, 0] * axes[1, 1] - axes[0, 1] * axes[1, 0])) / 1.4)
    source = downsample(image.astype(f32, copy=False), cell)
    shift = (np.asarray(centre) - axes @ np.full(2, (side - 1) / 2)) / cell - 0.5
    return cv2.warpAffine(
        source,
        np.column_stack([axes / cell, shift]),
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT,
        borderValue=fill or 0,
    )


def rotate_templates(templates: Array, angles: Array, side: int, cell: float = 1) -> Array:
    """(n, angles, side, side): templates (n, r, r) turned about their centres, zero outside.

    Each new pixel is the mean over `cell` × `cell` old ones.
    """
    padded = np.pad(templates.astype(f32), [(0, 0), (1, 1), (1, 1)])[..., None]
    inverses = np.array([rotation_matrix(-angle) * cell for angle in angles], f32)
    return _turned(padded, inverses, side, math.ceil(cell - 1e-6))


@inline
def bilinear_weights(x: float, y: float, height: int, width: int) -> tuple[Any, Any, float, float]:
    """For bilinear sampling at clamped pixel indices (x, y): the top left pixel and weights."""
    x, y = min(max(x, f32(0)), f32(width - 1.001)), min(max(y, f32(0)), f32(height - 1.001))
    column, row = np.int32(x), np.int32(y)
    return np.uint32(row), np.uint32(column), x - f32(column), y - f32(row)


@inline
def bilinear_sample(
    image: Array, row: Any, column: Any, right: float, down: float, channel: int
) -> float:
    """The bilinear value of an image (h, w, channels), from `bilinear_weights`."""
    below, beside = np.uint32(row + 1), np.uint32(column + 1)
    top, bottom = f32(image[row, column, channel]), f32(image[below, column, channel])
    top += right * (f32(image[row, beside, channel]) - top)
    bottom += right * (f32(image[below, beside, channel]) - bottom)
    return top + down * (bottom - top)


@kernel
def _turned(padded: Array, inverses: Array, side: int, fine: int) -> Array:
    size = padded.shape[1]
    result = np.zeros((len(padded), len(inverses), side, side), f32)
    middle = f32((size - 1) / 2)
    for n in range(len(padded)):
        for k in range(len(inverses)):
            (a, b), (c, d) = inverses[k]
            for i in range(side * fine):
                for j in range(side * fine):
                    u, v = f32((j + 0.5) / fine - side / 2), f32((i + 0.5) / fine - side / 2)
                    row, column, right, down = bilinear_weights(
                        middle + a * u + b * v, middle + c * u + d * v, size, size
                    )
                    result[n, k, i // fine, j // fine] += bilinear_sample(
                        padded[n], row, column, right, down, 0
                    )
    return result / f32(fine * fine)
