"""Poses, and the frame in which references are stored.

An object's size is measured by its **√area** (`sqrt_area`): the square root of its mask's area, in
pixels. For a thin or hollow object it is raised until the object fits the frame; see `frame_pose`.
Lengths in **object units** are divided by the √area.

The **reference frame** is a square image, centred on the object, in which the object is upright
and has a fixed √area.

A **pose** is an array (x, y, a, b, c, d) that places the frame in an image. The point (u, v), in
object units from the frame's centre, lies at (x + a·u + b·v, y + c·u + d·v). It is an affine map,
unlike the rotated box `Pose` that the model reports.
"""

import math

import cv2
import numpy as np

from coilbench.picture import Array, rotation_matrix
from coilbench.vision.warping import warp_window

FRAME_SIDE = 120  # pixels
FRAME_UNIT = 48  # the object's √area in the frame, so the pixels in one object unit
FRAME_RADIUS = FRAME_SIDE / FRAME_UNIT / 2  # half of the frame's side, in object units
FRAME_POSE = np.array([FRAME_SIDE / 2, FRAME_SIDE / 2, FRAME_UNIT, 0, 0, FRAME_UNIT])  # in itself

# Limits on the contour's distance from the centroid, in object units. All of it must fit the
# frame, and most of it must fit the smaller window of the scan.
_MAX_RADIUS = 1.15
_SCANNED_QUANTILE, _MAX_SCANNED_RADIUS = 0.8, 0.75


def frame_pose(mask: Array, angle: float) -> Array:
    """(6,): the pose of the frame around a bool mask whose object is rotated by `angle` degrees."""
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    radii = np.linalg.norm(np.concatenate(contours)[:, 0] - centre, axis=1)
    to_fit_scan = np.quantile(radii, _SCANNED_QUANTILE) / _MAX_SCANNED_RADIUS
    sqrt_area = max(math.sqrt(moments["m00"]), radii.max() / _MAX_RADIUS, to_fit_scan)
    return np.concatenate([centre + 0.5, sqrt_area * rotation_matrix(angle).ravel()])


def make_poses(centres: Array, sqrt_areas: Array, angles: Array) -> Array:
    """(n, 6): similarity poses from centres (n, 2), √areas (n,) and angles (n,) in degrees."""
    cos, sin = sqrt_areas * np.cos(np.radians(angles)), sqrt_areas * np.sin(np.radians(angles))
    return np.column_stack([centres, cos, sin, -sin, cos])


def axes_of(poses: Array) -> Array:
    """(..., 2, 2): the linear part of poses (..., 6)."""
    return poses[..., 2:].reshape(*poses.shape[:-1], 2, 2)


def sqrt_areas_of(poses: Array) -> Array:
    """(...,): the object's √area in the image, for poses (..., 6)."""
    return np.sqrt(np.abs(poses[..., 2] * poses[..., 5] - poses[..., 3] * poses[..., 4]))


def angles_of(poses: Array) -> Array:
    """(...,): the angle in degrees of the rotation that is nearest to each of poses (..., 6)."""
    return np.degrees(np.arctan2(poses[..., 3] - poses[..., 4], poses[..., 2] + poses[..., 5]))


def change_frame(poses: Array, new_frame: Array) -> Array:
    """Convert poses (n, 6) to another frame, whose pose in the old one's pixels is `new_frame`."""
    axes = axes_of(poses) / FRAME_UNIT
    centres = poses[:, :2] + axes @ (new_frame[:2] - FRAME_SIDE / 2)
    return np.column_stack([centres, (axes @ axes_of(new_frame)).reshape(-1, 4)])


def warp_to_frame(image: Array, pose: Array, fill: float | None = None) -> Array:
    """float32 (FRAME_SIDE, FRAME_SIDE, ...): the part of an image that the frame covers at `pose`.

    fill : the value outside the image, or None to replicate its border
    """
    return warp_window(image, pose[:2], axes_of(pose) / FRAME_UNIT, FRAME_SIDE, fill)
