"""Test videos: a camera pans and zooms over a still scene, while cut-outs pass in front of it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from coilbench.io.video import VideoWriter
from coilbench.picture import Array, Detection
from coilbench.vision.boxes import box_iou

_RATE = 25  # frames a second
_PERIOD = 200  # frames, of the camera's movement
_ZOOMS = 1.15, 1.5


class Mover(NamedTuple):
    """A cut-out, uint8 (h, w, 4), whose centre starts at `start` and moves `step` in each frame.

    Both are (x, y) in the pixels of the scene.
    """

    image: Array
    start: tuple[float, float]
    step: tuple[float, float]


def clip_frames(scene: Array, movers: Sequence[Mover], count: int) -> Iterator[Array]:
    """Yield RGB frames as large as the scene. Later movers pass in front of earlier ones."""
    size, rng = np.array(scene.shape[1::-1]), np.random.default_rng(0)
    for number in range(count):
        frame = scene.astype(np.float32)
        for image, start, step in movers:
            corner = np.add(start, np.multiply(step, number)) - np.divide(image.shape[1::-1], 2)
            layer = cv2.warpAffine(image, np.column_stack([np.eye(2), corner]), tuple(size))
            frame += (layer[..., :3] - frame) * (layer[..., 3:] / np.float32(255))
        phase = 2 * np.pi * number / _PERIOD
        zoom = np.interp(np.cos(phase), (-1, 1), _ZOOMS[::-1])
        slack = size * (zoom - 1)
        shift = -slack * (1 + np.sin([1.5 * phase, phase])) / 2
        frame = cv2.warpAffine(frame, np.column_stack([zoom * np.eye(2), shift]), tuple(size))
        yield (frame + 1.5 * rng.standard_normal(frame.shape, np.float32)).clip(0, 255).astype("u1")


def write_clip(path: Path, frames: Iterable[Array]) -> None:
    """Write RGB frames of one size as an MP4."""
    with path.open("wb") as file:
        writer = None
        for number, frame in enumerate(frames):
            writer = writer or VideoWriter(file, frame.shape, Fraction(_RATE))
            writer.write(frame, number / _RATE)
        if writer:
            writer.close()


def idf1(true: Sequence[Sequence[Detection]], found: Sequence[Sequence[Detection]]) -> float:
    """The F1 of the boxes, frame by frame, after each true track is assigned one found track.

    A box counts if it has the class of its true track's box, and an IoU of at least 0.5 with it.
    """
    shared = Counter[tuple[int, int]]()
    for first, second in zip(true, found, strict=True):
        boxes = (np.reshape([each.box for each in side], (-1, 4)) for side in (first, second))
        for a, b in np.argwhere(box_iou(*boxes) >= 0.5):
            if first[a].label == second[b].label:
                shared[first[a].track or 0, second[b].track or 0] += 1
    table = np.zeros(np.max([(0, 0), *shared], axis=0) + 1)
    for pair, count in shared.items():
        table[pair] = count
    matched = table[linear_sum_assignment(table, maximize=True)].sum()
    return float(2 * matched / sum(map(len, [*true, *found])))
