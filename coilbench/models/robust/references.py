"""A reference: an image with a mask and an outline, in a frame that is centred on the object.

An object's girth is the square root of its mask's area, or more if it is thin or hollow.

A pose is six numbers (x, y, a, b, c, d): the frame's centre in the scene, and the matrix
[[a, b], [c, d]] that takes an offset, measured in object girths, into the scene.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.outline import Outline
from coilbench.picture import Array, Box, Picture, Pose, rotation_matrix
from coilbench.vision.segmentation.matte import Matte
from coilbench.vision.warping import warp_window

UNIT, FRAME = 48, 120
"""The object's girth, and the frame's side, in the frame's pixels."""

HALF_FRAME = FRAME / UNIT / 2
"""In girths."""

IN_FRAME = np.array([FRAME / 2, FRAME / 2, UNIT, 0, 0, UNIT])
"""The frame's pose in its own pixels."""

_REACH = 1.15  # girths from the centre, within which all of an object lies
_MOST, _REACH_OF_MOST = 0.8, 0.75  # and so does that share of its outline, which the scan must see


@dataclass(frozen=True, eq=False)
class Reference:
    """pixels : uint8 (FRAME, FRAME) grey, or (FRAME, FRAME, 3) RGB
    mask : uint8 (FRAME, FRAME), from 0 to 255
    girth : the object's girth in the original training images
    view : the training image that it came from
    cut : whether the mask is the object's outline, or only the part of `pixels` to compare
    traced : the outline, where it is known more finely than the mask has it
    ground : what it is seen against: any ground (0), a darker one (-1) or a lighter one (1)
    """

    pixels: Array
    mask: Array
    girth: float
    view: int
    cut: bool = True
    traced: Outline | None = None
    ground: int = 0

    @classmethod
    def of_view(cls, matte: Matte, angle: float, view: int) -> "Reference":
        """From a segmented training image."""
        alpha = matte.alpha
        pose = pose_of(alpha > 0.5, angle)
        layers = crop(np.dstack([matte.unmixed() * alpha[..., None], alpha]), pose, fill=0)
        pixels, mask = _bytes(layers[..., :3] / np.maximum(layers[..., 3:], 1e-3), layers[..., 3])
        girth = float(girths_of(pose)) / matte.picture.zoom
        return cls(pixels, mask, girth, view, traced=Outline.of(alpha, pose, matte.edge_image()))

    @classmethod
    def of_frame(cls, grey: Array, mask: Array, girth: float, view: int) -> "Reference":
        """From float32 images in the frame. The rim, which the background tints, is repainted."""
        core = cv2.erode(
            (mask > 0.5).astype(f32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        )
        spread = cv2.GaussianBlur(np.dstack([grey * core, core]), (0, 0), 1.2)
        near = (core == 0) & (spread[..., 1] > 1e-3)
        grey = np.where(near, spread[..., 0] / np.maximum(spread[..., 1], 1e-3), grey)
        return cls(*_bytes(grey, mask), girth, view)

    @cached_property
    def grey(self) -> Array:
        """uint8 (FRAME, FRAME)."""
        return self.shown().grey

    @cached_property
    def outline(self) -> Outline:
        return self.traced or Outline.of(self.mask / f32(255), IN_FRAME)

    def box(self, pose: Array) -> Pose:
        """The object's box in a scene."""
        own, axes = Box.around(self.outline.hull).pose(), axes_of(pose)
        x, y = (pose[:2] + axes @ (own.x, own.y)).tolist()
        across, down = np.linalg.norm(axes, axis=0).tolist()
        return Pose(x, y, own.width * across, own.height * down, float(angles_of(pose)) % 360)

    def upright_box(self, pose: Array) -> Box:
        """Around the object's outline in a scene."""
        return Box.around(self.outline.hull @ axes_of(pose).T + pose[:2])

    def shown(self) -> Picture:
        """With its mask as transparency."""
        return Picture(self.pixels, self.mask)


def _bytes(pixels: Array, mask: Array) -> tuple[Array, Array]:
    """Both as uint8, with the pixels outside the mask at 0."""
    pixels, mask = (np.clip(np.rint(v), 0, 255).astype(np.uint8) for v in (pixels, 255 * mask))
    pixels[mask == 0] = 0
    return pixels, mask


def pose_of(mask: Array, angle: float) -> Array:
    """The pose of the frame around a mask's centroid."""
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    loops = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    radii = np.linalg.norm(np.concatenate(loops)[:, 0] - centre, axis=1)
    least = max(radii.max() / _REACH, np.quantile(radii, _MOST) / _REACH_OF_MOST)
    girth = max(math.sqrt(moments["m00"]), least)
    return np.concatenate([centre + 0.5, girth * rotation_matrix(angle).ravel()])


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
    """float32 (FRAME, FRAME, ...): what lies under the frame."""
    return warp_window(image, pose[:2], axes_of(pose) / UNIT, FRAME, fill)
