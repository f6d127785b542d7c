"""Planting an object in an image, and recovering it with each segmentation method."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coilbench.picture import Picture, Pose
from coilbench.vision.segmentation.background import PlainBackground
from coilbench.vision.segmentation.masks import (
    BackgroundKind,
    background_kind,
    class_masks,
    mask_in_box,
    object_mask,
)
from coilbench.vision.segmentation.matte import Matte, NoMatteError
from coilbench.vision.segmentation.photos import segment_boxed_photo, segment_photo
from coilbench.vision.segmentation.regions import (
    hull_points,
    largest_region,
    mask_pose,
    rounded_box,
)
from coilbench.vision.segmentation.shadows import restore_grey_parts, with_synthetic_shadows

SHAPE = 120, 160
RED = 200, 30, 30
Y, X = np.indices(SHAPE) + 0.5

rngs = st.integers(0, 9999).map(np.random.default_rng)
few_examples = settings(max_examples=8)  # for the tests that run GrabCut


def ellipse(rng, shrink=1.0):
    """The alpha of a random ellipse near the centre. Equal generators give concentric ones."""
    centre = 8 * (np.array(SHAPE[::-1]) / 2 + rng.uniform(-8, 8, 2))
    axes = 8 * shrink * rng.uniform((60, 44), (84, 60))
    fine = np.zeros(8 * np.array(SHAPE), np.float32)
    cv2.ellipse(fine, (centre, axes, rng.uniform(0, 180)), 1, cv2.FILLED)
    return cv2.resize(fine, SHAPE[::-1], interpolation=cv2.INTER_AREA)


def ring(rng):
    seed = rng.integers(9999)
    return ellipse(np.random.default_rng(seed)) - ellipse(np.random.default_rng(seed), 0.4)


def shaded(rng):
    """A light, tinted background with a gradient and vignetting."""
    x, y = X / SHAPE[1] - 0.5, Y / SHAPE[0] - 0.5
    light = rng.uniform(-12, 12) * x + rng.uniform(-12, 12) * y - 20 * (x * x + y * y)
    return rng.uniform(170, 220, 3) + light[..., None]


def clutter(rng):
    """Blotches of many greens and blues."""
    return cv2.resize(rng.uniform((0, 40, 40), (90, 255, 255), (12, 16, 3)), SHAPE[::-1])


def photo(rng, alpha, colour, background, noise=1.5):
    pixels = alpha[..., None] * colour + (1 - alpha[..., None]) * background
    return np.rint(pixels + rng.normal(0, noise, pixels.shape)).clip(0, 255).astype(np.uint8)


def bounding_slices(mask):
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.s_[top : top + height, left : left + width]


def box_around(mask):
    box_mask = np.zeros(mask.shape, bool)
    box_mask[bounding_slices(mask)] = True
    return box_mask


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def colour_tokens(pixels, rows, columns):
    """A stand-in for a backbone: each token is its patch's mean colour, less mid-grey."""
    return cv2.resize(pixels.astype("f4"), (columns, rows), interpolation=cv2.INTER_AREA) - 127.5


def tokens_of_region(alpha):
    """A stand-in for a backbone that knows the object, whatever its colour."""
    classes = np.dstack([alpha, 1 - alpha]).astype("f4")
    return lambda _, rows, columns: cv2.resize(classes, (columns, rows))


@given(rngs, st.booleans())
def test_a_shaded_background_is_recovered_behind_an_object(rng, blur_first):
    alpha, truth = ellipse(rng), shaded(rng)
    background = PlainBackground.shaded(photo(rng, alpha, RED, truth), 3, blur_first)
    np.testing.assert_allclose(background.colour, truth.mean(axis=(0, 1)), atol=2)
    assert background.foreground[alpha > 0.5].all()
    assert not background.foreground[cv2.dilate(alpha, np.ones((3, 3))) == 0].any()


