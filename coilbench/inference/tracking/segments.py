"""Dividing a video into segments between key frames, with the camera's motion and the cuts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Picture

_FLOW_SIDE = 640  # pixels; larger frames are reduced for the optical flow
_CAMERA_ZOOM = 0.5  # and again by this factor for the camera's motion
_CORNERS, _MIN_CORNERS = 120, 8  # that are followed; with fewer, a frame counts as blank
_MAX_ROUND_TRIP = 1.0  # pixels between a corner and where it returns to, followed there and back
_MIN_FOLLOWED = 0.2  # of the corners; if fewer return, the frame starts a new shot
_MAX_BLANK_CHANGE = 25  # mean grey levels; a blank frame that changes more starts a new shot


@dataclass(frozen=True)
class Segment:
    """The frames from one key frame to the next, both included.

    A shot begins with a segment of one frame. Each later one starts with the last frame of the one
    before it.

    greys : each frame as uint8 (h, w), reduced by `zoom` from the original
    camera : (frames - 1, 2, 3), the similarity transform of the background from each to the next
    key_frame : the last frame, as the detector takes it
    """

    greys: list[Array]
    camera: Array
    zoom: float
    key_frame: Picture

    @property
    def starts_shot(self) -> bool:
        return len(self.greys) == 1


def segments_of(pictures: Iterable[Picture], interval: int) -> Iterator[Segment]:
    """Yield segments of up to `interval` steps. A shot's first and last frames are key frames."""
    greys: list[Array] = []
    camera: list[Array] = []
    last, zoom = None, 1.0
    for picture in pictures:
        reduced = Picture(picture.grey, zoom=picture.zoom).shrunk(_FLOW_SIDE)
        motion = camera_motion(greys[-1], reduced.pixels) if greys else None
        if motion is None:
            if last and camera:
                yield Segment(greys, np.array(camera), zoom, last)
            greys, camera = [], []
        else:
            camera.append(motion)
        greys.append(reduced.pixels)
        last, zoom = picture, reduced.zoom
        if motion is None or len(camera) == interval:
            yield Segment(greys, np.reshape(camera, (-1, 2, 3)), zoom, picture)
            greys, camera = greys[-1:], []
    if last and camera:
        yield Segment(greys, np.array(camera), zoom, last)


def camera_motion(before: Array, after: Array) -> Array | None:
    """The background's similarity transform (2, 3) between two grey frames, or None at a cut."""
    if before.shape != after.shape:
        return None
    size = np.maximum(np.multiply(before.shape[::-1], _CAMERA_ZOOM), 1).astype(int)
    first, second = (
        cv2.resize(e, tuple(size), interpolation=cv2.INTER_AREA) for e in (before, after)
    )
    corners = cv2.goodFeaturesToTrack(first, _CORNERS, 0.01, max(size) / 32)
    if corners is None or len(corners) < _MIN_CORNERS:
        return np.eye(2, 3) if cv2.absdiff(first, second).mean() < _MAX_BLANK_CHANGE else None
    moved, is_followed = follow_points(first, second, corners.reshape(-1, 2), _MAX_ROUND_TRIP)
    if is_followed.sum() < max(_MIN_FOLLOWED * len(corners), 2):
        return None
    pairs = corners.reshape(-1, 2)[is_followed] / _CAMERA_ZOOM, moved[is_followed] / _CAMERA_ZOOM
    transform, _ = cv2.estimateAffinePartial2D(*pairs, ransacReprojThreshold=1.5)
    return np.eye(2, 3) if transform is None else transform


def follow_points(
    before: Array, after: Array, points: Array, max_round_trip: float
) -> tuple[Array, Array]:
    """Follow float32 points (n, 2) to the next frame, by pyramidal Lucas-Kanade optical flow.

    Returns their new positions, and bool (n,): which lead back to within `max_round_trip` pixels.
    """
    if not len(points):
        return points, np.zeros(0, bool)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, None, winSize=(13, 13))
    back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, None, winSize=(13, 13))
    is_near = np.linalg.norm(back - points, axis=1) < max_round_trip
    return moved, is_near & (found & returned).ravel().astype(bool)
