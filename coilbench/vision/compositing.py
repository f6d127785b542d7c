"""Compositing synthetic grey scenes: cutting objects out, and pasting them on backgrounds.

A scene under construction is a float array (h, w). `to_picture` turns it into a `Picture`.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Box, Picture, Pose, rotation_matrix
from coilbench.vision.resizing import resize

PROCESSED_THRESHOLD, UNPROCESSED_THRESHOLD = 14, 35
"""In COIL-20's processed and unprocessed views, the object is brighter than these grey levels."""

_MARGIN = 4  # transparent pixels around a cut-out, which leave room for its feathered edge


@dataclass(frozen=True)
class Cutout:
    """An object without its background, centred in its array.

    layers : float32 (h, w, 2), the grey values premultiplied by alpha, and alpha from 0 to 1
    hull : (n, 2), the convex hull of its outline, as offsets from the centre
    """

    layers: Array
    hull: Array

    @classmethod
    def of(cls, grey: Array, threshold: int) -> "Cutout":
        """Cut out the largest blob above `threshold` from a uint8 view on black.

        Its holes are filled. The mask is eroded and feathered, because a dark rim would give the
        object away in a scene.
        """
        grey = np.pad(grey, _MARGIN)
        bright = (grey > threshold).astype(np.uint8)
        bright = cv2.morphologyEx(bright, cv2.MORPH_CLOSE, np.ones((3, 3)))
        outlines = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        outline = max(outlines, key=cv2.contourArea)
        mask = cv2.drawContours(np.zeros(grey.shape, np.float32), [outline], 0, 1, cv2.FILLED)
        alpha = cv2.GaussianBlur(cv2.erode(mask, np.ones((3, 3))), (0, 0), 0.6)
        left, top, width, height = cv2.boundingRect(outline)
        box = np.dstack([grey * alpha, alpha])[top : top + height, left : left + width]
        hull = cv2.convexHull(outline)[:, 0] + 0.5 - (left + width / 2, top + height / 2)
        return cls(np.pad(box, [(_MARGIN, _MARGIN)] * 2 + [(0, 0)]), hull)

    def pose(self, x: float, y: float, scale: float, angle: float) -> Pose:
        """The object's rotated box, with its centre at (x, y)."""
        height, width = ((n - 2 * _MARGIN) * float(scale) for n in self.layers.shape[:2])
        return Pose(float(x), float(y), width, height, float(angle))

    def random_pose(
        self, shape: tuple[int, int], scale: float, angle: float, rng: np.random.Generator
    ) -> Pose:
        """A pose at a uniformly random position that keeps the object inside a scene (h, w)."""
        offsets = scale * self.hull @ rotation_matrix(angle).T
        low, high = 1 - offsets.min(axis=0), np.array(shape[::-1]) - 1 - offsets.max(axis=0)
        x, y = low + rng.random(2) * (high - low)
        return self.pose(x, y, scale, angle)

    def box(self, pose: Pose) -> Box:
        """The axis-aligned box around the object's outline at this pose."""
        outline = self._scale(pose) * self.hull @ rotation_matrix(pose.angle).T + (pose.x, pose.y)
        return Box.around(outline).grown(self._scale(pose) / 2)

    def _scale(self, pose: Pose) -> float:
        return pose.width / (self.layers.shape[1] - 2 * _MARGIN)

    def placed(self, shape: tuple[int, int], pose: Pose) -> Array:
        """float32 (h, w, 2): the layers, warped to this pose in a scene of `shape` (h, w)."""
        scale = self._scale(pose)
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        layers = cv2.resize(self.layers, None, fx=scale, fy=scale, interpolation=method)
        centre = np.array(self.layers.shape[1::-1]) / 2 * scale - 0.5
        rotation = rotation_matrix(pose.angle)
        shift = np.array([pose.x, pose.y]) - 0.5 - rotation @ centre
        return cv2.warpAffine(layers, np.column_stack([rotation, shift]), shape[::-1])

    def picture(self) -> Picture:
        """The object as a picture with an alpha channel."""
        alpha = self.layers[..., 1]
        grey = to_picture(self.layers[..., 0] / np.maximum(alpha, 1e-3)).pixels
        return Picture(grey, np.rint(255 * alpha).astype(np.uint8))


def alpha_composite(scene: Array, layers: Array) -> Array:
    """Alpha-composite the `layers` from `Cutout.placed` over the scene."""
    return scene * (1 - layers[..., 1]) + layers[..., 0]


def occluded(
    scene: Array, alpha: Array, share: float, texture: Array, rng: np.random.Generator
) -> Array:
    """Return the scene with a rectangle that covers part of an object from a random direction.

    alpha : (h, w), the object's opacity in the scene
    share : the share of the object's pixels to cover
    texture : (h, w), the image that fills the rectangle
    """
    rows, columns = np.nonzero(alpha > 0.5)
    rotation = rotation_matrix(rng.uniform(0, 360))
    local = np.column_stack([columns, rows]) @ rotation
    edge = np.quantile(local[:, 0], share)
    hidden = local[local[:, 0] <= edge]
    (left, top), bottom = hidden.min(axis=0) - 3, hidden[:, 1].max() + 3
    corners = np.array([[left, top], [edge, top], [edge, bottom], [left, bottom]]) @ rotation.T
    cover = cv2.fillConvexPoly(np.zeros(scene.shape, np.uint8), np.rint(corners).astype("i4"), 1)
    return np.where(cover, texture, scene)


def random_crop(photo: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """A random crop of a grey photo, resized to `shape` (h, w), as float32.

    The crop has the aspect ratio of `shape`, and is 50 to 100 % as wide as the largest that fits.
    """
    zoom = min(np.divide(photo.shape, shape)) * rng.uniform(0.5, 1)
    height, width = (max(1, math.floor(n * zoom)) for n in shape)
    top, left = rng.integers(0, np.subtract(photo.shape, (height, width)) + 1)
    crop = photo[top : top + height, left : left + width]
    return resize(crop, shape[1], shape[0]).astype(np.float32)


def random_lighting(scene: Array, rng: np.random.Generator) -> Array:
    """The scene with a random gain of 0.7 to 1.2, an offset within ±15, and noise of σ = 3."""
    noise = 3 * rng.standard_normal(scene.shape, np.float32)
    return scene * rng.uniform(0.7, 1.2) + rng.uniform(-15, 15) + noise


def to_picture(scene: Array) -> Picture:
    """Round and clip a float scene to an 8-bit picture."""
    return Picture(np.clip(np.rint(scene), 0, 255).astype(np.uint8))
