"""Making scenes: cutting objects out, and pasting them on a background."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Box, Picture, Pose, rotation_matrix
from coilbench.vision.resizing import resize

PROCESSED_THRESHOLD, UNPROCESSED_THRESHOLD = 14, 35
"""The grey above which a pixel of a COIL-20 view is object."""

_MARGIN = 4


@dataclass(frozen=True)
class Cutout:
    """An object with its box centred in the array.

    layers : float32 (h, w, 2), grey × opacity and opacity
    hull : (n, 2), the outline's convex hull, from the centre
    """

    layers: Array
    hull: Array

    @classmethod
    def of(cls, grey: Array, threshold: int) -> "Cutout":
        """From a view on black, by a filled mask that is eroded and feathered to leave no rim."""
        grey = np.pad(grey, _MARGIN)
        bright = cv2.morphologyEx(
            (grey > threshold).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3))
        )
        outlines = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        outline = max(outlines, key=cv2.contourArea)
        mask = cv2.drawContours(np.zeros(grey.shape, np.float32), [outline], 0, 1, cv2.FILLED)
        alpha = cv2.GaussianBlur(cv2.erode(mask, np.ones((3, 3))), (0, 0), 0.6)
        left, top, width, height = cv2.boundingRect(outline)
        box = np.dstack([grey * alpha, alpha])[top : top + height, left : left + width]
        hull = cv2.convexHull(outline)[:, 0] + 0.5 - (left + width / 2, top + height / 2)
        return cls(np.pad(box, [(_MARGIN, _MARGIN)] * 2 + [(0, 0)]), hull)

    def pose(self, x: float, y: float, scale: float, angle: float) -> Pose:
        """The box at this place."""
        height, width = ((n - 2 * _MARGIN) * float(scale) for n in self.layers.shape[:2])
        return Pose(float(x), float(y), width, height, float(angle))

    def anywhere(
        self, shape: tuple[int, int], scale: float, angle: float, rng: np.random.Generator
    ) -> Pose:
        """The box at a uniform position that keeps the object inside a scene of (height, width)."""
        reach = scale * self.hull @ rotation_matrix(angle).T
        low, high = 1 - reach.min(axis=0), np.array(shape[::-1]) - 1 - reach.max(axis=0)
        x, y = low + rng.random(2) * (high - low)
        return self.pose(x, y, scale, angle)

    def box(self, pose: Pose) -> Box:
        """The upright box around the object at a pose."""
        outline = self._scale(pose) * self.hull @ rotation_matrix(pose.angle).T + (pose.x, pose.y)
        return Box.around(outline).grown(self._scale(pose) / 2)

    def _scale(self, pose: Pose) -> float:
        return pose.width / (self.layers.shape[1] - 2 * _MARGIN)

    def placed(self, shape: tuple[int, int], pose: Pose) -> Array:
        """The layers in a scene's pixels: float32 (height, width, 2)."""
        scale = self._scale(pose)
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        layers = cv2.resize(self.layers, None, fx=scale, fy=scale, interpolation=method)
        centre = np.array(self.layers.shape[1::-1]) / 2 * scale - 0.5
        rotation = rotation_matrix(pose.angle)
        shift = np.array([pose.x, pose.y]) - 0.5 - rotation @ centre
        return cv2.warpAffine(layers, np.column_stack([rotation, shift]), shape[::-1])

    def picture(self) -> Picture:
        """The object with transparency."""
        alpha = self.layers[..., 1]
        grey = finished(self.layers[..., 0] / np.maximum(alpha, 1e-3)).pixels
        return Picture(grey, np.rint(255 * alpha).astype(np.uint8))


def over(scene: Array, layers: Array) -> Array:
    """The scene with placed layers on top."""
    return scene * (1 - layers[..., 1]) + layers[..., 0]


def occluded(
    scene: Array, alpha: Array, share: float, texture: Array, rng: np.random.Generator
) -> Array:
    """The scene with a rectangle of `texture` over `share` of an object, from a random side."""
    rows, columns = np.nonzero(alpha > 0.5)
    rotation = rotation_matrix(rng.uniform(0, 360))
    local = np.column_stack([columns, rows]) @ rotation
    edge = np.quantile(local[:, 0], share)
    hidden = local[local[:, 0] <= edge]
    (left, top), bottom = hidden.min(axis=0) - 3, hidden[:, 1].max() + 3
    corners = np.array([[left, top], [edge, top], [edge, bottom], [left, bottom]]) @ rotation.T
    cover = cv2.fillConvexPoly(np.zeros(scene.shape, np.uint8), np.rint(corners).astype("i4"), 1)
    return np.where(cover, texture, scene)


def crop_of(photo: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """float32: a random crop of a grey photo, from half to all of the largest one that fits."""
    zoom = min(np.divide(photo.shape, shape)) * rng.uniform(0.5, 1)
    height, width = (max(1, math.floor(n * zoom)) for n in shape)
    top, left = rng.integers(0, np.subtract(photo.shape, (height, width)) + 1)
    crop = photo[top : top + height, left : left + width]
    return resize(crop, shape[1], shape[0]).astype(np.float32)


def relit(scene: Array, rng: np.random.Generator) -> Array:
    """With a gain of 0.7 to 1.2, an offset of ±15 and noise of 3 greys."""
    noise = 3 * rng.standard_normal(scene.shape, np.float32)
    return scene * rng.uniform(0.7, 1.2) + rng.uniform(-15, 15) + noise


def finished(scene: Array) -> Picture:
    """A scene in 8 bits."""
    return Picture(np.clip(np.rint(scene), 0, 255).astype(np.uint8))