@given(rngs)
def test_a_uniform_background_has_one_colour_and_no_shading(rng):
    alpha, colour = ellipse(rng), rng.integers(170, 220, 3)
    background = PlainBackground.uniform(photo(rng, alpha, RED, colour))
    np.testing.assert_allclose(background.colour, colour, atol=1)
    assert iou(background.foreground, alpha > 0.1) > 0.97
    sloping = photo(rng, alpha, RED, colour + (X[..., None] - 80) / 8)
    assert PlainBackground.uniform(sloping) is None
    assert PlainBackground.shaded(sloping, 3, blur_first=False) is not None


@given(rngs)
def test_clutter_is_no_plain_background(rng):
    picture = Picture(photo(rng, ellipse(rng), RED, clutter(rng)))
    assert PlainBackground.uniform(picture.pixels) is None
    assert background_kind(picture, object_mask(picture)) == BackgroundKind.CLUTTER
    with pytest.raises(NoMatteError, match="has no plain"):
        Matte.of(picture)


@given(rngs)
def test_a_mask_fills_a_hole_and_a_matte_keeps_it(rng):
    alpha = ring(rng)
    picture = Picture(photo(rng, alpha, RED, shaded(rng)))
    mask, matte = object_mask(picture), Matte.of(picture)
    assert iou(mask, largest_region(alpha > 0.5)) > 0.9
    assert background_kind(picture, mask) == BackgroundKind.PLAIN
    assert iou(matte.alpha > 0.5, alpha > 0.5) > 0.97
    assert matte.alpha.sum() == pytest.approx(alpha.sum(), rel=0.02)


@given(rngs)
def test_a_textured_objects_matte_keeps_its_hole(rng):
    alpha = ring(rng)
    matte = Matte.of(Picture(photo(rng, alpha, 0.4 * clutter(rng), shaded(rng))))
    assert iou(matte.alpha > 0.5, alpha > 0.5) > 0.95


@given(rngs)
def test_a_matte_leaves_out_a_soft_shadow_and_a_speck(rng):
    alpha = ellipse(rng)
    light = 1 - 0.15 * cv2.GaussianBlur(np.roll(alpha, 8, axis=1), (0, 0), 4)
    light[8:11, 8:11] = 0
    matte = Matte.of(Picture(photo(rng, alpha, 40, shaded(rng) * light[..., None])))
    assert iou(matte.alpha > 0.5, alpha > 0.5) > 0.97


@given(rngs)
def test_unmixing_removes_the_background_from_an_objects_edge(rng):
    alpha = ellipse(rng)
    picture = Picture(photo(rng, alpha, RED, shaded(rng), noise=0))
    edge = (alpha > 0.3) & (alpha < 0.7)
    assert np.abs(picture.pixels[edge] - np.array(RED))[:, 1].mean() > 60
    assert np.abs(Matte.of(picture).unmixed()[edge] - RED)[:, 1].mean() < 15


@given(rngs, st.sampled_from([(40, 210), (210, 40)]))
def test_a_tight_crop_is_matted_whichever_shade_is_the_object(rng, shades):
    width, height, thickness = rng.integers((60, 50, 14), (110, 90, 22))
    bracket = np.zeros((height, width), np.float32)
    bracket[:, :thickness] = bracket[-thickness:] = 1
    matte = Matte.of(Picture(photo(rng, bracket, *shades)))
    assert iou(matte.alpha > 0.5, bracket > 0.5) > 0.98


@given(rngs)
def test_a_cut_out_is_segmented_by_its_alpha(rng):
    alpha = np.rint(255 * ring(rng)).astype(np.uint8)
    picture = Picture(clutter(rng).astype(np.uint8), alpha)
    np.testing.assert_array_equal(object_mask(picture), alpha >= 128)
    np.testing.assert_allclose(Matte.of(picture).alpha, alpha / 255, atol=1e-6)
    assert background_kind(picture, object_mask(picture)) == BackgroundKind.CUT_OUT


