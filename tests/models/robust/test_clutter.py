from dataclasses import astuple
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from coilbench.checks.errors import UserError
from coilbench.models.robust import align
from coilbench.models.robust.features import SceneFeatures, all_features
from coilbench.models.robust.finder import Scene
from coilbench.models.robust.learn import Learner
from coilbench.models.robust.model import HolisticRobust
from coilbench.models.robust.points import _gradient, points_of
from coilbench.models.robust.references import (
    FRAME,
    UNIT,
    Reference,
    angles_of,
    axes_of,
    girths_of,
    poses_at,
)
from coilbench.models.robust.scan_level import ScanLevel
from coilbench.models.robust.screen import Screen, best_peaks, unit
from coilbench.models.robust.search import Search
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import Templates
from coilbench.models.scene.bank import TemplateBank
from coilbench.picture import Picture, rotation_matrix
from coilbench.vision.segmentation.matte import Matte

QUICK = {"empty_scenes": 4, "scale_range": (0.55, 1.5)}


@pytest.fixture(scope="module")
def model(stage):
    return HolisticRobust(**QUICK).fit(*stage.views())


@pytest.fixture(scope="module")
def tower(stage):
    grey = stage.greys["red_tower"][0]
    reference = Reference.of_view(Matte(Picture(grey), (grey > 8).astype("f4")), 0, 0)
    return reference, Templates.of([reference], 40, Settings())


def test_features_follow_their_formulas(stage):
    grey = stage.scene([], None)[0].astype("f4")
    found = all_features(grey, Settings())[1:-1, 1:-1][10:-10, 10:-10]
    band = ndimage.gaussian_filter(grey, 0.6, radius=2) - ndimage.gaussian_filter(
        grey, 1.6, radius=4
    )
    contrast = band / np.sqrt(ndimage.gaussian_filter(band**2, 2, radius=5) + 48)
    down, across = np.gradient(grey)
    length = np.sqrt(across**2 + down**2 + 9)
    expected = np.dstack([contrast, across / length, down / length, grey])[10:-10, 10:-10]
    np.testing.assert_allclose(found, expected, atol=1e-3)


@given(st.floats(0, 360), st.floats(60, 90))
def test_the_compiled_measures_are_weighted_correlations(stage, tower, angle, girth):
    scene = SceneFeatures(stage.scene([("red_tower", 0, 130, 100, 1, 30)], None)[0], Settings())
    points = points_of(tower[0], 40, Settings())
    pose = poses_at(np.array([[128.0, 101]]), np.array([girth]), angle)
    level, cell = scene.level(int(scene.rungs(girth / 40)))
    x, y = (
        girth * rotation_matrix(angle) @ points[[align.X, align.Y]] + pose[0, :2, None]
    ) / cell + 0.5
    _, *seen, grey = (ndimage.map_coordinates(c, [y, x], order=1) for c in np.moveaxis(level, 2, 0))
    seen, own = rotation_matrix(-angle) @ seen, points[[align.ACROSS, align.DOWN]]
    weights = points[align.GRADIENT_WEIGHT]
    gradients = (weights * seen * own).sum() / np.sqrt(
        (weights * seen**2).sum() * (weights * own**2).sum()
    )
    greys = np.cov(grey, points[align.GREY], aweights=points[align.GREY_WEIGHT])
    (measures,) = tower[1].fit(scene, np.array([0]), pose)[1]
    assert measures[align.GRADIENTS] == pytest.approx(gradients, abs=3e-3)
    assert measures[align.GREYS] == pytest.approx(
        greys[0, 1] / np.sqrt(np.prod(np.diag(greys))), abs=3e-3
    )


@given(st.floats(-2, 2), st.floats(0.96, 1.04), st.floats(-4, 4))
def test_alignment_returns_to_the_planted_pose(stage, tower, shift, scale, twist):
    reference, templates = tower
    grey, (true,) = stage.scene([("red_tower", 0, 130, 100, 1, 30)], None)
    start = poses_at(np.array([[130.0, 100]]), np.array([reference.girth * scale]), 30 + twist)
    start[0, :2] += np.array([130, 100]) - (
        reference.box(start[0]).x + shift,
        reference.box(start[0]).y,
    )
    (pose,), _ = templates.fit(SceneFeatures(grey, Settings()), np.array([0]), start, 10, turning=0)
    assert reference.box(pose).distance(true) < 1
    assert girths_of(pose) == pytest.approx(reference.girth, rel=0.02)
    assert angles_of(pose) == pytest.approx(30, abs=0.6)


@pytest.mark.parametrize("angle", [0, 77, 200])
def test_one_view_of_each_class_finds_it_in_clutter(stage, model, angle):
    for seed, label in enumerate(stage.labels):
        scene, (pose,) = stage.scene(
            [(label, 0, 140, 105, 0.7 + 0.3 * seed, angle)], None, seed=seed
        )
        ((found,),) = stage.answers(model, [(0.7 * scene + 20).astype(np.uint8)])
        stage.assert_found(found, label, pose)


