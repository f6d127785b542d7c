"""Features that a change of lighting leaves alone: local contrast and normalised gradients."""

import math

import cv2
import numpy as np

from coilbench.compute.compiled import f32, kernel
from coilbench.models.robust.settings import Settings
from coilbench.models.scene.pyramid import Pyramid
from coilbench.picture import Array

CONTRAST, ACROSS, DOWN, GREY = range(4)
LEVELS_PER_OCTAVE = 3


def local_contrast(grey: Array, settings: Settings) -> Array:
    """(h, w): a band-pass b, divided by √(the local mean of b², plus a floor)."""
    inner, outer, pool = settings.contrast_sigmas
    band = _blur(grey, inner) - _blur(grey, outer)
    return band / np.sqrt(_blur(band * band, pool) + f32(settings.contrast_floor))


def all_features(grey: Array, settings: Settings) -> Array:
    """(h + 2, w + 2, 4): CONTRAST, the gradient ∇I / √(|∇I|² + floor), and GREY.

    The frame of one pixel has no contrast and no gradient; it stands for all that is outside.
    """
    framed = cv2.copyMakeBorder(grey, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    return _interleave(framed, local_contrast(grey, settings), f32(settings.gradient_floor))


class SceneFeatures:
    """One scene's features, computed level by level as they are needed."""

    def __init__(self, grey: Array, settings: Settings) -> None:
        self.settings, self.shape = settings, grey.shape
        self._grey = grey.astype(f32)
        self._pyramid = Pyramid(self._grey)
        self._levels: dict[int, Array] = {}

    @staticmethod
    def rungs(cells: Array) -> Array:
        """The number of the level whose pixels are nearest to each width."""
        return np.maximum(np.rint(LEVELS_PER_OCTAVE * np.log2(cells)), -1).astype(int)

    def level(self, rung: int) -> tuple[Array, float]:
        """`all_features` of a level, and its pixels' width."""
        cell = 2 ** (rung / LEVELS_PER_OCTAVE)
        if rung not in self._levels:
            self._levels[rung] = all_features(self._pyramid.level(cell), self.settings)
        return self._levels[rung], cell

    def turned_by(self, angle: float) -> Pyramid:
        """The grey pyramid in which an object at this angle stands upright."""
        return Pyramid(self._grey, angle) if angle else self._pyramid


def _blur(image: Array, sigma: float) -> Array:
    side = 2 * math.ceil(2.5 * sigma) + 1
    return cv2.GaussianBlur(image, (side, side), sigma, borderType=cv2.BORDER_REPLICATE)


@kernel
def _interleave(framed: Array, contrast: Array, floor: float) -> Array:
    height, width = framed.shape
    result = np.zeros((height, width, 4), f32)
    for y in range(height):
        for x in range(width):
            result[y, x, GREY] = framed[y, x]
    for y in range(height - 2):
        above, row, below, out = framed[y, 1:], framed[y + 1], framed[y + 2, 1:], result[y + 1, 1:]
        for x in range(width - 2):
            across, down = f32(0.5) * (row[x + 2] - row[x]), f32(0.5) * (below[x] - above[x])
            scale = f32(1) / np.sqrt(across * across + down * down + floor)
            out[x, CONTRAST], out[x, ACROSS], out[x, DOWN] = (
                contrast[y, x],
                across * scale,
                down * scale,
            )
    return result
