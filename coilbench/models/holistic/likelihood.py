"""The likelihood of one hypothesis (eq. 4).

The score is log p(X | hypothesis) - log p(X | background alone). The pixels outside the object's
region I₁ cancel. A pixel x inside it, where the reference has the value μ, adds

    m(x) - (x - μ)² / 2σ₁²,   where m(x) = -log p(x | μ₀) - ½ log 2πσ₁²

is the most that it can add. With g(x) = m(x) - x² / 2σ₁², the score is

    Σ over I₁ of [g(x) + x·μ / σ₁² - μ² / 2σ₁²].

This is linear in the images x and g. So it can be computed exactly from their means over the
reference's cells, times a cell's area, and a reference acts as a linear filter on the two.
"""

import math

import cv2
import numpy as np

from coilbench.compute.compiled import f32, kernel
from coilbench.models.holistic.background import GREYS, BackgroundDensity
from coilbench.models.scene.pyramid import Pyramid
from coilbench.picture import Array, Picture
from coilbench.vision.warping import bilinear_sample, bilinear_weights


class SceneChannels:
    """A scene as the three channels x, g and m of the module's docstring, at any scale.

    Pixels that are transparent or lie beyond the scene have the values `outside`: the background's
    mean grey, with an m of at most 0. So a region gains nothing by overhanging the scene.

    variance : the object variance σ₁²
    """

    def __init__(self, picture: Picture, background: BackgroundDensity, variance: float) -> None:
        m = background.costs - 0.5 * math.log(2 * math.pi * variance)
        table = np.column_stack([GREYS, m - GREYS**2 / (2 * variance), m])
        m_outside = min(m[round(background.mean)], 0)
        self.variance = variance
        self.outside = (background.mean, m_outside - background.mean**2 / (2 * variance), m_outside)
        self.channels = cv2.LUT(cv2.merge([picture.grey] * 3), table.astype(f32)[None])
        if picture.visible is not None:
            self.channels[~picture.visible] = self.outside
        self._pyramid = Pyramid(self.channels)
        self._levels: dict[float, Array] = {}

    def level_for(self, cell: float) -> tuple[Array, float]:
        """The pyramid level from which to sample cells that are `cell` scene pixels wide.

        There are four levels in each octave, and this is the coarsest whose pixels are no wider
        than a cell. Returns the level, padded by one pixel, and the width of its pixels.
        """
        step = max(1.0, 2 ** (math.floor(4 * math.log2(cell) + 1e-9) / 4))
        if step not in self._levels:
            self._levels[step] = self.padded(self._pyramid.level(step), 1)
        return self._levels[step], step

    def derotated(self, angle: float) -> Pyramid:
        """The pyramid in which an object at this angle is upright."""
        return Pyramid(self.channels, angle, self.outside) if angle else self._pyramid

    def padded(self, level: Array, margin: int) -> Array:
        """The level with `margin` pixels of `outside` on each side."""
        return cv2.copyMakeBorder(level, *[margin] * 4, cv2.BORDER_CONSTANT, value=self.outside)

    def cells(self, pose: Array, side: int) -> Array:
        """(2, side, side): x and g in the cells of the square at `pose`."""
        cells = np.empty((2, side, side), f32)
        _sample(*self.level_for(pose[2] / side), pose, cells)
        return cells

    def mean_square(self, pose: Array, side: int) -> float:
        """The mean of x² in the square at `pose`.

        It is recovered from m - g in the very cells that the score sums over. EM's variance must
        agree with the score like this, or the likelihood can fall from one round to the next.
        """
        level, step = self.level_for(pose[2] / side)
        g, m = cells = np.empty((2, side, side), f32)
        _sample(np.ascontiguousarray(level[..., 1:]), step, pose, cells)
        return 2 * self.variance * float(np.mean(m - g, dtype=float))


@kernel
def score_pose(
    level: Array, step: float, weights: Array, offset: float, pose: Array, cells: Array
) -> float:
    """The score of one reference at one pose, without the reference's prior.

    level, step : from `SceneChannels.level_for`
    weights : (2, r, r), the factors of x and g in the region: μ / σ₁², and 1
    offset : Σ μ² / 2σ₁² over the region
    cells : (2, r, r), scratch space
    """
    _sample(level, step, pose, cells)
    total, values, factors = 0.0, cells.reshape(-1), weights.reshape(-1)
    for n in range(len(values)):
        total += values[n] * factors[n]
    return (pose[2] / weights.shape[1]) ** 2 * (total - offset)


@kernel
def _sample(level: Array, step: float, pose: Array, cells: Array) -> None:
    """Fill `cells` (2, r, r) with bilinear samples of the padded level's first two channels."""
    side = cells.shape[1]
    spacing, radians = pose[2] / side / step, math.radians(pose[3])
    cos, sin = f32(spacing * math.cos(radians)), f32(spacing * math.sin(radians))
    # The padding adds 1, and going from continuous coordinates to pixel indices subtracts 0.5.
    x, y = f32(pose[0] / step + 0.5), f32(pose[1] / step + 0.5)
    middle = f32((side - 1) / 2)
    for i in range(side):
        for j in range(side):
            u, v = f32(j) - middle, f32(i) - middle
            row, column, right, down = bilinear_weights(
                x + cos * u + sin * v, y - sin * u + cos * v, level.shape[0], level.shape[1]
            )
            cells[0, i, j] = bilinear_sample(level, row, column, right, down, 0)
            cells[1, i, j] = bilinear_sample(level, row, column, right, down, 1)