def test_a_screened_bank_finds_the_same_objects(stage):
    scene, (pose,) = stage.scene([("green_pot", 0, 140, 105, 0.9, 123)], None)
    ((found,),) = stage.answers(HolisticRobust(screen=24, **QUICK).fit(*stage.views()), [scene])
    stage.assert_found(found, "green_pot", pose)


@given(st.floats(-2, 2), st.floats(-6, 6))
def test_half_of_the_points_align_as_all_do(stage, tower, shift, twist):
    reference = tower[0]
    scene = SceneFeatures(stage.scene([("red_tower", 0, 130, 100, 1, 30)], None)[0], Settings())
    start = poses_at(np.array([[130.0 + shift, 100]]), np.array([reference.girth]), 30 + twist)
    start[0, :2] += np.subtract((130 + shift, 100), astuple(reference.box(start[0]))[:2])
    dense, sparse = (points_of(reference, 20, Settings(), sparse) for sparse in (False, True))
    assert sparse.shape[1] < 0.55 * dense.shape[1]
    (pose, measures), (its_pose, its_measures) = (
        Templates([points].__getitem__, 1, 20).fit(scene, np.array([0]), start, 6, turning=0)
        for points in (dense, sparse)
    )
    np.testing.assert_allclose(its_pose, pose, atol=reference.girth / 40)
    np.testing.assert_allclose(its_measures, measures, atol=0.08)


@given(st.integers(2, 30))
def test_the_gradient_is_numpys(side):
    plane = np.random.default_rng(side).random((side, side), np.float32)
    assert np.array_equal(_gradient(plane), np.gradient(plane))


@given(st.lists(st.lists(st.integers(0, 4), max_size=4), min_size=1, max_size=4))
def test_templates_that_are_made_on_demand_fit_as_those_made_at_once(stage, tower, asked):
    scene = SceneFeatures(stage.scene([("red_tower", 0, 130, 100, 1, 30)], None)[0], Settings())
    points = [points_of(tower[0], resolution, Settings()) for resolution in range(16, 21)]
    lazy, whole = (Templates(points.__getitem__, 5, 20) for _ in range(2))
    whole.prepare(np.arange(5))
    for indices in (np.array(each, int) for each in asked):
        starts = poses_at(
            np.full((len(indices), 2), 110.0), np.full(len(indices), 50), 30.0 + indices
        )
        assert all(map(np.array_equal, *(t.fit(scene, indices, starts, 2) for t in (lazy, whole))))


@pytest.mark.parametrize(("rotation", "angle"), [("search", 123), ("none", 0)])
def test_a_large_bank_looks_again_only_where_it_found_nothing(stage, monkeypatch, rotation, angle):
    monkeypatch.setattr("coilbench.models.robust.search._MANY_LOOKS", 1)
    model = HolisticRobust(rotation=rotation, **QUICK).fit(*stage.views())
    scene, (pose,) = stage.scene([("green_pot", 0, 140, 105, 0.9, angle)], None)
    for name, stand_in in (("second_look", None), ("candidates", lambda *_: None)):
        with monkeypatch.context() as patch:
            patch.setattr(Search, name, stand_in)
            ((found,),) = stage.answers(model, [scene])
        stage.assert_found(found, "green_pot", pose)


def test_the_chessboard_scan_keeps_the_best_peaks_of_the_full_one(stage, model):
    scene = SceneFeatures(stage.scene([("blue_tent", 0, 99, 99, 0.5, 0)], None)[0], model)
    (level,) = ScanLevel.all_of(scene, np.array([30.0]), 0)
    proposer, bias = model._engine.search.proposer(False), np.zeros(len(model.owners_))
    full = proposer.bank.scan(level.channels, level.allowed, 30, bias).points.tolist()
    found = best_peaks(proposer.bank, level, bias, 150).points.tolist()
    assert level.allowed.sum() > 3000
    assert found[0] == full[0]
    assert sum(point in found for point in full) >= 27


