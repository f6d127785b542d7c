"""What the model sees of a picture: for each patch, the network's token and its colour."""

from functools import lru_cache

import cv2
import numpy as np

from coilbench.picture import Array

COLOURS = 10
"""The values after a token's own: the mean and the deviation of L, a, b and two chromaticities."""

DARK = 12.0
"""Greys added to each channel, so that the noise in a dark pixel has no hue."""

_TOKEN_GAIN = 24
_UNITS = np.array([25, 15, 15, 0.06, 0.04], np.float32)


def colours_of(pixels: Array, patch_size: int) -> Array:
    """float32 (rows, columns, COLOURS), each about as large as 1."""
    values = pixels.astype(np.float32)
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab).astype(np.float32) - 128
    lab[..., 0] /= 2.55
    lit = values + DARK
    shares = lit[..., :2] / (lit[..., 0] + lit[..., 1] + lit[..., 2])[..., None] - 1 / 3
    parts = lab / _UNITS[:3], shares / _UNITS[3:]
    means = np.dstack([patch_means(part, patch_size) for part in parts])
    squares = np.dstack([patch_means(part * part, patch_size) for part in parts])
    return np.dstack([means, 2 * np.sqrt(np.maximum(squares - means * means, 0))])


def patch_means(values: Array, patch_size: int) -> Array:
    """(rows, columns, …): the mean over each patch of float32 (h, w), or up to (h, w, 4)."""
    grid = values.shape[1] // patch_size, len(values) // patch_size
    return cv2.resize(values, grid, interpolation=cv2.INTER_AREA)


@lru_cache(128)
def token_centres(rows: int, columns: int) -> Array:
    """(rows × columns, 2): the x and y of each token's centre, in tokens. It is shared."""
    return np.indices((rows, columns), np.float32)[::-1].reshape(2, -1).T + 0.5


def head_inputs(tokens: Array, colours: Array, mean: Array) -> Array:
    """(rows × columns, width + COLOURS), of about zero mean and unit variance."""
    joined = np.dstack([(tokens - mean) * np.float32(_TOKEN_GAIN), colours * np.float32(1.4)])
    return joined.reshape(-1, joined.shape[2])
