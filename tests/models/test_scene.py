"""The parts that the detectors share, and the behaviour that all of them must have."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from coilbench.checks.errors import UserError
from coilbench.models.baselines.kernel_density import KernelDensity
from coilbench.models.holistic.model import Holistic
from coilbench.models.keypoints.model import Keypoints
from coilbench.models.robust.model import HolisticRobust
from coilbench.models.scene.bank import TemplateBank
from coilbench.models.scene.pyramid import Pyramid
from coilbench.picture import Picture
from coilbench.vision.segmentation.masks import object_mask
from coilbench.vision.warping import rotate_templates


@given(st.integers(0, 999), st.sampled_from([1, 7, 500]))
def test_the_scan_finds_the_best_windows(seed, count):
    rng = np.random.default_rng(seed)
    channels = rng.standard_normal((2, 24, 30), "f4")
    bank = TemplateBank(
        4, rng.standard_normal((32, 5), "f4"), rng.standard_normal((count, 5), "f4")
    )
    bank.basis[rng.random(32) < 0.3] = 0
    allowed, bias = rng.random((21, 27)) < 0.8, rng.standard_normal(count)
    groups = np.arange(count) * min(count, 3) // count
    windows = sliding_window_view(channels, (2, 4, 4)).reshape(21, 27, 32)
    scores = windows @ bank.basis @ bank.coefficients.T + bias

    found = bank.scan(channels, allowed, 6, bias, groups, peaks=False)
    at_found = scores[found.points[:, 1], found.points[:, 0]]
    for group in set(groups):
        expected = np.sort(scores[allowed][:, groups == group].max(axis=1))[::-1][:6]
        np.testing.assert_allclose(found.scores[found.groups == group], expected, atol=1e-3)
    np.testing.assert_array_equal(bank.best(found.codes, 3, bias)[0], np.argsort(-at_found)[:, :3])
    own = np.where(found.groups[:, None] == groups, at_found, -np.inf).argmax(axis=1)
    np.testing.assert_array_equal(bank.best_in_groups(found, 1, groups, bias)[0][:, 0], own)

    best = np.pad(np.where(allowed, scores.max(axis=2), -np.inf), 1, constant_values=-np.inf)
    for x, y in bank.scan(channels, allowed, 6, bias).points:
        assert best[y + 1, x + 1] == best[y : y + 3, x : x + 3].max()


@given(st.floats(0, 360), st.floats(1, 6))
def test_a_level_maps_back_to_the_scene(angle, cell):
    y, x = np.indices((90, 120)) + 0.5
    blob = np.exp(-((x - 70) ** 2 + (y - 40) ** 2) / 128).astype("f4")
    pyramid = Pyramid(blob, angle, fill=[0])
    level = pyramid.level(cell)
    centre = [(axis * level).sum() / level.sum() + 0.5 for axis in np.indices(level.shape)[::-1]]
    np.testing.assert_allclose(pyramid.to_scene(np.array([centre]) * cell), [[70, 40]], atol=0.15)


def test_templates_rotate_counter_clockwise():
    template = np.random.default_rng(0).random((1, 6, 6))
    np.testing.assert_allclose(
        rotate_templates(template, [90], 6)[0, 0], np.rot90(template[0]), atol=1e-5
    )


@pytest.mark.parametrize("background", [0, 40, 200, 255])
def test_an_object_is_cut_from_a_plain_background_with_noise_and_shading(stage, background):
    objects = [("red_tower", 0, 120, 90, 1, 20)]
    true_mask = stage.scene(objects, 0)[0] > 20
    noise = np.random.default_rng(0).normal(0, 2, true_mask.shape) + np.linspace(-12, 12, 260)
    picture = Picture(np.clip(stage.scene(objects, background)[0] + noise, 0, 255).astype(np.uint8))
    mask = object_mask(picture)
    assert (mask & true_mask).sum() / (mask | true_mask).sum() > 0.92


def test_clutter_is_not_taken_for_a_plain_background(stage):
    assert object_mask(Picture(stage.scene([("red_tower", 0, 120, 90, 1, 0)], None)[0])) is None


@pytest.fixture(scope="module", params=[Holistic, KernelDensity, HolisticRobust, Keypoints])
def fitted(request, stage):
    model = request.param()
    return model.set_params(**({"empty_scenes": 2} if request.param is HolisticRobust else {})).fit(
        *stage.views()
    )


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (3, 300), (90, 120)])
@pytest.mark.parametrize("grey", [0, 255, None])
def test_tiny_and_flat_scenes_get_a_finite_answer(fitted, shape, grey):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    ((found, *_),) = fitted.detect([noise if grey is None else np.full(shape, grey, np.uint8)], 3)
    assert np.isfinite([found.score, found.confidence, *vars(found.pose).values()]).all()


def test_results_do_not_depend_on_the_threads(fitted, stage):
    scenes = [stage.scene([(label, 1, 120, 100, 1, 70)])[0] for label in stage.labels]
    assert fitted.set_params(n_jobs=1).detect(scenes) == fitted.set_params(n_jobs=3).detect(scenes)


def test_a_known_rotation_needs_angles(stage):
    with pytest.raises(UserError, match="no angle"):
        Holistic(rotation="known").fit(*stage.views())


def test_kernel_density_finds_a_shifted_and_rotated_object(stage):
    model = KernelDensity(rotation="known", train_rotation="none").fit(*stage.views())
    for label in stage.labels:
        scene, (pose,) = stage.scene([(label, 0, 90, 110, 1, 130)])
        ((found,),) = model.detect([Picture(scene, angle=130)])
        assert found.label == label
        assert found.pose.distance(pose) < 25


def test_keypoints_recover_a_pose(stage):
    scene, (pose,) = stage.scene([("red_tower", 0, 140, 100, 1.2, 200)], None)
    ((found,),) = stage.answers(Keypoints().fit(*stage.views()), [scene])
    stage.assert_found(found, "red_tower", pose)
