"""The outline fit and the comparison of interiors, against planted poses and their formulas."""

import numpy as np
import pytest
from flat_parts import DARK, HOOK, LIGHT, TEE, Placed, nail, plate, render, view
from hypothesis import given
from hypothesis import strategies as st

from coilbench.models.robust.alignment.interior import (
    BRIGHTNESS,
    CHROMA,
    SAMPLES,
    TEXTURE,
    Interiors,
)
from coilbench.models.robust.alignment.outline_fit import OUTSIDE, OutlineFitter, found_fraction
from coilbench.models.robust.edges import nearest_edges
from coilbench.models.robust.geometry import make_poses
from coilbench.models.robust.references.reference import Reference
from coilbench.picture import Picture, rotation_matrix
from coilbench.vision.segmentation.matte import Matte

FIRST = np.zeros(1, np.intp)


@pytest.fixture(scope="module")
def hook():
    return Reference.from_matte(Matte.of(Picture(view(HOOK, (200, 60, 40)))))


def pose_at(reference, placed):
    pose = make_poses(
        np.zeros((1, 2)), np.array([placed.scale * reference.sqrt_area]), placed.angle
    )
    box = reference.rotated_box(pose[0])
    pose[0, :2] = placed.x - box.x, placed.y - box.y
    return pose


@given(st.floats(0, 360), st.floats(-1.4, 1.4), st.booleans())
def test_an_edge_is_placed_to_a_tenth_of_a_pixel(angle, offset, dark):
    placed = Placed(plate(40, 40), 40, 40, angle, 1, DARK if dark else LIGHT)
    image, normal = (
        render([placed], (80, 80), LIGHT if dark else DARK),
        rotation_matrix(angle)[:, 0],
    )
    points = [(40, 40) + rotation_matrix(angle) @ (20 - offset, along) for along in range(-12, 13)]
    placed_points = np.column_stack([points, np.tile(normal, (25, 1))])
    offsets, edges, inside, _ = nearest_edges(image, placed_points, np.ones(25))
    assert edges.all() and inside.all()
    assert offsets.mean() == pytest.approx(offset, abs=0.1)


@given(st.floats(0, 360), st.floats(-1.5, 1.5), st.floats(-2, 2), st.floats(0.98, 1.02))
def test_the_outline_returns_to_the_planted_pose(hook, angle, shift, rotation, scale):
    true = Placed(HOOK, 80.3, 79.6, angle)
    start = pose_at(hook, Placed(HOOK, true.x + shift, true.y, angle + rotation, scale))
    (pose,), status, _ = OutlineFitter([hook]).fit(render([true], (160, 160)), FIRST, start)
    assert hook.rotated_box(pose).corners() == pytest.approx(true.pose.corners(), abs=0.25)
    assert found_fraction(status) > 0.97


def test_outline_points_outside_the_image_are_neither_found_nor_missing(hook):
    fitter, cut = OutlineFitter([hook]), Placed(HOOK, 36, 80)
    fractions = []
    for part in (HOOK, TEE):
        image = render([Placed(part, 36, 80)], (160, 160))
        status = fitter.fit(image, FIRST, pose_at(hook, cut))[1]
        assert 0.2 < (status == OUTSIDE).mean() < 0.5
        fractions += found_fraction(status).tolist()
    assert fractions[0] > 0.95 and fractions[1] < 0.6


def test_the_interior_differences_follow_their_formulas(hook):
    placed, interiors = Placed(HOOK, 80, 80, 30, 1, (100, 30, 20)), Interiors([hook])
    image, pose = render([placed], (160, 160)), pose_at(hook, placed)
    x, y = (interiors.points[0] @ pose[0, 2:].reshape(2, 2).T + pose[0, :2]).astype(int).T
    seen, own = image[y, x].mean(axis=1), interiors.colours[0].mean(axis=1)
    (found,) = interiors.compare(image, FIRST, pose, SAMPLES)
    assert found[BRIGHTNESS] == pytest.approx(np.log((own.mean() + 20) / (seen.mean() + 20)), 1e-3)
    assert found[TEXTURE] == pytest.approx(np.sqrt(max(seen.var(), own.var()) + 1), rel=0.1)
    green = render([Placed(HOOK, 80, 80, 30, 1, (30, 100, 20))], (160, 160))
    assert found[CHROMA] < 0.15 < 0.9 < interiors.compare(green, FIRST, pose, SAMPLES)[0, CHROMA]


@pytest.mark.parametrize("short", [0.65, 0.8, 0.9])
def test_the_outline_fit_stretches_a_nail_that_starts_too_short(short):
    part = nail(150, 4)
    reference = Reference.from_matte(Matte.of(Picture(view(part))))
    placed, fitter = Placed(part, 110, 110, 30), OutlineFitter([reference])
    start = make_poses(np.zeros((1, 2)), np.array([short * reference.sqrt_area]), np.array([30.0]))
    found = reference.rotated_box(start[0])
    start[0, :2] = rotation_matrix(30) @ (75 * (short - 1), 0) + (110 - found.x, 110 - found.y)
    (pose,), *_ = fitter.fit(render([placed], (220, 220)), np.zeros(1, np.intp), start)
    assert reference.rotated_box(pose).distance(placed.pose) < 0.5
    assert reference.rotated_box(pose).width == pytest.approx(150, rel=0.01)
