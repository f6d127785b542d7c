"""The object densities: Gaussians around reference images, with one pooled variance.

A span is the side of an object's square region, in the scene's pixels.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.picture import Array, Box, Picture, Pose, rotation_matrix
from coilbench.vision.segmentation.masks import hull_points, mask_pose
from coilbench.vision.warping import warp_window

MARGIN = 1.125
"""A segmented object's region is this much longer than its box, to take in its blurred rim."""

_WHOLLY = 0.98
_CLEAR_WEIGHT = 0.1  # of a cell that showed a view's background, which a scene need not share


@dataclass(frozen=True)
class References:
    """n references of r × r cells.

    means : (n, r, r), the object's grey × its coverage of the cell
    clear : (n, r, r), the share of the cell in which a segmented view showed its background
    regions : (n, r, r), the share of the cell that lies in the region I₁
    boxes : (n, 4), the object's box as x, y, width, height, in spans from the centre
    spans : (n,), the span in the training images
    codes, log_priors, views : (n,), the class, the log of the mixture weight, and the training
        image that is most like it
    """

    means: Array
    clear: Array
    regions: Array
    boxes: Array
    spans: Array
    codes: Array
    log_priors: Array
    views: Array

    def on(self, shade: float) -> Array:
        """(n, r, r): the means μ, in front of a background of this grey."""
        return self.means + f32(shade) * self.clear

    def box(self, index: int, pose: Array) -> Pose:
        """The object's box, for the square's pose (x, y, span, angle)."""
        x, y, span, angle = pose.tolist()
        offset_x, offset_y, width, height = (self.boxes[index] * span).tolist()
        across, down = (rotation_matrix(angle) @ (offset_x, offset_y)).tolist()
        return Pose(x + across, y + down, width, height, angle % 360)

    def upright_box(self, index: int, pose: Array) -> Box:
        """Around the object's outline where that is known, and else around its box."""
        mask = cv2.resize(self.clear[index], None, fx=4, fy=4) < 0.5
        if mask.all() or not mask.any():
            return self.box(index, pose).box()
        outline = (hull_points(mask) / len(mask) - 0.5) * pose[2]
        return Box.around(outline @ rotation_matrix(pose[3]).T + pose[:2])


class Unlikeness:
    """One less the correlation with each reference over its object, which lighting leaves alone."""

    def __init__(self, references: References, shade: float) -> None:
        count = len(references.means)
        weights = (references.regions * (1 - (1 - _CLEAR_WEIGHT) * references.clear)).reshape(
            count, -1
        )
        self.weights = weights / weights.sum(axis=1, keepdims=True)
        self.greys = references.on(shade).reshape(count, -1)
        centred = self.greys - (self.weights * self.greys).sum(axis=1, keepdims=True)
        spread = np.sqrt((self.weights * centred**2).sum(axis=1, keepdims=True) + 1)
        self.patterns = self.weights * centred / spread

    def to(self, cells: Array) -> Array:
        """(n, 1, q) for the greys (q, r²) of regions."""
        variances = self.weights @ (cells**2).T - (self.weights @ cells.T) ** 2
        return (1 - self.patterns @ cells.T / np.sqrt(np.maximum(variances, 0) + 1))[:, None]


@dataclass(frozen=True)
class Cut:
    """The region of one training image, in r × r cells.

    mean, clear : as in `References`
    detail : the variance of the pixels about their cell's mean, which no reference can explain
    span : in the training image
    """

    mean: Array
    clear: Array
    detail: float
    span: float

    @classmethod
    def of_view(cls, picture: Picture, mask: Array, angle: float, side: int) -> "Cut":
        """The square around a segmented object."""
        box = mask_pose(mask, angle)
        grey = picture.grey * mask.astype(f32)
        fine = 4 * side
        axes = rotation_matrix(angle) * box.size * MARGIN / fine
        layers = warp_window(
            np.dstack([grey, mask.astype(f32)]), (box.x, box.y), axes, fine, fill=0
        )
        cells = cv2.resize(layers, (side, side), interpolation=cv2.INTER_AREA)
        detail = float(np.mean(layers[..., 0] ** 2) - np.mean(cells[..., 0] ** 2))
        return cls(cells[..., 0], 1 - cells[..., 1], detail, box.size * MARGIN)


def object_boxes(coverage: Array) -> Array:
    """(n, 4): the boxes of `References`, from the share (n, r, r) of each cell that is object."""
    side = coverage.shape[1]
    boxes = np.tile([0.0, 0.0, 1.0, 1.0], (len(coverage), 1))
    for box, cells in zip(boxes, coverage, strict=True):
        mask = cv2.resize(cells, None, fx=4, fy=4) > 0.3
        if mask.any():
            found = mask_pose(mask).scaled(1 / (4 * side))
            box[:] = found.x - 0.5, found.y - 0.5, found.width, found.height
    return boxes


def rectangles(boxes: Array, side: int) -> Array:
    """(n, r, r): the share of each cell that lies in the box, widened by a cell on each side."""
    edges = np.arange(side) - side / 2
    centres, reach = boxes[:, :2, None] * side, boxes[:, 2:, None] * side / 2 + 1
    overlaps = np.clip(
        np.minimum(edges + 1, centres + reach) - np.maximum(edges, centres - reach), 0, 1
    )
    return (overlaps[:, 1, :, None] * overlaps[:, 0, None, :]).astype(f32)


def inscribed_rectangles(coverage: Array) -> Array:
    """(n, r, r): in each coverage, the largest rectangle of cells that is all but wholly object."""
    side = coverage.shape[1]
    low, high = np.triu_indices(side + 1, 1)
    areas = np.outer(high - low, high - low)
    regions = np.zeros(coverage.shape, f32)
    for region, cells in zip(regions, coverage, strict=True):
        table = cv2.integral(cells)
        strips = table[high] - table[low]
        covered = strips[:, high] - strips[:, low]
        rows, columns = np.unravel_index(
            (areas * (covered >= _WHOLLY * areas)).argmax(), areas.shape
        )
        region[low[rows] : high[rows], low[columns] : high[columns]] = 1
    return regions
