"""A scene at many scales, turned so that an object at a known angle stands upright."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.compute.compiled import kernel
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.resizing import downsample


def geometric_scales(low: float, high: float, step: float) -> Array:
    """Values from `high` down to `low`, no further than the factor `step` apart."""
    return np.geomspace(high, low, 1 + math.ceil(math.log(high / low) / math.log(step) - 1e-9))


class Pyramid:
    """Levels of a float32 image (h, w) or (h, w, channels); a level's `cell` is its pixel's width.

    fill : the value outside the scene, or None to mirror the scene
    """

    def __init__(self, image: Array, angle: float = 0, fill: Sequence[float] | None = None) -> None:
        self.extent = np.array(image.shape[1::-1], float)
        self.rotation = rotation_matrix(angle)
        canvas = np.ceil(np.abs(self.rotation) @ self.extent - 1e-6)
        self.origin = self.extent / 2 - self.rotation @ canvas / 2
        if angle % 360:
            shift = self.origin + self.rotation @ (0.5, 0.5) - 0.5
            image = cv2.warpAffine(
                image,
                np.column_stack([self.rotation, shift]),
                canvas.astype(int).tolist(),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REFLECT if fill is None else cv2.BORDER_CONSTANT,
                borderValue=tuple(fill or (0,)),
            )
        self._octaves = [image]

    def level(self, cell: float) -> Array:
        """Each pixel is the mean of `cell` × `cell` pixels of the scene."""
        octave = max(0, math.floor(math.log2(cell / 1.5)))
        while len(self._octaves) <= octave:
            self._octaves.append(downsample(self._octaves[-1], 2))
        return downsample(self._octaves[octave], cell / 2**octave)

    def to_scene(self, points: Array) -> Array:
        """(n, 2): points of the turned scene, in the scene's own coordinates."""
        return points @ self.rotation.T + self.origin

    def inside(self, level: Array, cell: float, margin: float) -> Array:
        """bool (h + 1, w + 1): the level's pixel corners that are `margin` inside the scene.

        The margin shrinks where the scene is too small for it.
        """
        reach = np.maximum(self.extent / 2 - margin, 1.5 * cell)
        return _within(*level.shape[:2], self.rotation * cell, self.origin - self.extent / 2, reach)


@kernel
def _within(height: int, width: int, axes: Array, origin: Array, reach: Array) -> Array:
    result = np.empty((height + 1, width + 1), np.bool_)
    for i in range(height + 1):
        for j in range(width + 1):
            x = origin[0] + axes[0, 0] * j + axes[0, 1] * i
            y = origin[1] + axes[1, 0] * j + axes[1, 1] * i
            result[i, j] = (abs(x) <= reach[0]) & (abs(y) <= reach[1])
    return result
