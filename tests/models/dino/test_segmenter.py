"""Separating a reference's object from its background with the backbone's tokens."""

import cv2
import numpy as np
import pytest

from coilbench.backbones.dinov2 import load_backbone
from coilbench.backbones.weights import SMALL
from coilbench.models.dino.distractors import DistractorGenerator
from coilbench.models.dino.segmenter import LAYERS, TokenSegmenter
from coilbench.vision.boxes import bounding_box


def on_desk(view, scale):
    """Return a photo of a view, which is on black, in the middle of a desk; and its mask."""
    grain = cv2.resize(np.random.default_rng(0).normal(1, 0.1, (60, 6)), (400, 300))
    scene = (grain[..., None] * (165, 135, 100)).clip(0, 255).astype(np.uint8)
    middle = np.array(view.shape[1::-1]) / 2
    transform = cv2.getRotationMatrix2D(middle, 0, scale)
    transform[:, 2] += (200, 150) - middle
    rgba = np.dstack([view, np.uint8(255) * (view.max(axis=2) > 8)])
    placed = cv2.warpAffine(rgba, transform, (400, 300))
    mask = placed[..., 3] > 250
    scene[mask] = placed[mask, :3]
    return scene, mask


@pytest.fixture
def segmenter(hub):
    return TokenSegmenter(load_backbone(SMALL, "model.source", LAYERS, True))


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
    generator = DistractorGenerator([np.zeros((1, 1, 4), np.uint8)], np.random.default_rng(1))
    scan = np.vstack([generator.surface(80, 180, True) for _ in range(3)]).astype(np.uint8)
    assert segmenter.scan_score(scan) > 0 > segmenter.scan_score(scene)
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
