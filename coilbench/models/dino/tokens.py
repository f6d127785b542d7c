"""The position of each patch token, and the colour features that go with it."""

from functools import lru_cache

import cv2
import numpy as np

from coilbench.picture import Array

COLOUR_CHANNELS = 5
"""L, a and b of CIELAB, and the chromaticities r / (r + g + b) and g / (r + g + b)."""

COLOUR_FEATURES = 2 * COLOUR_CHANNELS

_CHANNEL_SCALES = np.array([25, 15, 15, 0.06, 0.04], np.float32)  # bring each channel to about 1
_DARK_OFFSET = 12.0  # grey levels added to r, g and b, so that a dark pixel's noise has no hue


def colour_features(pixels: Array, patch_size: int) -> Array:
    """Describe the colour of each patch of a uint8 (h, w, 3) RGB image.

    Returns float32 (rows, columns, COLOUR_FEATURES): the mean of each colour channel, and then
    twice the standard deviation of each.
    """
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab).astype(np.float32) - 128
    lab[..., 0] /= 2.55  # OpenCV stretches L from 100 to 255
    rgb = pixels.astype(np.float32) + _DARK_OFFSET
    chromaticity = rgb[..., :2] / (rgb[..., 0] + rgb[..., 1] + rgb[..., 2])[..., None] - 1 / 3
    parts = lab / _CHANNEL_SCALES[:3], chromaticity / _CHANNEL_SCALES[3:]
    means = np.dstack([patch_means(part, patch_size) for part in parts])
    squares = np.dstack([patch_means(part * part, patch_size) for part in parts])
    return np.dstack([means, 2 * np.sqrt(np.maximum(squares - means * means, 0))])


def patch_means(values: Array, patch_size: int) -> Array:
    """Average float32 (h, w), or (h, w, at most 4), over each patch. Returns (rows, columns, …)."""
    size = values.shape[1] // patch_size, len(values) // patch_size
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA)


@lru_cache(128)
def token_centres(rows: int, columns: int) -> Array:
    """Return (rows × columns, 2): the x and y of each token's centre, in tokens.

    The array is cached, so callers must not change it.
    """
    return np.indices((rows, columns), np.float32)[::-1].reshape(2, -1).T + 0.5


def normalised(vectors: Array) -> Array:
    """Scale vectors (…, width) to unit length."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-9))
