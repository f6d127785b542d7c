"""A scene's tokens at several sizes, each cut into tiles as large as the composed scenes."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from coilbench.picture import Array
from coilbench.vision.resizing import resize

_TILE = 26  # tokens: attention is quadratic
_OVERLAP = 2
_MOST_ENLARGED = 1.6
_COARSEST = 9.0
_STEP = 2.6


def grids(shape: tuple[int, ...], tokens: int, patch_size: int) -> list[tuple[int, int]]:
    """The rows and columns of each level, finest first. That one has about `tokens` tokens."""
    height, width = shape[:2]
    finest = min(tokens**0.5, max(_MOST_ENLARGED * (height * width) ** 0.5 / patch_size, 18))
    count = 1 + max(0, math.ceil(math.log(finest / _COARSEST, _STEP)))
    stretch = min(max(width / height, 1 / 16), 16) ** 0.5
    girths = np.geomspace(finest, _COARSEST, count)
    return [(max(1, round(girth / stretch)), max(1, round(girth * stretch))) for girth in girths]


def level(
    pixels: Array, grid: tuple[int, int], patch_size: int, describe: Callable[[Array], Array]
) -> Array:
    """(rows, columns, width): `describe` of each tile; where two overlap, each gives its half."""
    sized = resize(pixels, grid[1] * patch_size, grid[0] * patch_size)
    bands = []
    for (rows, own_rows), group in (
        (each, _spans(grid[1], patch_size)) for each in _spans(grid[0], patch_size)
    ):
        tiles = [describe(sized[rows, columns])[own_rows, own] for columns, own in group]
        bands.append(np.hstack(tiles))
    return np.vstack(bands)


def _spans(length: int, patch_size: int) -> list[tuple[slice, slice]]:
    """For each tile along one axis: its pixels, and which of its tokens are kept."""
    count = max(1, math.ceil((length - _OVERLAP) / (_TILE - _OVERLAP)))
    ends = [length * index // count for index in range(count + 1)]
    spans = []
    for first, last in pairwise(ends):
        start, stop = max(first - _OVERLAP // 2, 0), min(last + _OVERLAP // 2, length)
        spans.append(
            (slice(start * patch_size, stop * patch_size), slice(first - start, last - start))
        )
    return spans
