"""Carrying boxes through a segment, by the optical flow of corners on their objects.

A box moves by the median motion of its corners. They are chosen once, in the key frame, and each is
dropped when it stops moving with the others. So an occluder that sweeps over an object takes its
corners away, and does not take its box along.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from coilbench.inference.masks import place
from coilbench.inference.tracking.segments import follow_points
from coilbench.picture import Array, Box, Silhouette
from coilbench.vision.boxes import box_centres, box_sizes

_CORNERS, _MIN_CORNERS = 24, 3  # on an object; with fewer left, it is lost
_MIN_KEPT = 0.2  # it is also lost with a smaller share of its first corners
_MIN_DEPTH = 6  # pixels inside the silhouette, as a corner on its edge also follows the background
_MAX_ROUND_TRIP = 1.5  # pixels
_MAX_DEVIATION = 2.0  # pixels in one step, from the median motion of an object's corners
_MAX_OWN_SCALE = 1.02  # in one step, beyond the camera's zoom
_MIN_SPREAD = 8  # pixels; corners that are closer together do not measure a scale
_VELOCITY_MEMORY = 0.7  # the weight of the earlier steps in the running mean of a velocity


class Start(NamedTuple):
    """An object in a key frame. All lengths are in the pixels of `Segment.greys`.

    velocity : (2,), in one step and relative to the background, or None if it is not known yet
    is_visible : if not, no corners are chosen, as they would lie on an occluder
    """

    box: Array
    silhouette: Silhouette | None
    velocity: Array | None = None
    is_visible: bool = True


class Trajectory(NamedTuple):
    """Where an object goes.

    boxes : (frames, 4)
    is_followed : bool (frames,). Once it is lost, it keeps its last `velocity` on the background.
    """

    boxes: Array
    is_followed: Array
    velocity: Array | None


def carry(starts: Sequence[Start], greys: Sequence[Array], camera: Array) -> list[Trajectory]:
    """Carry objects from the first of some frames through the others.

    greys, camera : as in `Segment`
    """
    movers = [_Mover.at(start, greys[0]) for start in starts]
    for before, after, motion in zip(greys, greys[1:], camera, strict=False):
        points = np.vstack([np.zeros((0, 2), np.float32), *(each.points for each in movers)])
        ends = np.cumsum([len(each.points) for each in movers])[:-1]
        results = (np.split(e, ends) for e in follow_points(before, after, points, _MAX_ROUND_TRIP))
        for mover, moved, is_found in zip(movers, *results, strict=False):
            mover.step(moved, is_found, motion)
    return [Trajectory(np.array(m.boxes), np.array(m.is_followed), m.velocity) for m in movers]


def carry_backwards(
    starts: Sequence[Start], greys: Sequence[Array], camera: Array
) -> list[Trajectory]:
    """Carry objects from the last frame back to the first. The results are in forward order."""
    inverses = np.array([cv2.invertAffineTransform(each) for each in camera[::-1]])
    return [
        Trajectory(boxes[::-1], is_followed[::-1], None if velocity is None else -velocity)
        for boxes, is_followed, velocity in carry(starts, greys[::-1], inverses)
    ]


@dataclass
class _Mover:
    """An object while it is carried: its remaining corners, and its trajectory so far."""

    points: Array
    min_points: float
    velocity: Array | None
    boxes: list[Array]
    is_followed: list[bool]

    @classmethod
    def at(cls, start: Start, grey: Array) -> "_Mover":
        points = _corners(start, grey) if start.is_visible else np.zeros((0, 2), np.float32)
        least = max(_MIN_CORNERS, _MIN_KEPT * len(points))
        return cls(points, least, start.velocity, [start.box], [start.is_visible])

    def step(self, moved: Array, is_found: Array, camera: Array) -> None:
        """Go on to the next frame, given where the corners went and the camera's motion."""
        before, after, box = self.points[is_found], moved[is_found], self.boxes[-1]
        own_steps = after - (before @ camera[:, :2].T + camera[:, 2])
        step = np.median(own_steps, axis=0) if len(before) else np.zeros(2)
        agrees = np.linalg.norm(own_steps - step, axis=1) < _MAX_DEVIATION
        is_followed, scale = bool(agrees.sum() >= self.min_points), np.hypot(*camera[0, :2])
        if is_followed:
            self.points = after[agrees]
            scale = _scale(before[agrees], after[agrees], scale)
            earlier = step if self.velocity is None else self.velocity
            self.velocity = _VELOCITY_MEMORY * earlier + (1 - _VELOCITY_MEMORY) * step
        else:
            self.points, step = after[:0], np.zeros(2) if self.velocity is None else self.velocity
        centre = camera[:, :2] @ box_centres(box) + camera[:, 2] + step
        half = scale * box_sizes(box) / 2
        self.boxes.append(np.concatenate([centre - half, centre + half]))
        self.is_followed.append(is_followed)


def _corners(start: Start, grey: Array) -> Array:
    """float32 (n, 2): corners on the object. Without a silhouette, they are anywhere in its box."""
    rows, columns = Box(*start.box).slices(grey.shape)
    crop, window = grey[rows, columns], Box.from_slices(rows, columns)
    mask = None
    if silhouette := start.silhouette:
        alpha = place(silhouette.alpha, silhouette.transform, window, crop.shape[::-1])
        depth = cv2.distanceTransform(np.pad(alpha > 127, 1).view("u1"), cv2.DIST_L2, 3)[1:-1, 1:-1]
        mask = (depth >= min(_MIN_DEPTH, 0.6 * depth.max())).view(np.uint8)
    spacing = max(crop.size**0.5 / 10, 2)
    corners = cv2.goodFeaturesToTrack(crop, _CORNERS, 0.01, spacing, mask=mask)
    return np.reshape([] if corners is None else corners + window[:2], (-1, 2)).astype(np.float32)


def _scale(before: Array, after: Array, of_camera: float) -> float:
    """How much a set of points has grown, within `_MAX_OWN_SCALE` of the camera's zoom."""
    first, second = (np.linalg.norm(e - e.mean(axis=0), axis=1).mean() for e in (before, after))
    if first < _MIN_SPREAD:
        return of_camera
    return float(np.clip(second / first, of_camera / _MAX_OWN_SCALE, of_camera * _MAX_OWN_SCALE))
