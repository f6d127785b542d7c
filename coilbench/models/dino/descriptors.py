"""Vectors of a fixed length that summarise a crop or a template, for searching a gallery quickly.

Each function takes `tokens` (n, width) and their `weights` (n,), and returns a unit vector.
"""

import numpy as np

from coilbench.models.dino.encoder import EARLY_WIDTH
from coilbench.models.dino.tokens import normalised, token_centres
from coilbench.picture import Array

_GRID = 6  # cells along each side of the box
_CELL_SIGMA = 0.45 / _GRID  # of the Gaussian window of a cell, in box coordinates
_CELL_CENTRES = token_centres(_GRID, _GRID) / _GRID - 0.5


def pooled_descriptor(tokens: Array, weights: Array) -> Array:
    """The mean token. It says what an object consists of, at any pose."""
    return normalised(weights @ tokens)


def layout_descriptor(tokens: Array, weights: Array, positions: Array) -> Array:
    """The mean identity token in each cell of a grid, concatenated.

    It also says where the parts are, so it tells a domino's 2 from its 3, and one angle from
    another.

    positions : (n, 2), of the tokens, in box coordinates
    """
    squared_distances = ((_CELL_CENTRES[:, None] - positions) ** 2).sum(axis=2)
    windows = (np.exp(-squared_distances / (2 * _CELL_SIGMA**2)) * weights).astype(np.float32)
    cells = normalised(windows @ tokens[:, EARLY_WIDTH:])
    return normalised((cells * np.sqrt(windows.sum(axis=1, keepdims=True))).ravel())
