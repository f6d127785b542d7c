"""Separating a reference's object from its background with the backbone's tokens."""

import cv2
import numpy as np
import pytest
from models.dino.drawing import cut_out, desk, put, sheet

from coilbench.backbones.dinov2 import load_backbone
from coilbench.backbones.weights import SMALL
from coilbench.models.dino.segmenter import LAYERS, TokenSegmenter
from coilbench.models.dino.weights import PROJECTIONS, SHIPPED, read_projections
from coilbench.vision.boxes import bounding_box


def on_desk(view, scale):
    """Return a photo of a view, which is on black, in the middle of a desk; and its mask."""
    scene = desk()
    return scene, put(scene, cut_out(view), 200, 150, scale)


@pytest.fixture
def segmenter(hub):
    *_, scan_direction = read_projections(SHIPPED / PROJECTIONS)
    return TokenSegmenter(load_backbone(SMALL, "model.source", LAYERS, True), scan_direction)


def test_a_boxed_object_is_separated_from_the_rest_of_its_box(segmenter, toys):
    scene, mask = on_desk(toys["blue_tent"][0], 1.8)
    left, top, right, bottom = bounding_box(np.argwhere(mask)[:, ::-1] + 0.5).astype(int)
    box_mask = np.zeros(mask.shape, bool)
    box_mask[top : bottom + 1, left : right + 1] = True
    found = segmenter.segment_box(scene, box_mask)
    assert mask.sum() < 0.8 * box_mask.sum()
    assert (found & mask).sum() > 0.9 * (found | mask).sum()


def test_a_photo_is_told_from_a_scan_and_its_object_is_found(segmenter, toys):
    scene, mask = on_desk(toys["blue_tent"][0], 1.8)
    assert segmenter.scan_score(sheet(1)) > 0 > segmenter.scan_score(scene)
    found = segmenter.segment(scene, is_scan=False)
    assert (found & mask).sum() > 0.9 * (found | mask).sum()


@pytest.mark.parametrize("kind", ["colour", "grey", "on_paper"])
def test_a_small_object_is_separated_from_its_long_shadow(segmenter, toys, kind):
    scene, mask = on_desk(toys["blue_tent"][0], 0.7)
    if kind == "grey":
        scene[mask] = scene[mask].mean(axis=1, keepdims=True) / 2
    elif kind == "on_paper":
        scene[~mask] = 215
    shadow = np.any([np.roll(mask, (step // 2, step), (0, 1)) for step in range(40)], axis=0)
    light = 1 - 0.4 * cv2.GaussianBlur(shadow.astype(float), (0, 0), 3) * ~mask
    found = segmenter.segment((scene * light[..., None]).astype(np.uint8), is_scan=False)
    assert (found & mask).sum() > 0.85 * (found | mask).sum()
