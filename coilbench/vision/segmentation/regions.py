"""The geometry of binary masks. A mask is a bool or uint8 array (h, w)."""

from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.picture import Array, Pose, rotation_matrix

HULL_DIRECTIONS = 16
"""The number of points with which `hull_points` describes a convex hull."""


def border_mask(shape: tuple[int, ...], depth: tuple[int, int] | None = None) -> Array:
    """Return a bool (h, w) mask of the outermost pixels of an image of this shape.

    depth : the border's depth in rows and in columns; by default 1 % of the shorter side
    """
    rows, columns = depth or [max(1, min(shape[:2]) // 100)] * 2
    border = np.ones(shape[:2], bool)
    border[rows:-rows, columns:-columns] = False
    return border


def largest_region(mask: Array) -> Array:
    """Return a mask's largest connected region, with its holes filled, as bool (h, w)."""
    filled = np.zeros(mask.shape, np.uint8)
    if contours := _outer_contours(mask):
        cv2.drawContours(filled, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return filled.astype(bool)


def close_gaps(mask: Array, image_side: int) -> Array:
    """Close a mask with a disc about 1/64 of `image_side` wide, and return it as uint8 (h, w)."""
    diameter = 2 * round(image_side / 128) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, disc)


def mask_size(mask: Array) -> tuple[int, int]:
    """Return the width and height of a mask's bounding box. Both are 0 for an empty mask."""
    return cv2.boundingRect(mask.astype(np.uint8))[2:]


def relative_span(mask: Array, other: Array) -> float:
    """Return the smaller of the ratios of the two masks' widths and of their heights."""
    return float(np.divide(mask_size(mask), mask_size(other)).min())


def box_offsets(box_mask: Array) -> tuple[Array, Array]:
    """Return each pixel's horizontal and vertical distance from the centre of a box.

    Both are (h, w), and are scaled to be 1 on the sides of the rectangle in `box_mask`.
    """
    left, top, width, height = cv2.boundingRect(box_mask.astype(np.uint8))
    y, x = np.indices(box_mask.shape) + 0.5
    return np.abs(2 * (x - left) / width - 1), np.abs(2 * (y - top) / height - 1)


def rounded_box(box_mask: Array) -> Array:
    """Return the rectangle in `box_mask` with rounded corners (a superellipse), as bool (h, w)."""
    dx, dy = box_offsets(box_mask)
    return dx**3 + dy**3 <= 1


def hull_points(mask: Array) -> Array:
    """Approximate the convex hull of a mask that is not empty.

    Returns (HULL_DIRECTIONS, 2): the x and y of the furthest pixel corner in each of that many
    evenly spaced directions.
    """
    pixels = np.concatenate(_outer_contours(mask))
    corners = (pixels + np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)).reshape(-1, 2)
    angles = np.arange(HULL_DIRECTIONS) * 2 * np.pi / HULL_DIRECTIONS
    return corners[(corners @ [np.cos(angles), np.sin(angles)]).argmax(axis=0)]


def mask_pose(mask: Array, angle: float = 0) -> Pose:
    """Return the tight box, rotated by `angle` degrees, around a mask that is not empty."""
    upright = (np.concatenate(_outer_contours(mask)).reshape(-1, 2) + 0.5) @ rotation_matrix(angle)
    low, high = upright.min(axis=0) - 0.5, upright.max(axis=0) + 0.5
    x, y = (rotation_matrix(angle) @ (low + high) / 2).tolist()
    width, height = (high - low).tolist()
    return Pose(x, y, width, height, angle)


def _outer_contours(mask: Array) -> Sequence[Array]:
    """One array (points, 1, 2) of pixel indices for each connected region."""
    return cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
