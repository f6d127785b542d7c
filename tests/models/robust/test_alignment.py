"""The features and the Gauss-Newton alignment, against planted poses and slow, obvious code."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from coilbench.models.robust.alignment import gauss_newton as gn
from coilbench.models.robust.alignment.points import _gradient, template_points
from coilbench.models.robust.alignment.templates import PointTemplates
from coilbench.models.robust.features import FeaturePyramid, feature_map
from coilbench.models.robust.geometry import angles_of, make_poses, sqrt_areas_of
from coilbench.models.robust.references.reference import Reference
from coilbench.models.robust.settings import RobustSettings
from coilbench.picture import Picture, rotation_matrix
from coilbench.vision.segmentation.matte import Matte


@pytest.fixture(scope="module")
def tower(stage):
    grey = stage.greys["red_tower"][0]
    reference = Reference.from_matte(Matte(Picture(grey), (grey > 8).astype("f4")))
    return reference, PointTemplates([reference], 40, RobustSettings())


def test_features_follow_their_formulas(stage):
    grey = stage.scene([], None)[0].astype("f4")
    found = feature_map(grey, RobustSettings())[1:-1, 1:-1][10:-10, 10:-10]
    band = ndimage.gaussian_filter(grey, 0.6, radius=2) - ndimage.gaussian_filter(
        grey, 1.6, radius=4
    )
    contrast = band / np.sqrt(ndimage.gaussian_filter(band**2, 2, radius=5) + 48)
    dy, dx = np.gradient(grey)
    length = np.sqrt(dx**2 + dy**2 + 9)
    expected = np.dstack([contrast, dx / length, dy / length, grey])[10:-10, 10:-10]
    np.testing.assert_allclose(found, expected, atol=1e-3)


@given(st.floats(0, 360), st.floats(60, 90))
def test_the_compiled_measures_are_weighted_correlations(stage, tower, angle, sqrt_area):
    scene = FeaturePyramid(
        stage.scene([("red_tower", 0, 130, 100, 1, 30)], None)[0], RobustSettings()
    )
    points = template_points(tower[0], 40, RobustSettings())
    pose = make_poses(np.array([[128.0, 101]]), np.array([sqrt_area]), angle)
    level, pixel_size = scene.level(int(scene.nearest_levels(sqrt_area / 40)))
    x, y = (
        sqrt_area * rotation_matrix(angle) @ points[[gn.X, gn.Y]] + pose[0, :2, None]
    ) / pixel_size + 0.5
    _, *seen, grey = (ndimage.map_coordinates(c, [y, x], order=1) for c in np.moveaxis(level, 2, 0))
    seen, own = rotation_matrix(-angle) @ seen, points[[gn.GRAD_X, gn.GRAD_Y]]
    weights = points[gn.GRADIENT_WEIGHT]
    gradients = (weights * seen * own).sum() / np.sqrt(
        (weights * seen**2).sum() * (weights * own**2).sum()
    )
    greys = np.cov(grey, points[gn.GREY], aweights=points[gn.GREY_WEIGHT])
    (measures,) = tower[1].align(scene, np.array([0]), pose)[1]
    assert measures[gn.GRADIENT_NCC] == pytest.approx(gradients, abs=3e-3)
    assert measures[gn.GREY_NCC] == pytest.approx(
        greys[0, 1] / np.sqrt(np.prod(np.diag(greys))), abs=3e-3
    )


@given(st.floats(-2, 2), st.floats(0.96, 1.04), st.floats(-4, 4))
def test_alignment_returns_to_the_planted_pose(stage, tower, shift, scale, rotation):
    reference, templates = tower
    grey, (true,) = stage.scene([("red_tower", 0, 130, 100, 1, 30)], None)
    start = make_poses(
        np.array([[130.0, 100]]), np.array([reference.sqrt_area * scale]), 30 + rotation
    )
    start[0, :2] += np.array([130, 100]) - (
        reference.rotated_box(start[0]).x + shift,
        reference.rotated_box(start[0]).y,
    )
    (pose,), _ = templates.align(
        FeaturePyramid(grey, RobustSettings()), np.array([0]), start, 10, angle_stiffness=0
    )
    assert reference.rotated_box(pose).distance(true) < 1
    assert sqrt_areas_of(pose) == pytest.approx(reference.sqrt_area, rel=0.02)
    assert angles_of(pose) == pytest.approx(30, abs=0.6)


@given(st.floats(-2, 2), st.floats(-6, 6))
def test_a_sparse_template_aligns_like_a_dense_one(stage, tower, shift, rotation):
    reference = tower[0]
    scene = FeaturePyramid(
        stage.scene([("red_tower", 0, 130, 100, 1, 30)], None)[0], RobustSettings()
    )
    start = make_poses(
        np.array([[130.0 + shift, 100]]), np.array([reference.sqrt_area]), 30 + rotation
    )
    start[0, :2] += np.subtract((130 + shift, 100), astuple(reference.rotated_box(start[0]))[:2])
    dense, sparse = (
        template_points(reference, 20, RobustSettings(), sparse) for sparse in (False, True)
    )
    assert sparse.shape[1] < 0.55 * dense.shape[1]
    (pose, measures), (sparse_pose, sparse_measures) = (
        PointTemplates([reference], 20, RobustSettings(), sparse).align(
            scene, np.array([0]), start, 6, angle_stiffness=0
        )
        for sparse in (False, True)
    )
    np.testing.assert_allclose(sparse_pose, pose, atol=reference.sqrt_area / 40)
    np.testing.assert_allclose(sparse_measures, measures, atol=0.08)


@given(st.integers(2, 30))
def test_the_compiled_gradient_equals_numpys(side):
    plane = np.random.default_rng(side).random((side, side), np.float32)
    assert np.array_equal(_gradient(plane), np.gradient(plane))


@given(st.lists(st.lists(st.integers(0, 4), max_size=4), min_size=1, max_size=4))
def test_templates_built_on_demand_align_like_those_built_at_once(stage, tower, asked):
    scene = FeaturePyramid(
        stage.scene([("red_tower", 0, 130, 100, 1, 30)], None)[0], RobustSettings()
    )
    # Masks that are cut at different diagonals give templates of different lengths.
    references = [replace(tower[0], mask=np.triu(tower[0].mask, -10 * n)) for n in range(5)]
    lazy, whole = (PointTemplates(references, 20, RobustSettings()) for _ in range(2))
    whole.build(np.arange(5))
    for indices in (np.array(each, int) for each in asked):
        starts = make_poses(
            np.full((len(indices), 2), 110.0), np.full(len(indices), 50), 30.0 + indices
        )
        assert all(
            map(np.array_equal, *(t.align(scene, indices, starts, 2) for t in (lazy, whole)))
        )
