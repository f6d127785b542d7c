"""Separating a reference's object from its background with the backbone's tokens."""

import cv2
import numpy as np
import pytest

from coilbench.backbones.dinov2 import load_backbone
from coilbench.backbones.weights import SMALL
from coilbench.models.dino import outlines
from coilbench.vision.boxes import bounding_box
from coilbench.vision.segmentation.shadows import without_shadow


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


def test_a_boxed_object_is_told_from_the_rest_of_its_box(hub, toys):
    scene, mask = on_desk(toys["blue_tent"][0], 1.8)
    left, top, right, bottom = bounding_box(np.argwhere(mask)[:, ::-1] + 0.5).astype(int)
    inside = np.zeros(mask.shape, bool)
    inside[top : bottom + 1, left : right + 1] = True
    segmenter = outlines.TokenSegmenter(load_backbone(SMALL, "model.source", outlines.LAYERS, True))
    taken = segmenter.segment_box(scene, inside)
    assert mask.sum() < 0.8 * inside.sum()
    assert (taken & mask).sum() > 0.9 * (taken | mask).sum()


@pytest.mark.parametrize("colour", [(200, 30, 30), (70, 60, 45)], ids=["red", "as_dark_wood"])
def test_a_soft_shadow_leaves_the_mask_and_a_dark_handle_stays(colour):
    shadow, body, handle, sure = np.zeros((4, 200, 200), bool)
    shadow[110:160, 40:100] = body[50:140, 70:130] = handle[80:85, 130:175] = True
    sure[80:110, 85:115] = True
    light = 1 - 0.5 * cv2.GaussianBlur(shadow.astype(float), (0, 0), 5)
    pixels = (light[..., None] * (190, 160, 120)).astype(np.uint8)
    pixels[body | handle] = colour
    left = without_shadow(pixels, body | handle | shadow, sure)
    assert left[shadow & ~body].mean() < 0.1
    assert left[body].mean() > 0.95
    assert left[handle].mean() > 0.8
