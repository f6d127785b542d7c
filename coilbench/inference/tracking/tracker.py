"""Matching the objects of consecutive key frames, and giving the frames between their boxes."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from coilbench.compute.parallel import lazy_thread_map, one_thread_libraries
from coilbench.inference.decision import Decision
from coilbench.inference.tracking.flow import Start, Trajectory, carry, carry_backwards
from coilbench.inference.tracking.segments import Segment, segments_of
from coilbench.picture import Array, Box, Detection, Picture
from coilbench.vision.boxes import box_areas, box_centres, box_sizes, clip_boxes
from coilbench.vision.rle import decode_rle, encode_rle

_WEAK_SHARE = 0.6  # of its threshold; a candidate with that much continues a track, but starts none
_MAX_UNSEEN_FRAMES = 75  # after its last detection, a track is forgotten
_MIN_IN_VIEW = 0.3  # of a box's area, for it to be reported between key frames

# The distance of two trajectories is that of their boxes' edges, relative to their size.
_MAX_DISTANCE = 0.9
_OTHER_CLASS_DISTANCE, _WEAK_DISTANCE = 0.7, 0.4  # are added to it

# The weights of a box in the mean of both directions
_LOST_WEIGHT, _TRUNCATED_WEIGHT = 0.05, 0.1


def track_pictures(
    pictures: Iterable[Picture],
    detect: Callable[[Picture, Decision], list[Detection]],
    decision: Decision,
    interval: int,
    workers: int,
) -> Iterator[list[Detection]]:
    """Yield the tracked objects of each frame, most confident first.

    detect : returns a picture's answers under a decision; it is called on `workers` threads
    interval : the number of frames from one key frame to the next
    """
    by_class = {k: _WEAK_SHARE * value for k, value in (decision.class_confidence or {}).items()}
    threshold = _WEAK_SHARE * (decision.min_confidence or 0)
    lenient = replace(decision, min_confidence=threshold, class_confidence=by_class)
    tracker = _Tracker(decision)
    with one_thread_libraries():
        for segment, found in lazy_thread_map(
            lambda segment: (segment, detect(segment.key_frame, lenient)),
            segments_of(pictures, interval),
            workers,
        ):
            for objects in tracker.advance(segment, found):
                yield sorted(objects, key=lambda each: -each.confidence)[: decision.max_objects]


@dataclass
class _Track:
    """One object.

    latest : its latest detection, with its `track` and the class that has most of its `votes`
    start : where it is in the latest key frame
    votes : the sum of its confidences for each (label, class id)
    unseen : the frames since its latest detection
    """

    latest: Detection
    start: Start
    votes: Counter[tuple[str, int | None]]
    unseen: int = 0


class _Tracker:
    """Keeps the tracks of a video. Their numbers are not reused, even after a cut."""

    def __init__(self, decision: Decision) -> None:
        self._decision, self._numbers = decision, itertools.count(1)
        self._tracks: list[_Track] = []

    def advance(self, segment: Segment, found: list[Detection]) -> Iterator[list[Detection]]:
        """Take the candidates of a segment's last frame. Yield the objects of its new frames."""
        tracks = [] if segment.starts_shot else self._tracks
        answers = self._decision.answers(found)
        is_weak = np.array([each not in answers for each in found], bool)
        starts = [_start(each, segment.zoom) for each in found]
        forward = carry([each.start for each in tracks], segment.greys, segment.camera)
        backward = carry_backwards(starts, segment.greys, segment.camera)
        distances = _distances(forward, backward, segment) + _WEAK_DISTANCE * is_weak
        for row, track in enumerate(tracks):
            other_class = np.array([each.label != track.latest.label for each in found])
            distances[row] += _OTHER_CLASS_DISTANCE * other_class
        pairs = zip(*linear_sum_assignment(distances.clip(max=_MAX_DISTANCE)), strict=True)
        rows = {column: row for row, column in pairs if distances[row, column] < _MAX_DISTANCE}

        self._tracks, sightings = [], []
        for column, (detection, back) in enumerate(zip(found, backward, strict=True)):
            start = starts[column]._replace(velocity=back.velocity)
            if column in rows:
                track, ahead = tracks[rows[column]], forward[rows[column]]
                sightings.append(_between(ahead, back, segment, was_seen=not track.unseen))
            elif not is_weak[column]:
                track = _Track(replace(detection, track=next(self._numbers)), start, Counter())
                sightings.append((back.boxes, _shown(back, segment, backwards=True)))
            else:
                continue
            self._tracks.append(_detected(track, detection, start))
        for row in sorted(set(range(len(tracks))) - set(rows.values())):
            track, ahead = tracks[row], forward[row]
            sightings.append((ahead.boxes, _shown(ahead, segment, backwards=False)))
            start = Start(ahead.boxes[-1], None, ahead.velocity, is_visible=False)
            unseen = track.unseen + len(segment.camera)
            self._tracks.append(replace(track, start=start, unseen=unseen))

        latest = [each.latest for each in self._tracks]
        self._tracks = [each for each in self._tracks if each.unseen <= _MAX_UNSEEN_FRAMES]
        for frame in range(not segment.starts_shot, len(segment.greys)):
            yield [
                _moved(each, Box(*boxes[frame] / segment.zoom), segment.key_frame.extent)
                for each, (boxes, is_shown) in zip(latest, sightings, strict=True)
                if is_shown[frame]
            ]


