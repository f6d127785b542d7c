"""A reference: a grey image with a mask, in a frame that is centred on the object.

An object's girth is the square root of its mask's area.

A pose is six numbers (x, y, a, b, c, d): the frame's centre in the scene, and the matrix
[[a, b], [c, d]] that takes an offset, measured in object girths, into the scene.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compiled import f32
from coilbench.models.scene.sampling import window
from coilbench.picture import Array, Box, Picture, Pose, turn
from coilbench.segment import box_of, outline_of

UNIT, FRAME = 48, 120
"""The object's girth, and the frame's side, in the frame's pixels."""

_DARK, _LIFTED = 100, 130  # median greys
_LONGEST = 2.0  # a thin object's girth is raised until it is no longer than this many girths


@dataclass(frozen=True, eq=False)
class Reference:
    """grey, mask : uint8 (FRAME, FRAME); the mask runs from 0 to 255

    girth : the object's girth in the training images
    view : the training image that it came from
    cut : whether the mask is the object's outline, or only the part of `grey` to compare
    """

    grey: Array
    mask: Array
    girth: float
    view: int
    cut: bool = True

    @classmethod
    def of_view(cls, picture: Picture, mask: Array, angle: float, view: int) -> "Reference":
        """From a segmented training image."""
        pose = pose_of(mask, angle)
        girth = float(girths_of(pose))
        grey, weight = picture.grey.astype(f32), mask.astype(f32)
        # Among backdrops that are nearly all lighter, a dark object's outline would count as dark
        # on light, and fail on a darker background. So it is lifted to their middle.
        if (median := float(np.median(grey[mask]))) < _DARK:
            grey += (255 - grey) * (_LIFTED - median) / (255 - median)
        return cls.of_frame(crop(grey, pose), crop(weight, pose, fill=0), girth, view)

    @classmethod
    def of_frame(cls, grey: Array, mask: Array, girth: float, view: int) -> "Reference":
        """From float32 images in the frame. The rim, which the background tints, is repainted."""
        core = cv2.erode(
            (mask > 0.5).astype(f32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        )
        spread = cv2.GaussianBlur(np.dstack([grey * core, core]), (0, 0), 1.2)
        near = (core == 0) & (spread[..., 1] > 1e-3)
        grey = np.where(near, spread[..., 0] / np.maximum(spread[..., 1], 1e-3), grey)
        grey, mask = (
            np.clip(np.rint(image), 0, 255).astype(np.uint8) for image in (grey, 255 * mask)
        )
        return cls(grey * (mask > 0), mask, girth, view)

    def box(self, pose: Array) -> Pose:
        """The object's box in a scene."""
        own = box_of(self.mask >= self.mask.max() / 2)
        axes = axes_of(pose) / UNIT
        x, y = (pose[:2] + axes @ (own.x - FRAME / 2, own.y - FRAME / 2)).tolist()
        across, down = np.linalg.norm(axes, axis=0).tolist()
        return Pose(x, y, own.width * across, own.height * down, float(angles_of(pose)) % 360)

    def upright_box(self, pose: Array) -> Box:
        """Around the object's outline in a scene."""
        outline = outline_of(self.mask >= self.mask.max() / 2) - FRAME / 2
        return Box.around(outline @ axes_of(pose).T / UNIT + pose[:2])

    def painted(self, pose: Array, shape: tuple[int, ...]) -> Array:
        """float32 (h, w, 2): the grey and the mask, from 0 to 1, as they lie in a scene."""
        axes = axes_of(pose) / UNIT
        shift = pose[:2] - 0.5 - axes @ np.full(2, (FRAME - 1) / 2)
        layers = np.dstack([self.grey, self.mask / 255]).astype(f32)
        return cv2.warpAffine(layers, np.column_stack([axes, shift]), shape[::-1])

    def shown(self) -> Picture:
        """With its mask as transparency."""
        return Picture(self.grey, self.mask)


def pose_of(mask: Array, angle: float) -> Array:
    """The pose of the frame around a mask's centroid."""
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    girth = max(math.sqrt(moments["m00"]), box_of(mask, angle).size / _LONGEST)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    return np.concatenate([centre, girth * turn(angle).ravel()])


def poses_at(points: Array, girths: Array, angles: Array) -> Array:
    """(n, 6) from centres (n, 2), girths (n,) and angles (n,)."""
    cos, sin = girths * np.cos(np.radians(angles)), girths * np.sin(np.radians(angles))
    return np.column_stack([points, cos, sin, -sin, cos])


def axes_of(poses: Array) -> Array:
    """(..., 2, 2)."""
    return poses[..., 2:].reshape(*poses.shape[:-1], 2, 2)


def girths_of(poses: Array) -> Array:
    """(...,)."""
    return np.sqrt(np.abs(poses[..., 2] * poses[..., 5] - poses[..., 3] * poses[..., 4]))


def angles_of(poses: Array) -> Array:
    """(...,), of the nearest rotation."""
    return np.degrees(np.arctan2(poses[..., 3] - poses[..., 4], poses[..., 2] + poses[..., 5]))


def reframed(poses: Array, inner: Array) -> Array:
    """The poses (n, 6) of a new frame, whose pose in the old frame's pixels is `inner`."""
    axes = axes_of(poses) / UNIT
    centres = poses[:, :2] + axes @ (inner[:2] - FRAME / 2)
    return np.column_stack([centres, (axes @ axes_of(inner)).reshape(-1, 4)])


def crop(image: Array, pose: Array, fill: float | None = None) -> Array:
    """float32 (FRAME, FRAME): what lies under the frame."""
    return window(image, pose[:2], axes_of(pose) / UNIT, FRAME, fill)
