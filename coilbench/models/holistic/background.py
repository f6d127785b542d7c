"""The background density p(x | μ₀): independent pixels, as a table of costs by grey value."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from coilbench.picture import Array

Kind = Literal["gaussian", "uniform", "histogram"]
GREYS = np.arange(256)


@dataclass(frozen=True)
class Background:
    """costs : (256,), -log p of each grey, for a density over grey values of unit width."""

    costs: Array
    mean: float
    variance: float

    @classmethod
    def estimate(cls, counts: Array, kind: Kind, floor: float, bins: int) -> "Background":
        """From the counts (256,) of background pixels by grey value."""
        shares = (counts + 1e-9) / (counts + 1e-9).sum()
        mean = float(shares @ GREYS)
        variance = max(float(shares @ (GREYS - mean) ** 2), floor)
        if kind == "gaussian":
            costs = 0.5 * np.log(2 * np.pi * variance) + (GREYS - mean) ** 2 / (2 * variance)
        elif kind == "uniform":
            costs = np.full(256, np.log(256))
        else:  # one count is added to each bin, so that no grey is impossible
            cells = GREYS * bins // 256
            binned = np.bincount(cells, counts) + 1
            costs = -np.log(binned / binned.sum() / np.bincount(cells))[cells]
        return cls(costs, mean, variance)


def border_counts(grey: Array, visible: Array | None) -> Array:
    """(256,): the greys of a scene's outer pixels, less the outliers that an object leaves."""
    depth = max(1, min(grey.shape) // 16)
    outer = np.ones(grey.shape, bool)
    outer[depth:-depth, depth:-depth] = False
    values = grey[outer if visible is None else outer & visible].astype(int)
    if len(values):
        distances = np.abs(values - np.median(values))
        values = values[distances <= 5 * np.median(distances) + 2]
    return np.bincount(values if len(values) else [0], minlength=256)