def _start(detection: Detection, zoom: float) -> Start:
    silhouette = detection.silhouette and detection.silhouette.scaled(zoom)
    return Start(np.array(detection.box) * zoom, silhouette)


def _detected(track: _Track, detection: Detection, start: Start) -> _Track:
    """The track after a further detection."""
    track.votes[detection.label, detection.class_id] += detection.confidence  # type: ignore[assignment]
    (((label, class_id), _),) = track.votes.most_common(1)
    latest = replace(detection, label=label, class_id=class_id, track=track.latest.track)
    return _Track(latest, start, track.votes)


def _distances(
    forward: Sequence[Trajectory], backward: Sequence[Trajectory], segment: Segment
) -> Array:
    """(forward, backward): how far apart each pair of trajectories runs, in the sizes of its boxes.

    A frame counts most if the object is followed in both directions, and fully in view.
    """
    shape, distances = segment.greys[0].shape, np.zeros((len(forward), len(backward)))
    second = np.reshape([clip_boxes(e.boxes, shape) for e in backward], (-1, len(segment.greys), 4))
    second_weights = np.reshape([_weights(each) for each in backward], second.shape[:2])
    for row, each in enumerate(forward):
        first = clip_boxes(each.boxes, shape)
        sizes = np.tile(box_sizes(first) + box_sizes(second), 2) / 2 + 1
        gaps = (np.abs(first - second) / sizes).mean(axis=2)
        weights = _weights(each) * second_weights * (_in_view(each.boxes, shape) + 1e-3)
        distances[row] = np.average(gaps.clip(max=2 * _MAX_DISTANCE), axis=1, weights=weights)
    return distances


def _weights(trajectory: Trajectory) -> Array:
    return np.where(trajectory.is_followed, 1, _LOST_WEIGHT)


def _in_view(boxes: Array, shape: tuple[int, ...]) -> Array:
    return box_areas(clip_boxes(boxes, shape)) / (box_areas(boxes) + 1e-9)


def _between(
    forward: Trajectory, backward: Trajectory, segment: Segment, was_seen: bool
) -> tuple[Array, Array]:
    """The boxes (frames, 4) of an object that both key frames have, and which of them to report.

    was_seen : whether it was detected in the first key frame. If not, it has just reappeared.
    """
    if not was_seen:
        return backward.boxes, _shown(backward, segment, backwards=True)
    shape, progress = segment.greys[0].shape, np.linspace(0, 1, len(segment.greys))

    def weights(trajectory: Trajectory, box: Array) -> Array:
        is_truncated = (box[:2] < 1).any() or (box[2:] > np.subtract(shape[::-1], 1)).any()
        return _weights(trajectory) * (_TRUNCATED_WEIGHT if is_truncated else 1)

    first = (1 - progress) * weights(forward, forward.boxes[0])
    second = progress * weights(backward, backward.boxes[-1])
    share = (second / (first + second))[:, None]
    boxes = (1 - share) * forward.boxes + share * backward.boxes
    return boxes, (_in_view(boxes, shape) >= _MIN_IN_VIEW) | (progress == 1)


def _shown(trajectory: Trajectory, segment: Segment, backwards: bool) -> Array:
    """bool (frames,): when to report an object that only one of the key frames has.

    It is shown for as long as it is followed and in view. If that lasts up to the other key frame,
    nothing tells when the detector would have lost it, so it is shown for half of the way. So is
    an object that the flow loses earlier, unless it is not visible to begin with.
    """
    order = slice(None, None, -1 if backwards else 1)
    in_view = (_in_view(trajectory.boxes, segment.greys[0].shape) >= _MIN_IN_VIEW)[order]
    is_followed = trajectory.is_followed[order]
    first_half = (np.arange(len(in_view)) < len(in_view) / 2) & is_followed[0]
    is_shown = first_half if (is_followed & in_view).all() else (is_followed | first_half) & in_view
    is_shown[0] |= backwards
    return is_shown[order]


def _moved(detection: Detection, box: Box, extent: tuple[int, int]) -> Detection:
    """A detection in another box, with its pose and its mask moved and scaled along."""
    assert detection.box and detection.pose
    old, new = np.array([detection.box, box])
    scales = (box_sizes(new) + 1e-9) / (box_sizes(old) + 1e-9)
    shift = box_centres(new) - scales * box_centres(old)
    x, y = (scales * (detection.pose.x, detection.pose.y) + shift).tolist()
    pose = replace(detection.pose.scaled(float(scales.prod() ** 0.5)), x=x, y=y)
    rle = detection.segmentation
    if rle:
        transform = np.column_stack([np.diag(scales), shift + (scales - 1) / 2])
        rle = encode_rle(cv2.warpAffine(decode_rle(rle) * np.uint8(255), transform, extent) > 127)
    clipped = box.clipped(extent).rounded(1)
    return replace(detection, box=clipped, pose=pose, segmentation=rle, silhouette=None)
