"""The object densities p(X | μₖ): Gaussians around reference images, with one pooled variance."""

from typing import NamedTuple

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Box, Pose, Silhouette, rotation_matrix
from coilbench.vision.segmentation.regions import hull_points

# In the correlation, a cell that showed a training view's background gets only this weight, as the
# scene may have another background.
_BACKGROUND_WEIGHT = 0.1

FIELDS: State = {
    **dict.fromkeys(("means", "clear", "regions"), Stored(np.floating, ("n", "r", "r"))),
    "boxes": Stored(np.floating, ("n", 4)),
    "spans": Stored(np.floating, ("n",)),
    "codes": Stored(np.integer, ("n",), "classes", grouped=True),
    "log_priors": Stored(np.floating, ("n",)),
    "views": Stored(np.integer, ("n",), "examples"),
}
"""The stored names and shapes of the fields of `GaussianReferences`, in the same order."""


class GaussianReferences(NamedTuple):
    """The n references of one class or of all, sorted by class. Each has r × r cells.

    means : (n, r, r), the object's grey values, premultiplied by its opacity
    transparency : (n, r, r), the share of each cell in which a segmented view showed background
    regions : (n, r, r), the share of each cell that belongs to the object's region I₁
    boxes : (n, 4), the object's centre x and y, width and height. The unit is the span, and the
        origin is the reference's centre.
    spans : (n,), the span in the training images
    class_ids : (n,)
    log_priors : (n,), the log of the reference's weight in its class's mixture
    views : (n,), the index of the most similar training picture
    """

    means: Array
    transparency: Array
    regions: Array
    boxes: Array
    spans: Array
    class_ids: Array
    log_priors: Array
    views: Array

    def composited(self, background_grey: float) -> Array:
        """(n, r, r): the Gaussians' means μ, with the objects in front of a plain background."""
        return self.means + f32(background_grey) * self.transparency

    def object_pose(self, index: int, pose: Array) -> Pose:
        """The object's rotated box in the scene, when reference `index` lies at `pose`."""
        x, y, span, angle = pose.tolist()
        offset_x, offset_y, width, height = (self.boxes[index] * span).tolist()
        dx, dy = (rotation_matrix(angle) @ (offset_x, offset_y)).tolist()
        return Pose(x + dx, y + dy, width, height, angle % 360)

    def silhouette(self, index: int, pose: Array) -> Silhouette:
        """The cells of a reference that show its object, when it lies at `pose`."""
        x, y, span, angle = pose.tolist()
        opacity = 1 - self.transparency[index]
        alpha = opacity if opacity.min() < 0.5 else self.regions[index]
        return Silhouette.in_pose((255 * alpha).astype("u1"), Pose(x, y, span, span, angle))

    def object_box(self, index: int, pose: Array) -> Box:
        """The axis-aligned box of the object's outline or, without one, of `object_pose`."""
        mask = cv2.resize(self.transparency[index], None, fx=4, fy=4) < 0.5
        if mask.all() or not mask.any():
            return self.object_pose(index, pose).box()
        outline = (hull_points(mask) / len(mask) - 0.5) * pose[2]
        return Box.around(outline @ rotation_matrix(pose[3]).T + pose[:2])


class CorrelationDistance:
    """1 - the weighted normalised cross-correlation between an image patch and each reference.

    The confidence is computed from it, because a change of brightness or contrast leaves it alone.
    Both variances are increased by 1, so that a flat patch has a correlation of 0.

    patches : (n, r²), the references themselves
    """

    def __init__(self, references: GaussianReferences, background_grey: float) -> None:
        self.patches = references.composited(background_grey).reshape(len(references.means), -1)
        weights = references.regions * (1 - (1 - _BACKGROUND_WEIGHT) * references.transparency)
        weights = weights.reshape(self.patches.shape)
        self.weights = weights / weights.sum(axis=1, keepdims=True)
        centred = self.patches - (self.weights * self.patches).sum(axis=1, keepdims=True)
        std = np.sqrt((self.weights * centred**2).sum(axis=1, keepdims=True) + 1)
        self.templates = self.weights * centred / std

    def __call__(self, patches: Array) -> Array:
        """(n, 1, q): the distances to the patches (q, r²), in the shape that calibration takes."""
        variances = self.weights @ (patches**2).T - (self.weights @ patches.T) ** 2
        return (1 - self.templates @ patches.T / np.sqrt(np.maximum(variances, 0) + 1))[:, None]
