"""Resampling images under translation, scaling and rotation."""

import math
from typing import Any

import cv2
import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.resizing import downsample


def warp_window(image: Array, centre: Any, axes: Array, side: int, fill: Any = None) -> Array:
    """Sample a square window from an image, under an affine map.

    An image that would be sampled sparsely is reduced first, to avoid aliasing.

    image : (h, w) or (h, w, channels)
    centre : the window's centre (x, y) in the image
    axes : (2, 2), the matrix that maps an offset in the window to an offset in the image
    fill : the value outside the image, or None to repeat its border

    Returns float32 (side, side), with the image's channels.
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
    """Rotate square templates counter-clockwise about their centres, and reduce them.

    templates : (n, r, r); they are zero outside
    angles : in degrees
    cell : each new pixel is the mean of `cell` × `cell` old ones

    Returns float32 (n, len(angles), side, side).
    """
    padded = np.pad(templates.astype(f32), [(0, 0), (1, 1), (1, 1)])[..., None]
    inverses = np.array([rotation_matrix(-angle) * cell for angle in angles], f32)
    return _warp_templates(padded, inverses, side, math.ceil(cell - 1e-6))


@inline
def bilinear_weights(x: float, y: float, height: int, width: int) -> tuple[Any, Any, float, float]:
    """Prepare `bilinear_sample` at the fractional pixel index (x, y), clamped to the image.

    Returns the row and column of the top left neighbour, and the weights of the neighbours to its
    right and below it.
    """
    x, y = min(max(x, f32(0)), f32(width - 1.001)), min(max(y, f32(0)), f32(height - 1.001))
    column, row = np.int32(x), np.int32(y)
    return np.uint32(row), np.uint32(column), x - f32(column), y - f32(row)


@inline
def bilinear_sample(
    image: Array, row: Any, column: Any, right: float, down: float, channel: int
) -> float:
    """Interpolate one channel of an image (h, w, channels), with `bilinear_weights`' result."""
    below, beside = np.uint32(row + 1), np.uint32(column + 1)
    top, bottom = f32(image[row, column, channel]), f32(image[below, column, channel])
    top += right * (f32(image[row, beside, channel]) - top)
    bottom += right * (f32(image[below, beside, channel]) - bottom)
    return top + down * (bottom - top)


@kernel
def _warp_templates(padded: Array, inverses: Array, side: int, samples: int) -> Array:
    """Average `samples` × `samples` bilinear samples for each output pixel."""
    size = padded.shape[1]
    result = np.zeros((len(padded), len(inverses), side, side), f32)
    middle = f32((size - 1) / 2)
    for n in range(len(padded)):
        for k in range(len(inverses)):
            (a, b), (c, d) = inverses[k]
            for i in range(side * samples):
                for j in range(side * samples):
                    u, v = f32((j + 0.5) / samples - side / 2), f32((i + 0.5) / samples - side / 2)
                    row, column, right, down = bilinear_weights(
                        middle + a * u + b * v, middle + c * u + d * v, size, size
                    )
                    result[n, k, i // samples, j // samples] += bilinear_sample(
                        padded[n], row, column, right, down, 0
                    )
    return result / f32(samples * samples)