def test_a_picture_without_a_single_object_is_refused_with_the_reason():
    rng = np.random.default_rng(0)
    two_discs = (np.hypot(np.abs(X - 80) - 35, Y - 60) < 20).astype(float)
    empty = photo(rng, 0 * two_discs, RED, 200)
    for picture, reason in (
        (Picture(empty), "nothing that stands out"),
        (Picture(photo(rng, two_discs, RED, 200)), "several things"),
        (Picture(empty, np.zeros(SHAPE, np.uint8)), "transparent"),
    ):
        assert object_mask(picture) is None
        with pytest.raises(NoMatteError, match=reason):
            Matte.of(picture)


@pytest.mark.parametrize(
    ("plain", "scenes", "kept"), [(8, 2, 8), (2, 8, 2), (2, 28, 0)], ids=["views", "few", "scenes"]
)
def test_a_large_class_of_scenes_keeps_only_its_cut_outs(plain, scenes, kept):
    rng = np.random.default_rng(0)
    backgrounds = [shaded(rng) for _ in range(plain)] + [clutter(rng) for _ in range(scenes)]
    alpha = ellipse(rng)
    pictures = [Picture(photo(rng, alpha, RED, each)) for each in backgrounds]
    *masks, cut_out = class_masks([*pictures, Picture(pictures[-1].pixels, np.uint8(255 * alpha))])
    assert [mask is not None for mask in masks] == [True] * kept + [False] * (len(masks) - kept)
    assert cut_out is not None


@few_examples
@given(rngs)
def test_a_boxed_object_is_separated_from_clutter(rng):
    # Unlike an ellipse, a cross is not what the rounded box would give.
    arm, reach = rng.uniform((10, 30), (14, 42))
    dx, dy = np.abs(X - 80), np.abs(Y - 60)
    cross = (np.minimum(dx, dy) < arm) & (np.maximum(dx, dy) < reach)
    pixels, box_mask = photo(rng, cross.astype(float), RED, clutter(rng)), box_around(cross)
    assert iou(rounded_box(box_mask), cross) < 0.85
    assert iou(mask_in_box(Picture(pixels), box_mask), cross) > 0.95
    assert iou(segment_boxed_photo(pixels, box_mask, colour_tokens), cross) > 0.9


def test_a_box_that_its_object_does_not_span_becomes_a_rounded_box():
    rng = np.random.default_rng(0)
    disc = (np.hypot(X - 80, Y - 60) < 22).astype(float)
    pixels = photo(rng, disc, RED, clutter(rng))
    box_mask = (np.abs(X - 80) < 60) & (np.abs(Y - 60) < 30)
    rounded = rounded_box(box_mask)
    assert 0.85 < rounded.sum() / box_mask.sum() < 0.9 and not rounded[~box_mask].any()
    np.testing.assert_array_equal(mask_in_box(Picture(pixels), box_mask), rounded)


def test_a_prior_tells_a_boxed_object_from_a_salient_thing_beside_it():
    rng = np.random.default_rng(0)
    wanted, other = (np.hypot(X - x, Y - 60) < radius for x, radius in ((45, 16), (88, 24)))
    pixels, box_mask = photo(rng, (wanted | other).astype(float), RED, clutter(rng)), X < 120
    box_mask &= (X > 25) & (np.abs(Y - 60) < 30)
    assert iou(segment_boxed_photo(pixels, box_mask, colour_tokens), other) > 0.9
    prior = np.float32(np.hypot(X - 45, Y - 60) < 18)
    assert iou(segment_boxed_photo(pixels, box_mask, colour_tokens, prior), wanted) > 0.75


def test_a_box_around_the_whole_image_becomes_a_rounded_box():
    picture, box_mask = Picture(np.zeros(SHAPE, np.uint8)), np.ones(SHAPE, bool)
    np.testing.assert_array_equal(mask_in_box(picture, box_mask), rounded_box(box_mask))


