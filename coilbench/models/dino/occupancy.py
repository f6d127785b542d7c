"""Keeping track of which pixels of an image already belong to an object."""

import cv2
import numpy as np
from scipy.special import expit

from coilbench.models.dino.crops import CropWindow, object_weights
from coilbench.picture import Array

_MAP_SIDE = 200  # the longer side of the map


class OccupancyMap:
    """A small map of how far each pixel of an image is explained, from 0 to 1.

    shape : the image's height and width
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._zoom = _MAP_SIDE / max(shape[:2])
        self._map = np.zeros([max(round(side * self._zoom), 1) for side in shape[:2]], np.float32)

    def at(self, points: Array) -> Array:
        """Return (n,): the occupancy at points (n, 2) of the image, or 0 outside it."""
        x, y = np.floor(points * self._zoom).astype(int).T
        inside = (x >= 0) & (y >= 0) & (x < self._map.shape[1]) & (y < len(self._map))
        return self._map[y * inside, x * inside] * inside

    def occupied_share(self, window: CropWindow, mask: Array) -> float:
        """The share of an object's pixels that are occupied.

        mask : (rows, columns), the log odds that each token of the crop `window` shows the object
        """
        occupied = self.at(window.to_image(window.positions))
        return float(np.average(occupied, weights=object_weights(mask.ravel()) + 1e-9))

    def occupy(self, window: CropWindow, mask: Array, strength: float) -> None:
        """Mark an object's pixels, with the full `strength` where it is more likely than not."""
        columns = window.shape[1]
        corners = window.to_image(window.positions[[0, 1, columns]]) * self._zoom - 0.5
        transform = np.column_stack([corners[1] - corners[0], corners[2] - corners[0], corners[0]])
        placed = cv2.warpAffine(expit(mask), transform, self._map.shape[::-1])
        np.maximum(self._map, strength * np.minimum(2 * placed, 1), out=self._map)
