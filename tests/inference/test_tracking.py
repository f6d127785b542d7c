"""Tracking, with a detector that is told where each object is."""

import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest
from composed_clips import idf1

from coilbench.inference.decision import Decision
from coilbench.inference.tracking.tracker import track_pictures
from coilbench.picture import Box, Detection, Picture
from coilbench.vision.rle import encode_rle

WIDTH, HEIGHT, SIDE = 320, 240, 40


def texture(seed, height, width):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 5, width // 5), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def clip(objects, count, pan=0, seed=0):
    """Returns pictures, and the true detections of each.

    objects : (label, x, y, step in x), on a background over which the camera moves `pan` a frame.
        Later ones pass in front, and one with the label "" is only an occluder.
    """
    background, pictures, truth = texture(seed, HEIGHT, 1000), [], []
    for number in range(count):
        world, owners, boxes = background.copy(), np.zeros(background.shape, int), {}
        view = slice(None), slice(200 + pan * number, 200 + pan * number + WIDTH)
        for track, (label, x, y, step) in enumerate(objects, 1):
            left = 200 + x + step * number
            place = np.s_[y : y + SIDE, left : left + SIDE]
            world[place], owners[place] = texture(100 + track, SIDE, SIDE), track
            left -= view[1].start
            boxes[track] = label, Box(left, y, left + SIDE, y + SIDE).clipped((WIDTH, HEIGHT))
        pictures.append(Picture(world[view].copy()))
        truth.append(
            [
                Detection(
                    label, 0, box.pose(), None, 0.9, box, track=n, segmentation=encode_rle(mask)
                )
                for n, (label, box) in boxes.items()
                if label and (mask := owners[view] == n).sum() > 0.3 * SIDE**2
            ]
        )
    return pictures, truth


def tracked(pictures, truth, interval, calls=None):
    by_picture = dict(zip(map(id, pictures), truth, strict=True))

    def detect(picture, decision):
        (calls if calls is not None else []).append(picture)
        return decision.answers(by_picture[id(picture)])

    return list(track_pictures(pictures, detect, Decision(0.5), interval, workers=2))


def track_ids(frames):
    return {each.track for frame in frames for each in frame}


@pytest.mark.parametrize("interval", [1, 7, 25])
@pytest.mark.parametrize(
    ("objects", "pan"),
    [
        ([("a", 200, 50, 0), ("a", 250, 50, 0), ("b", 400, 150, 0), ("b", 30, 150, 0)], 3),
        ([("a", 20, 100, 4), ("a", 260, 110, -4)], 0),
        ([("a", 150, 100, 0), ("", 30, 100, 5)], 1),
    ],
    ids=["entering and leaving", "crossing", "occluded"],
)
def test_each_object_keeps_one_track_and_has_a_box_in_every_frame(objects, pan, interval):
    pictures, truth = clip(objects, 60, pan)
    calls = []
    frames = tracked(pictures, truth, interval, calls)
    assert len(track_ids(frames)) == len(track_ids(truth))
    assert idf1(truth, frames) > 0.92
    assert len(calls) == 1 + np.ceil(59 / interval)


def test_a_key_frame_has_the_detectors_box_and_a_mask_moves_with_its_object():
    pictures, truth = clip([("a", 100, 100, 3)], 11, pan=-1)
    frames = tracked(pictures, truth, 10)
    assert [frames[n][0].box for n in (0, 10)] == [truth[n][0].box for n in (0, 10)]
    found, true = frames[4][0].mask, truth[4][0].mask
    assert (found & true).sum() > 0.9 * (found | true).sum()


def test_a_cut_starts_afresh():
    first, second = (clip([("a", 100, 100, 0)], 8, seed=seed) for seed in (0, 1))
    frames = tracked(first[0] + second[0], first[1] + second[1], 25)
    assert [[each.track for each in frame] for frame in frames] == [[1]] * 8 + [[2]] * 8


def test_a_weak_candidate_continues_a_track_but_starts_none():
    pictures, truth = clip([("a", 50, 100, 0), ("a", 200, 100, 0)], 9)
    for number, frame in enumerate(truth):
        for index, each in enumerate(frame):
            frame[index] = replace(each, confidence=0.9 if number == index == 0 else 0.4)
    assert [len(frame) for frame in tracked(pictures, truth, 4)] == [1] * 9


@pytest.mark.parametrize("shapes", [[], [(1, 1)] * 3, [(50, 60)] * 3 + [(9, 300)] * 2])
def test_blank_tiny_or_resized_frames_each_get_their_rows(shapes):
    pictures = [Picture(np.zeros(shape, np.uint8)) for shape in shapes]
    box = Box(0, 0, 1, 1)
    frames = tracked(pictures, [[Detection("a", 0, box.pose(), box=box)]] * len(shapes), 2)
    assert list(map(len, frames)) == [1] * len(shapes)


def test_only_a_few_segments_are_in_memory():
    background, alive, most = texture(0, 60, 80), weakref.WeakSet(), 0

    def pictures():
        for _ in range(200):
            alive.add(picture := Picture(background.copy()))
            yield picture

    for _ in track_pictures(pictures(), lambda *_: [], Decision(), 5, workers=2):
        most = max(most, len(alive))
    assert 0 < most < 8
