"""A scene's token pyramid. Each level passes through the backbone in overlapping tiles."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from coilbench.picture import Array
from coilbench.vision.resizing import resize

# A level's side is the square root of its number of tokens.
_COARSEST_SIDE = 9.0
_MAX_LEVEL_RATIO = 2.6  # between the sides of neighbouring levels
_MAX_UPSCALE = 1.6  # the finest level enlarges an image by at most this factor,
_SMALL_IMAGE_SIDE = 18  # unless it would then have a side below this
_MAX_ASPECT = 16  # a longer image is squeezed to this aspect ratio

# Attention takes quadratic time, and the heads are trained on scenes about as large as a tile.
_MAX_TILE_SIDE = 26  # tokens
_TILE_OVERLAP = 2  # tokens


def level_shapes(shape: tuple[int, ...], tokens: int, patch_size: int) -> list[tuple[int, int]]:
    """Return the rows and columns of each level, finest first.

    shape : the image's height and width
    tokens : about how many the finest level has, if the image is large enough
    """
    height, width = shape[:2]
    upscaled_side = _MAX_UPSCALE * (height * width) ** 0.5 / patch_size
    finest = min(tokens**0.5, max(upscaled_side, _SMALL_IMAGE_SIDE))
    count = 1 + max(0, math.ceil(math.log(finest / _COARSEST_SIDE, _MAX_LEVEL_RATIO)))
    stretch = min(max(width / height, 1 / _MAX_ASPECT), _MAX_ASPECT) ** 0.5
    sides = np.geomspace(finest, _COARSEST_SIDE, count)
    return [(max(1, round(side / stretch)), max(1, round(side * stretch))) for side in sides]


def describe_level(
    pixels: Array, shape: tuple[int, int], patch_size: int, describe: Callable[[Array], Array]
) -> Array:
    """Resize an image to `shape` (rows, columns) patches, and describe it tile by tile.

    describe : maps a tile's pixels to its features (tile rows, tile columns, width)

    Returns (rows, columns, width). Where two tiles overlap, each supplies the nearer half.
    """
    resized = resize(pixels, shape[1] * patch_size, shape[0] * patch_size)
    down, across = (_tile_spans(length, patch_size) for length in shape)
    bands = []
    for rows, kept_rows in down:
        tiles = [describe(resized[rows, columns])[kept_rows, kept] for columns, kept in across]
        bands.append(np.hstack(tiles))
    return np.vstack(bands)


def _tile_spans(length: int, patch_size: int) -> list[tuple[slice, slice]]:
    """For each tile along an axis of `length` tokens: its pixels, and the tokens to keep of it."""
    count = max(1, math.ceil((length - _TILE_OVERLAP) / (_MAX_TILE_SIDE - _TILE_OVERLAP)))
    spans = []
    for first, last in pairwise(length * index // count for index in range(count + 1)):
        start, stop = max(first - _TILE_OVERLAP // 2, 0), min(last + _TILE_OVERLAP // 2, length)
        pixels = slice(start * patch_size, stop * patch_size)
        spans.append((pixels, slice(first - start, last - start)))
    return spans
