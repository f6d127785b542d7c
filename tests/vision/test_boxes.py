"""Box geometry and NMS, against slow and obvious versions that count pixels."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coilbench.picture import Pose
from coilbench.vision import boxes as geometry

seeds = st.integers(0, 9999)
thresholds = st.sampled_from([0, 0.1, 0.25, 0.5, 0.7, 1])


def random_boxes(rng, count):
    """Small and on whole pixels, so that empty boxes, equal boxes and exact thresholds occur."""
    return np.sort(rng.integers(0, 7, (count, 2, 2)), axis=1).reshape(count, 4)


def pixels_of(box):
    left, top, right, bottom = box
    return {(x, y) for x in range(left, right) for y in range(top, bottom)}


def slow_iou(first, second):
    a, b = pixels_of(first), pixels_of(second)
    return len(a & b) / max(len(a | b), 1)


def slow_nms(boxes, scores, max_iou):
    """Returns, by the index of each kept box, that index and those that the box suppresses."""
    groups = {}
    for index in sorted(range(len(boxes)), key=lambda i: -scores[i]):
        suppressors = [k for k in groups if slow_iou(boxes[k], boxes[index]) > max_iou[k, index]]
        groups.setdefault(suppressors[0] if suppressors else index, []).append(index)
    return groups


@given(seeds)
def test_iou_and_containment_are_those_of_the_pixels(seed):
    rng = np.random.default_rng(seed)
    first, second = random_boxes(rng, 4), random_boxes(rng, 3)
    iou, containment = geometry.box_iou(first, second), geometry.box_containment(first, second)
    for i, j in np.ndindex(4, 3):
        a, b = pixels_of(first[i]), pixels_of(second[j])
        assert geometry.intersection_area(first, second)[i, j] == len(a & b)
        assert iou[i, j] == pytest.approx(slow_iou(first[i], second[j]))
        assert containment[i, j] == pytest.approx(len(a & b) / max(len(a), 1))


@settings(max_examples=200)
@given(seeds, st.integers(0, 20), thresholds, thresholds)
def test_nms_is_the_obvious_greedy_one(seed, count, same_class, other_class):
    rng = np.random.default_rng(seed)
    boxes, (scores, class_ids) = random_boxes(rng, count), rng.integers(0, 4, (2, count))
    class_aware = np.where(class_ids[:, None] == class_ids, same_class, other_class)
    for max_iou in (same_class, class_aware):
        expected = slow_nms(boxes, scores, np.broadcast_to(max_iou, (count, count)))
        assert geometry.non_max_suppression(boxes, scores, max_iou) == list(expected)
        groups = geometry.nms_groups(boxes, scores, max_iou)
        assert [group.tolist() for group in groups] == list(expected.values())


def test_nms_of_many_boxes_builds_no_table_of_all_pairs():
    places = np.random.default_rng(0).integers(0, 5, 3000)
    boxes, scores = 10.0 * places[:, None] + (0, 0, 8, 8), -np.arange(3000)
    tracemalloc.start()
    try:
        groups = geometry.nms_groups(boxes, scores, 0.5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    expected = [np.flatnonzero(places == place).tolist() for place in range(5)]
    assert [group.tolist() for group in groups] == sorted(expected)
    assert peak < 3000**2 / 4  # bytes


def test_a_suppressed_box_suppresses_no_other():
    chain = np.array([[0, 0, 10, 10], [4, 0, 14, 10], [8, 0, 18, 10]])
    assert geometry.non_max_suppression(chain, np.array([3, 2, 1]), 0.3) == [0, 2]


def test_growing_and_clipping_keep_x_and_y_apart():
    box = geometry.bounding_box(np.array([[2, 9], [6, 3], [4, 4]]))
    grown = geometry.grow_boxes(box, np.array([3, 1]))
    assert grown.tolist() == [-1, 2, 9, 10]
    assert geometry.box_centres(grown).tolist() == [4, 6]
    assert geometry.clip_boxes(grown, (7, 8, 3)).tolist() == [0, 2, 8, 7]


def test_a_rotated_box_turns_anticlockwise_on_the_screen():
    up_right, down_right, beyond_the_end = (16, 4), (16, 16), (20, 0)
    points = np.array([up_right, down_right, beyond_the_end])
    assert geometry.in_rotated_box(points, Pose(10, 10, 20, 4, 45)).tolist() == [True, False, False]
