"""The space in which tokens are compared."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coilbench.picture import Array

_WIDTH, _PLACE_DIRECTIONS = 448, 24


@dataclass
class Space:
    """Raw tokens are alike wherever they share a place in their tiles, or show something common.

    So the directions that tell the place are removed, and the rest is partly whitened. Last, the
    directions in which light and background move an object's tokens are damped.

    mean : (width,)
    projection : (width, reduced)
    """

    mean: Array
    projection: Array

    @classmethod
    def learnt(cls, tiles: Sequence[Array], changes: Array) -> "Space":
        """From the tokens (rows, columns, width) of composed scenes, and (n, width) `changes`."""
        sample = np.vstack([tile.reshape(-1, tile.shape[2])[::6] for tile in tiles]).astype("f4")
        mean, by_grid = sample.mean(axis=0), defaultdict(list)
        for tile in tiles:
            by_grid[tile.shape].append(tile)
        alike = max(by_grid.values(), key=len)
        by_place = np.mean(alike, axis=0, dtype=np.float32).reshape(-1, len(mean))
        places = np.linalg.svd(by_place - by_place.mean(axis=0), full_matrices=False)[2][
            :_PLACE_DIRECTIONS
        ]
        sample -= mean
        sample -= sample @ places.T @ places
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        projection = axes / np.sqrt(variances.clip(0) + variances.mean())
        projection = projection[:, ::-1][:, :_WIDTH]
        changes = changes @ projection
        variances, axes = np.linalg.eigh(changes.T @ changes / len(changes))
        steadied = projection @ axes / np.sqrt(variances.clip(0) + variances.mean())
        return cls(mean, np.ascontiguousarray(steadied, np.float32))

    def __call__(self, tokens: Array) -> Array:
        """(…, reduced), of unit length."""
        reduced = (tokens.reshape(-1, len(self.mean)) - self.mean) @ self.projection
        reduced /= np.linalg.norm(reduced, axis=1, keepdims=True) + 1e-9
        return reduced.reshape(*tokens.shape[:-1], -1)
