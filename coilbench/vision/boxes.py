"""Box geometry, intersection over union (IoU) and non-maximum suppression (NMS).

A box is axis-aligned, and is an array of its left, top, right and bottom edges. Coordinates are
continuous: the box (0, 0, 2, 1) covers two pixels. Several boxes are an array (…, 4).
"""

import numpy as np

from coilbench.picture import Array, Pose, rotation_matrix

_MIN_AREA = 1e-9  # the floor of a denominator, so that empty boxes give 0 and not NaN


def box_sizes(boxes: Array) -> Array:
    """Return (…, 2): each box's width and height, or 0 where its edges are crossed."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def box_centres(boxes: Array) -> Array:
    """Return (…, 2): the x and y of each box's centre."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_areas(boxes: Array) -> Array:
    """Return (…,): each box's area."""
    sizes = box_sizes(boxes)
    return sizes[..., 0] * sizes[..., 1]


def bounding_box(points: Array) -> Array:
    """Return the smallest box that holds the points (n, 2)."""
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def grow_boxes(boxes: Array, margin: Array) -> Array:
    """Move each edge outwards by `margin` (2,), which holds the distances along x and y."""
    return boxes + np.concatenate([-margin, margin])


def clip_boxes(boxes: Array, shape: tuple[int, ...]) -> Array:
    """Clip boxes to an image whose array has the `shape` (height, width, …)."""
    return np.minimum(np.maximum(boxes, 0), shape[1::-1] * 2)


def in_rotated_box(points: Array, pose: Pose) -> Array:
    """Return bool (n,): which of the points (n, 2) lie in the rotated rectangle `pose`."""
    offsets = (points - (pose.x, pose.y)) @ rotation_matrix(pose.angle)
    across, down = np.abs(offsets).T
    return (across <= pose.width / 2) & (down <= pose.height / 2)


def intersection_area(first: Array, second: Array) -> Array:
    """Return (n, m): the area that each box of `first` (n, 4) shares with each of `second`."""
    a, b = first.T[:, :, None], second.T[:, None]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def box_iou(first: Array, second: Array) -> Array:
    """Return (n, m): the IoU of each box of `first` (n, 4) with each of `second` (m, 4)."""
    intersection = intersection_area(first, second)
    union = box_areas(first)[:, None] + box_areas(second) - intersection
    return intersection / np.maximum(union, _MIN_AREA)


def box_containment(first: Array, second: Array) -> Array:
    """Return (n, m): the fraction of each box of `first` (n, 4) that is inside each of `second`."""
    return intersection_area(first, second) / np.maximum(box_areas(first), _MIN_AREA)[:, None]


def non_max_suppression(boxes: Array, scores: Array, max_iou: float | Array) -> list[int]:
    """Greedy NMS: drop each box whose IoU with a kept box of higher score exceeds `max_iou`.

    boxes : (n, 4)
    scores : (n,). Of two boxes with the same score, the earlier one ranks higher.
    max_iou : one threshold, or a symmetric (n, n) with one for each pair, as for class-aware NMS

    Returns the indices of the kept boxes, highest score first.
    """
    return [int(group[0]) for group in nms_groups(boxes, scores, max_iou)]


def nms_groups(boxes: Array, scores: Array, max_iou: float | Array) -> list[Array]:
    """Run `non_max_suppression`, and report which boxes each kept box suppresses.

    Returns an array of indices for each kept box: its own, and then those that it suppresses. The
    groups, and the indices in each, are ordered by falling score. Each box is in one group.
    """
    thresholds = np.broadcast_to(max_iou, (len(boxes), len(boxes)))
    remaining, groups = np.argsort(-scores, kind="stable"), []
    while len(remaining):
        best = remaining[0]
        in_group = box_iou(boxes[best, None], boxes[remaining])[0] > thresholds[best, remaining]
        in_group[0] = True
        groups.append(remaining[in_group])
        remaining = remaining[~in_group]
    return groups
