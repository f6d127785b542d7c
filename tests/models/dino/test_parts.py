"""The steps of holistic_dino that need no backbone."""

import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from coilbench.models.dino import keypoint_verification as keypoints
from coilbench.models.dino.composer import NO_OBJECT, SceneComposer
from coilbench.models.dino.crops import crop_box
from coilbench.models.dino.cues import HypothesisFeatures, fit_cue_weights
from coilbench.models.dino.distractors import DistractorGenerator
from coilbench.models.dino.explanation import explain_scene
from coilbench.models.dino.head import HeadVotes, ProposalHead, head_targets
from coilbench.models.dino.pose_search import best_pose
from coilbench.models.dino.proposals import cluster_votes
from coilbench.models.dino.pyramid import describe_level, level_shapes
from coilbench.models.dino.rgba import NEUTRAL_GREY, pad_and_stack, trim
from coilbench.models.dino.tokens import patch_means, token_centres
from coilbench.models.dino.verification import ClassHypothesis
from coilbench.vision.boxes import bounding_box, box_iou, box_sizes
from coilbench.vision.segmentation.regions import hull_points

seeds = st.integers(0, 999)


@pytest.fixture(scope="module")
def composer(toys):
    views = [trim(np.dstack([v[0], np.uint8(255) * v[0].any(axis=2)])) for v in toys.values()]
    return SceneComposer(views, np.arange(3), [], [0])


@given(st.integers(1, 4000), st.integers(1, 4000), st.integers(81, 3000))
def test_the_pyramid_falls_from_its_finest_level_to_about_81_tokens(height, width, tokens):
    counts = [rows * columns for rows, columns in level_shapes((height, width), tokens, 14)]
    assert counts == sorted(counts, reverse=True)
    assert counts[0] <= 1.3 * tokens and 60 <= counts[-1] <= 110


@given(st.integers(1, 60), st.integers(1, 60))
def test_tiles_join_up_to_the_whole(rows, columns):
    pixels = np.random.default_rng(0).integers(0, 255, (14 * rows, 14 * columns, 3), np.uint8)

    def describe(tile):
        assert max(tile.shape) <= 14 * 26
        return patch_means(tile.astype("f4"), 14)

    np.testing.assert_allclose(
        describe_level(pixels, (rows, columns), 14, describe),
        patch_means(pixels.astype("f4"), 14),
        atol=1e-3,
    )


