"""Upright boxes as arrays (…, 4) of left, top, right and bottom."""

import numpy as np

from coilbench.picture import Array


def box_sizes(boxes: Array) -> Array:
    """(…, 2): the width and the height."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def box_areas(boxes: Array) -> Array:
    extents = box_sizes(boxes)
    return extents[..., 0] * extents[..., 1]


def intersection_area(first: Array, second: Array) -> Array:
    """(first, second): the area that each two have in common."""
    a, b = first.T[:, :, None], second.T[:, None]
    across = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    down = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    return np.maximum(across, 0) * np.maximum(down, 0)


def box_iou(first: Array, second: Array) -> Array:
    """(first, second): the intersection over the union."""
    common = intersection_area(first, second)
    return common / np.maximum(box_areas(first)[:, None] + box_areas(second) - common, 1e-9)


def clip_boxes(boxes: Array, shape: tuple[int, ...]) -> Array:
    """The parts that lie in a picture of this shape."""
    return np.minimum(np.maximum(boxes, 0), shape[1::-1] * 2)


def bounding_box(points: Array) -> Array:
    """The tight box of points (n, 2)."""
    return np.concatenate([points.min(axis=0), points.max(axis=0)])