@few_examples
@given(rngs)
def test_the_central_object_of_a_cluttered_photo_is_found(rng):
    alpha = ellipse(rng)
    distractor = np.hypot(X - 20, Y - 20) < 10
    pixels = photo(rng, alpha + distractor, RED, clutter(rng))
    assert iou(segment_photo(pixels, False, colour_tokens), alpha > 0.5) > 0.9


@given(rngs)
def test_tokens_add_a_white_part_on_a_white_background(rng):
    outer = (np.abs(X - 80) < rng.uniform(40, 50)) & (np.abs(Y - 60) < rng.uniform(30, 40))
    white_part = outer & (np.abs(X - 80) < 25) & (Y < 75)
    pixels = photo(rng, (outer & ~white_part).astype(float), RED, 255, noise=0)
    assert segment_photo(pixels, False, tokens_of_region(outer))[white_part].mean() > 0.8


def test_a_scan_is_its_whole_frame_unless_it_lies_on_a_wide_margin():
    rng = np.random.default_rng(0)
    lines_of_text = (np.abs(X - 80) < 72) & (np.abs(Y - 60) < 54) & (Y % 12 < 8) & (Y % 12 > 3)
    lines_of_text |= (np.abs(X - 80) < 72) & (np.abs(Y - 112) < 2)
    label = ellipse(rng)
    assert segment_photo(clutter(rng).astype(np.uint8), True, None).all()
    assert segment_photo(photo(rng, lines_of_text.astype(float), RED, 255), True, None).all()
    assert iou(segment_photo(photo(rng, label, RED, 255), True, None), label > 0.5) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (60, 60)])
def test_a_photo_without_an_object_still_has_a_mask(shape):
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    for pixels in noise, np.full_like(noise, 180):
        mask = segment_photo(pixels, False, colour_tokens)
        assert mask.shape == shape and mask.any()


def test_synthetic_shadows_dim_the_corners_and_spare_the_object():
    allowed = np.hypot(X - 80, Y - 60) < 40
    dimmed = with_synthetic_shadows(np.full((*SHAPE, 3), 200, np.uint8), allowed)
    assert dimmed[[0, 0, -1, -1], [0, -1, 0, -1]].max() < 150
    assert dimmed[allowed].min() > 190


def test_a_grey_part_is_restored_if_it_is_salient_and_a_faint_shadow_is_not():
    shadow, body, lid = np.zeros((3, 200, 200), bool)
    shadow[90:150, 30:70] = body[80:150, 70:130] = lid[45:80, 70:130] = True
    light = 1 - 0.5 * cv2.GaussianBlur(shadow.astype(float), (0, 0), 6)
    pixels = (light[..., None] * (200, 200, 200)).astype(np.uint8)
    pixels[body], pixels[lid] = RED, 100
    rough = body | lid | shadow
    assert iou(restore_grey_parts(pixels, body, rough, rough.astype("f4")), body | lid) > 0.95
    half_salient = np.where(lid & (np.arange(200) > 90), 0.7, rough).astype("f4")
    assert iou(restore_grey_parts(pixels, body, rough, half_salient), body) > 0.95


@given(st.floats(30, 80), st.floats(20, 60), st.floats(0, 360))
def test_a_rotated_rectangles_pose_and_hull_are_recovered(width, height, angle):
    pose = Pose(80, 60, width, height, angle)
    corners = np.rint(16 * (pose.corners() - 0.5)).astype(np.int32)
    mask = cv2.fillConvexPoly(np.zeros(SHAPE, np.uint8), corners, 1, shift=4)
    found = mask_pose(mask, angle)
    assert found.distance(pose) < 1
    assert (found.width, found.height) == pytest.approx((width, height), abs=3)
    to_corners = np.linalg.norm(hull_points(mask)[:, None] - pose.corners(), axis=2)
    assert to_corners.min(axis=0).max() < 3
