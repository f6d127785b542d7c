"""The exact fit and its helpers, against planted truth and slow, obvious code."""

import numpy as np
import pytest
from flat_parts import DARK, HOOK, LIGHT, TEE, Placed, plate, render, view
from hypothesis import given
from hypothesis import strategies as st

from coilbench.models.robust.edges import nearest_edges
from coilbench.models.robust.exact import BEYOND, Outlines, found_share
from coilbench.models.robust.patches import patches_of
from coilbench.models.robust.references import Reference, poses_at
from coilbench.models.robust.surface import BRIGHTNESS, PATTERN, SAMPLES, TINT, Surfaces
from coilbench.picture import Picture, rotation_matrix
from coilbench.vision.segmentation.matte import Matte

FIRST = np.zeros(1, np.intp)


@pytest.fixture(scope="module")
def hook():
    return Reference.of_view(Matte.of(Picture(view(HOOK, (200, 60, 40)))), 0, 0)


def pose_at(reference, placed):
    pose = poses_at(np.zeros((1, 2)), np.array([placed.scale * reference.girth]), placed.angle)
    box = reference.box(pose[0])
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
def test_the_outline_returns_to_the_planted_pose(hook, angle, shift, twist, scale):
    true = Placed(HOOK, 80.3, 79.6, angle)
    start = pose_at(hook, Placed(HOOK, true.x + shift, true.y, angle + twist, scale))
    (pose,), marks, _ = Outlines([hook]).fit(render([true], (160, 160)), FIRST, start)
    assert hook.box(pose).corners() == pytest.approx(true.pose.corners(), abs=0.25)
    assert found_share(marks) > 0.97


def test_points_beyond_the_scene_count_neither_way(hook):
    outlines, cut = Outlines([hook]), Placed(HOOK, 36, 80)
    shares = []
    for part in (HOOK, TEE):
        image = render([Placed(part, 36, 80)], (160, 160))
        marks = outlines.fit(image, FIRST, pose_at(hook, cut))[1]
        assert 0.2 < (marks == BEYOND).mean() < 0.5
        shares += found_share(marks).tolist()
    assert shares[0] > 0.95 and shares[1] < 0.6


def test_a_surface_follows_its_formulas(hook):
    placed, surfaces = Placed(HOOK, 80, 80, 30, 1, (100, 30, 20)), Surfaces([hook])
    image, pose = render([placed], (160, 160)), pose_at(hook, placed)
    x, y = (surfaces.points[0] @ pose[0, 2:].reshape(2, 2).T + pose[0, :2]).astype(int).T
    seen, own = image[y, x].mean(axis=1), surfaces.colours[0].mean(axis=1)
    (found,) = surfaces.compare(image, FIRST, pose, SAMPLES)
    assert found[BRIGHTNESS] == pytest.approx(np.log((own.mean() + 20) / (seen.mean() + 20)), 1e-3)
    assert found[PATTERN] == pytest.approx(np.sqrt(max(seen.var(), own.var()) + 1), rel=0.1)
    green = render([Placed(HOOK, 80, 80, 30, 1, (30, 100, 20))], (160, 160))
    assert found[TINT] < 0.15 < 0.9 < surfaces.compare(green, FIRST, pose, SAMPLES)[0, TINT]


@pytest.fixture(scope="module")
def patches():
    noise = np.random.default_rng(0).integers(0, 256, (150, 230), np.uint8)
    return list(patches_of(Picture(np.kron(noise, np.ones((10, 10), np.uint8))), 28, 2300, False))


@given(st.floats(0, 2300), st.floats(0, 1500), st.floats(28, 700))
def test_some_patch_holds_any_object_whole(patches, x, y, girth):
    pose = poses_at(np.array([[x, y]]), np.array([girth]), 0)
    reach = np.clip([(x, y)] + 1.15 * girth * np.array([[-1], [1]]), 3, (2297, 1497))

    def holds(patch):
        corners = (reach - patch.origin) / patch.cell
        within = (corners >= 0).all() and (corners <= patch.plane.shape[::-1]).all()
        return within and patch.holds(pose)[0] and patch.girths[0] <= girth <= patch.girths[1]

    assert any(map(holds, patches))
