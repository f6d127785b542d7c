"""The background density p(x | μ₀). Its pixels are independent, so it is a look-up table."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from coilbench.picture import Array
from coilbench.vision.segmentation.regions import border_mask

DensityKind = Literal["gaussian", "uniform", "histogram"]
GREYS = np.arange(256)


@dataclass(frozen=True)
class BackgroundDensity:
    """A density over the 256 grey levels.

    costs : (256,), -log p(x | μ₀) for each grey level x
    mean, variance : of the background's pixels, whatever the kind of density
    """

    costs: Array
    mean: float
    variance: float

    @classmethod
    def estimate(
        cls, counts: Array, kind: DensityKind, min_variance: float, bins: int
    ) -> "BackgroundDensity":
        """Fit a density to the histogram `counts` (256,). Only a "histogram" uses `bins`."""
        shares = (counts + 1e-9) / (counts + 1e-9).sum()
        mean = float(shares @ GREYS)
        variance = max(float(shares @ (GREYS - mean) ** 2), min_variance)
        if kind == "gaussian":
            costs = 0.5 * np.log(2 * np.pi * variance) + (GREYS - mean) ** 2 / (2 * variance)
        elif kind == "uniform":
            costs = np.full(256, np.log(256))
        else:
            bin_of = GREYS * bins // 256
            binned = np.bincount(bin_of, counts) + 1  # add-one smoothing: no grey is impossible
            costs = -np.log(binned / binned.sum() / np.bincount(bin_of))[bin_of]
        return cls(costs, mean, variance)


def border_histogram(grey: Array, visible: Array | None) -> Array:
    """(256,): the histogram of the visible pixels along a scene's border.

    The border is a sixteenth of the shorter side wide. Since the object may reach into it, pixels
    more than five median absolute deviations (plus two grey levels) from its median are left out.
    """
    width = max(1, min(grey.shape) // 16)
    border = border_mask(grey.shape, (width, width))
    values = grey[border if visible is None else border & visible].astype(int)
    if len(values):
        deviations = np.abs(values - np.median(values))
        values = values[deviations <= 5 * np.median(deviations) + 2]
    return np.bincount(values if len(values) else [0], minlength=256)