@given(seeds)
def test_a_crop_shows_its_window_and_grey_beyond_the_picture(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((200, 250), np.uint8)
    corner = rng.uniform(-20, 170, 2)
    box = np.concatenate([corner, corner + rng.uniform(25, 200, 2)])
    crop, window = crop_box(np.dstack([x, y, 0 * x]), box, 14)
    assert (window[:2] < box[:2]).all() and (window[2:] > box[2:]).all()
    points = token_centres(*crop.shape[:2]) / crop.shape[1::-1] * box_sizes(window) + window[:2]
    margin, values = np.minimum(points, (250, 200) - points).min(axis=1), crop.reshape(-1, 3)
    assert np.abs(values[margin > 3, :2] + 0.5 - points[margin > 3]).max() < 3
    assert (values[margin < -3] == NEUTRAL_GREY).all()


@given(seeds)
def test_a_composed_scenes_ground_truth_fits_its_pixels(composer, seed):
    scene = composer.compose(140, 196, np.random.default_rng(seed))
    assert len(scene.class_ids) and ((scene.visibility >= 0) & (scene.visibility <= 1)).all()
    for index, box in enumerate(scene.boxes):
        points = np.argwhere(scene.instance_map == index)[:, ::-1] + 0.5
        assert ((points > box[:2]) & (points < box[2:])).all()
    targets, points = head_targets(scene, 14), np.tile(token_centres(10, 14), 2)
    target_boxes = 14 * (points + targets.offsets * (-1, -1, 1, 1))[targets.class_ids != NO_OBJECT]
    same = targets.class_ids[targets.class_ids != NO_OBJECT, None] == scene.class_ids
    assert ((box_iou(target_boxes, scene.boxes) * same).max(axis=1) > 0.5).all()


def test_views_come_back_from_one_padded_array(composer):
    for view, stored in zip(composer.views, pad_and_stack(composer.views), strict=True):
        np.testing.assert_array_equal(trim(stored), view)


def test_the_heads_gradients_are_those_of_its_loss():
    rng = np.random.default_rng(0)
    head = ProposalHead(*(rng.normal(0, 0.3, shape) for shape in ((6, 4), (5, 4), (5, 8))))
    head.last[:-1, -1] = 0  # the IoU output's loss is left out of the sum, as its target moves
    batch = rng.normal(size=(30, 5)), rng.integers(-1, 2, 30), rng.uniform(0.5, 6, (30, 4))
    gradients = head.gradients(*batch)[1]
    for matrix, gradient in zip(vars(head).values(), gradients, strict=True):
        for index in np.ndindex(len(matrix), min(matrix.shape[1], 7)):
            before = head.gradients(*batch)[0]
            matrix[index] += 1e-6
            assert (head.gradients(*batch)[0] - before) / 1e-6 == pytest.approx(
                gradient[index], abs=1e-4
            )


def test_tokens_that_agree_give_one_box_for_each_object():
    true, points = np.array([[1, 1, 6, 5], [6, 1, 11, 5], [3, 6, 5, 10]]), token_centres(10, 12)
    classes, offsets = np.zeros((120, 2)), np.ones((120, 4))
    for box, class_id in zip(true, (0, 0, 1), strict=True):
        own = ((points > box[:2]) & (points < box[2:])).all(axis=1)
        classes[own, class_id] = 0.9
        offsets[own] = np.hstack([points - box[:2], box[2:] - points])[own]
    found = cluster_votes(
        HeadVotes(classes, offsets, np.ones(120)), (10, 12), (100, 240), finest=True
    )
    found.sort(key=lambda each: each.box[1::-1].round().tolist())
    np.testing.assert_allclose([each.box for each in found], true * (20, 10, 20, 10), atol=0.01)
    assert [each.class_id for each in found] == [0, 0, 1]


@given(seeds)
def test_the_best_pose_is_as_good_as_any_on_a_fine_lattice(seed):
    rng = np.random.default_rng(seed)
    positions, true = token_centres(4, 4) / 4 - 0.5, rng.uniform((5, 5, 5, 5), (7, 7, 6, 6))
    distances = token_centres(12, 12) - (true[:2] + positions * true[2:])[:, None]
    scores = np.exp(-(distances**2).sum(axis=2) / 2).reshape(-1, 12, 12).astype("f4")

    def total_score(pose):
        x, y = (pose[:2] + positions * pose[2:] - 0.5).T
        return map_coordinates(scores, [np.arange(16), y, x], order=1, mode="grid-constant").sum()

    start = np.array([6, 6, 4.5, 4.5], "f4")
    pose, best = best_pose(scores, positions, start, 1.15 ** np.arange(-1, 3), 0.3, np.float32(0))
    assert best == pytest.approx(total_score(pose), rel=1e-3)
    lattice = itertools.product(*[np.arange(5, 7.1, 0.25)] * 2, *[(5, 5.5, 6)] * 2)
    assert best > 0.97 * max(total_score(np.array(each)) for each in lattice)


def explain(*candidates):
    """Each is a class, a box and its log odds. Returns (class, left edge) if confident."""
    features = HypothesisFeatures(*np.zeros(len(HypothesisFeatures._fields)))
    class_ids, boxes, log_odds = zip(*candidates, strict=True)
    hypotheses = [
        ClassHypothesis(class_id, 0, 0, box, features, np.ones((9, 9), "f4"), box, np.arange(3))
        for class_id, box in zip(class_ids, np.array(boxes, float), strict=True)
    ]
    objects = explain_scene(hypotheses, np.array(log_odds, float), (200, 300))
    confident = [each.hypotheses[0] for each in objects if each.confidences[0] > 0.5]
    return [(each.class_id, each.box[0]) for each in confident]


def test_each_pixel_is_explained_once():
    whole, beside = (0, (20, 20, 180, 180), 4), (0, (190, 20, 290, 120), 3)
    part, other_class = (0, (30, 30, 80, 80), 5), (1, (100, 100, 160, 160), 2)
    assert explain(part, whole, beside, other_class) == [(0, 20), (0, 190)]
    assert explain(other_class) == [(1, 100)]
    assert explain(whole, (*other_class[:2], 7)) == [(1, 100), (0, 20)]
    assert explain(part, (*whole[:2], -4)) == [(0, 30)]
    assert explain((0, (55, 55, 145, 145), 9), (*whole[:2], 3)) == [(0, 55)]
    assert explain(whole, (2, whole[1], 6)) == [(2, 20)]


@pytest.mark.parametrize("useful", [1, 2])
def test_a_cue_that_names_the_class_outweighs_one_that_is_noise(useful):
    samples = np.random.default_rng(0).normal(0, 2, (200, 3, 3))
    samples[:, 0] += [2, 4 * (useful == 1), 4 * (useful == 2)]
    weights = fit_cue_weights([(evidence, 0) for evidence in samples])
    assert weights[useful] > weights[0] == 1 > weights[3 - useful]


def test_keypoints_find_a_print_in_perspective_and_not_its_twin():
    generator = DistractorGenerator([np.zeros((1, 1, 4), np.uint8)], np.random.default_rng(3))
    sheets = [np.vstack([generator.surface(80, 200, True) for _ in range(3)]) for _ in range(2)]
    views = [np.dstack([sheet, np.full((240, 200), 255)]).astype("u1") for sheet in sheets]
    hulls = np.array([hull_points(view[..., 3] > 0) for view in views])
    warp = np.array([[0.8, 0.25, 60], [-0.2, 0.9, 80], [4e-4, 0, 1]])
    scene = cv2.warpPerspective(views[1][..., :3], warp, (400, 360), borderValue=(90, 90, 90))
    known = keypoints.GalleryKeypoints.concatenate(list(map(keypoints.view_keypoints, views)))
    verifier = keypoints.KeypointVerifier(scene, known, np.arange(2), hulls)
    ((view, box),) = verifier.proposals()
    assert view == 1
    np.testing.assert_allclose(box, bounding_box(keypoints.warp_points(hulls[1], warp)), atol=5)
    twin, right = (verifier.fit_view(n, box) for n in range(2))
    assert right.distinctive > 20 > 4 * twin.distinctive
    correlations = [keypoints.detail_correlation(view, hulls[1], right, scene) for view in views]
    assert correlations[1] > 0.5 > 0.1 > correlations[0]
