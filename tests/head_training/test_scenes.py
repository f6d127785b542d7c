"""The training scenes: their ground truth, and the targets that are made of it."""

from dataclasses import replace

import numpy as np
import pytest
from head_training import proposal_samples, scenes, verification_samples
from head_training.objects import FAMILY_SIZE
from head_training.scenes import NO_OBJECT, _Canvas

from coilbench.models.dino.tokens import token_centres

LAYOUTS = "_scatter", "_occlusions", "_shelves", "_grid", "_close_up"


def block(height, width, colour=(200, 200, 200)):
    return np.full((height, width, 4), (*colour, 255), np.uint8)


def blank_canvas(seed=0):
    return _Canvas(np.zeros((140, 196, 3)), np.random.default_rng(seed))


@pytest.fixture
def four_blocks():
    """Objects of the families 0, 1 and 2 side by side, and one that is nearly off the image."""
    canvas = blank_canvas()
    for x, family in ((28, 0), (98, 1), (168, 2)):
        canvas.paste(block(56, 28), np.array([x, 42]), family * FAMILY_SIZE)
    canvas.paste(block(100, 28), np.array([28, 176]), 0)
    return canvas.finish()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_scenes_ground_truth_fits_its_pixels(composer, monkeypatch, layout):
    """Each object is dyed a colour of its own, and neither light nor camera changes it."""
    dyes = 255 * np.array([*np.ndindex(2, 2, 2), (0.5, 0, 0.5), (0, 0.5, 0.5)])[1:]
    render = composer._render

    def dyed(object_id, *others):
        view = render(object_id, *others).copy()
        view[..., :3], view[..., 3] = dyes[object_id], 255 * (view[..., 3] > 127)
        return view

    def unlit(rgba, rng):
        alpha = rgba[..., 3:] / np.float32(255)
        return np.dstack([rgba[..., :3] * alpha, alpha])

    monkeypatch.setattr(scenes, "relight", unlit)
    monkeypatch.setattr(scenes, "simulate_camera", lambda pixels, rng: pixels)
    painter = replace(composer)
    painter._render = dyed
    for seed in range(2):
        canvas = blank_canvas(seed)
        canvas._shadow_depth = 0
        getattr(painter, layout)(canvas)
        scene = canvas.finish()
        shown = scene.instance_map != NO_OBJECT
        errors = scene.pixels[shown] - dyes[scene.object_ids[scene.instance_map[shown]]]
        assert (np.abs(errors).max(axis=1) < 40).mean() > 0.8  # the rest are blended edges
        assert ((scene.visibility >= 0) & (scene.visibility <= 1)).all()
        for number, box in enumerate(scene.boxes):
            points = np.argwhere(scene.instance_map == number)[:, ::-1] + 0.5
            assert ((points > box[:2]) & (points < box[2:])).all()
            if scene.visibility[number] == 1:
                np.testing.assert_allclose([*points.min(axis=0), *points.max(axis=0)], box, atol=1)


def test_a_box_keeps_what_is_occluded_or_off_the_image():
    canvas = blank_canvas()
    canvas.paste(block(20, 80), np.array([60, 30]), 4)
    canvas.paste(block(40, 20), np.array([90, 30]), NO_OBJECT)
    canvas.paste(block(40, 40), np.array([196, 100]), 7)
    canvas.paste(block(10, 10), np.array([-50, 300]), 1)
    scene = canvas.finish()
    assert scene.object_ids.tolist() == [4, 7, 1]
    np.testing.assert_allclose(scene.boxes[:2], [(20, 20, 100, 40), (176, 80, 216, 120)], atol=0.5)
    np.testing.assert_allclose(scene.visibility, [0.75, 0.5, 0])
    np.testing.assert_allclose(scene.axes[:2], [(0.75, 0), (0, 0)], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_scenes_and_references_follow_from_their_seed(composer, seed):
    def images(number):
        rng = np.random.default_rng(number)
        return [*composer.scene(84, 112, rng), *composer.references(FAMILY_SIZE * seed, rng)]

    first, other, again = images(seed), images(seed + 10), images(seed)
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first[0], other[0])


def test_proposal_targets_are_known_objects_and_leave_out_look_alikes(four_blocks):
    coverage = proposal_samples.instance_coverage(four_blocks, 10)
    np.testing.assert_allclose(coverage.sum(axis=(1, 2)), [8, 8, 8, 2], atol=1e-4)
    targets = proposal_samples._targets(four_blocks, coverage, np.array([0, FAMILY_SIZE + 1]))
    known, alike, unknown, hidden = coverage > 0.5
    np.testing.assert_array_equal(targets["known"], known)
    np.testing.assert_array_equal(targets["weights"] == 0, alike | hidden)
    np.testing.assert_array_equal(targets["box_weights"] > 0, known | alike | unknown)
    points = np.tile(token_centres(10, 14), 2).reshape(10, 14, 4)
    boxes = 14 * (points + targets["offsets"] * (-1, -1, 1, 1))
    for number, own in enumerate((known, alike, unknown)):
        assert np.abs(boxes[own] - four_blocks.boxes[number]).max() < 1e-3
        assert (targets["axes"][own] == four_blocks.axes[number]).all()


def test_verification_targets_tell_the_object_from_its_look_alike_and_from_others():
    boxes, masks = np.arange(8).reshape(2, 4), np.array([[1, 1, 0], [0, 0, 1]])
    ids, visibility = np.array([0, FAMILY_SIZE]), np.array([1, 0.05])
    crop = verification_samples.TrainingCrop(None, None, ids, visibility, boxes, masks)
    same, alike, hidden, absent = (
        verification_samples._targets(crop, class_id, np.array([2, 0]))
        for class_id in (0, 1, FAMILY_SIZE, 2 * FAMILY_SIZE)
    )
    labels = [(each["same_object"], each["same_kind"]) for each in (same, alike, absent)]
    assert labels == [(1, 1), (0, 1), (0, 0)]
    assert hidden["weight"] == 0 < min(each["weight"] for each in (same, alike, absent))
    assert alike["box"].tolist() == [0, 1, 2, 3] and alike["mask"].tolist() == [0, 1]


def test_each_pair_of_a_batch_points_at_the_tokens_of_its_crop():
    crop_ids = np.array([0, 0, 1, 2, 2, 2, 3])
    shard = {"tokens": 10 * np.arange(4), "crop_id": crop_ids, "pair": 10 * crop_ids}
    batch = verification_samples.VerificationSampler([shard], 3)(np.random.default_rng(0))
    np.testing.assert_array_equal(batch["tokens"][batch["crop_id"]], batch["pair"])
    assert len(batch["pair"]) == np.isin(shard["pair"], batch["tokens"]).sum()