@given(st.integers(0, 999), st.integers(1, 16))
def test_the_screen_gives_the_best_members_of_the_nearest_clusters(seed, probes):
    rng = np.random.default_rng(seed)
    vectors, codes = unit(rng.standard_normal((200, 8), "f4")), rng.standard_normal((150, 8), "f4")
    screen = Screen(
        TemplateBank(2, np.eye(8, dtype="f4"), vectors), Settings(screen=16, probes=probes)
    )
    girths, ranges = rng.uniform(1, 2, 150), np.sort(rng.uniform(0, 3, (200, 2)))
    clusters = np.repeat(np.arange(16), np.diff(screen.starts))[np.argsort(screen.order)]
    near = codes @ screen.centroids.coefficients.T
    ranked = np.sort(np.pad(near, [(0, 0), (0, 1)], constant_values=-99))[:, ::-1]
    tried = (near >= ranked[:, probes - 1, None])[:, clusters]
    tried &= (ranges[:, 0] <= girths[:, None]) & (girths[:, None] <= ranges[:, 1])
    expected = np.sort(np.where(tried, codes @ vectors.T, -1e30).reshape(150, 50, 4).max(axis=2))[
        :, :-5:-1
    ]
    untied = ranked[:, probes - 1] - ranked[:, probes] > 1e-3
    asked = codes, screen.probes(codes), girths, ranges
    names, scores = screen.best(*asked, 4)
    np.testing.assert_allclose(screen.top(*asked), scores[:, 0], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(scores[untied], expected[untied], rtol=1e-4, atol=1e-4)
    kept = scores > -1e29
    np.testing.assert_allclose(
        np.take_along_axis(codes @ vectors.T, names, 1)[kept], scores[kept], atol=1e-4
    )


def test_each_of_several_objects_is_reported_once(stage, model):
    objects = [("red_tower", 0, 70, 80, 0.9, 10), ("red_tower", 0, 250, 90, 1, 200)]
    objects.append(("blue_tent", 0, 125, 130, 1, 80))  # in front of a corner of the first
    scene, poses = stage.scene(objects, None, (240, 330))
    (found,) = stage.answers(model, [scene])
    assert len(found) == 3
    for (label, *_), pose in zip(objects, poses, strict=True):
        stage.assert_found(min(found, key=lambda f: f.pose.distance(pose)), label, pose)
    assert stage.answers(model, [scene], max_objects=2) == [found[:2]]


def test_empty_scenes_are_rejected_unless_a_choice_is_forced(stage, model):
    scenes = [stage.scene([], None, seed=seed)[0] for seed in range(4)]
    assert stage.answers(model, scenes) == [[]] * 4
    assert [len(found) for found in stage.answers(model, scenes, min_objects=2)] == [2] * 4


@pytest.mark.parametrize("source", ["white", "cut-out"])
def test_one_class_is_learnt_from_any_plain_background_or_a_cut_out(stage, source):
    objects = [("green_pot", 0, 130, 100, 1, 0)]
    picture = Picture(stage.scene(objects, 250)[0])
    if source == "cut-out":
        alpha = 255 * (stage.scene(objects, 0)[0] > 10).astype(np.uint8)
        picture = Picture(stage.scene(objects, None)[0], alpha)
    scene, (pose,) = stage.scene([("green_pot", 0, 110, 90, 1, 45)], None, seed=3)
    ((found,),) = stage.answers(HolisticRobust(**QUICK).fit([picture], ["pot"]), [scene])
    stage.assert_found(found, "pot", pose)


def painted(reference, pose, shape):
    axes = axes_of(pose) / UNIT
    shift = pose[:2] - 0.5 - axes @ np.full(2, (FRAME - 1) / 2)
    return cv2.warpAffine(reference.mask, np.column_stack([axes, shift]), shape[::-1]) > 127


@pytest.mark.parametrize("rotation", ["known", "search"])
def test_masks_are_learnt_from_cluttered_scenes(stage, rotation):
    scenes, labels, angles = stage.training_scenes(10, None, turned=True, views=(0, 2))
    pictures = [Picture(scene, angle=angle) for scene, angle in zip(scenes, angles, strict=True)]
    model = HolisticRobust(rotation=rotation, **QUICK).fit(pictures, labels)
    for seed, label in enumerate(stage.labels):
        objects = [(label, 0, 140, 105, 1, 300)]
        picture = Picture(stage.scene(objects, None, seed=seed)[0], angle=300)
        angle = 300 if rotation == "known" else None
        best = model._engine.objects(Scene(picture, angle, (0.6, 1.5)))
        mask = painted(
            model._engine.search.references[best.indices[0]], best.poses[0], picture.grey.shape
        )
        truth = stage.scene(objects, 0)[0] > 10
        assert model.predict([picture])[0] == label
        assert (mask & truth).sum() / (mask | truth).sum() > 0.8


def test_a_class_with_no_recurring_object_is_named(stage):
    views, labels = stage.views()
    nothing = [stage.scene([], None, (160, 160), seed)[0] for seed in range(6)]
    with pytest.raises(UserError, match="Could not learn the class 'ghost'"):
        HolisticRobust(rotation="none", **QUICK).fit(views + nothing, labels + ["ghost"] * 6)


@pytest.mark.parametrize(
    ("matches", "girth", "convinced"),
    [
        (np.linspace(0.4, 0.75, 36), 60, True),  # a car of which no view recurs
        (np.linspace(0.4, 0.75, 8), 60, False),
        (np.linspace(0.4, 0.62, 36), 60, False),
        (np.linspace(0.3, 0.85, 8), 60, True),
        (np.linspace(0.7, 0.95, 36), 22, False),  # strokes
    ],
)
def test_a_class_convinces_by_one_clear_match_or_by_many_fair_ones(matches, girth, convinced):
    scenes = [SimpleNamespace(angle=0, correlation=match) for match in matches]
    learner = Learner(scenes, [], None, Settings(), None)
    learner.references = [SimpleNamespace(girth=girth)]
    assert learner.convinced() == convinced
