"""The renderer and the generated objects."""

import numpy as np
import pytest
from head_training.rendering import Solid, Surface, Viewpoint, _rasterise
from head_training.shapes import KINDS
from head_training.textures import Design
from hypothesis import given
from hypothesis import strategies as st

RED, GREEN, BLUE, WHITE = (200, 0, 0), (0, 200, 0), (0, 0, 200), (200, 200, 200)


def panel(colours, z):
    """A rectangle that faces the camera and is twice as wide as high, in rows of `colours`."""
    corners = np.array([[(-2, 1, z), (2, 1, z)], [(-2, -1, z), (2, -1, z)]], float)
    return Surface(corners, np.array(colours, np.uint8).repeat(20, axis=0).repeat(20, axis=1))


def render(surfaces, azimuth=0):
    solid = Solid.join(surfaces, gloss=0, metal=0)
    return solid.render(Viewpoint(azimuth, 0), 60, np.random.default_rng(0))


@given(st.integers(0, 999))
def test_each_pixel_has_the_attributes_of_the_nearest_triangle_that_covers_it(seed):
    rng = np.random.default_rng(seed)
    vertices = rng.uniform((0, 0, -1, 0), (23, 15, 1, 1), (12, 4)).astype(np.float32)
    triangles = np.vstack([np.arange(12).reshape(4, 3), (0, 0, 1)])  # the last has no area
    y, x = np.indices((16, 24)).reshape(2, -1)
    expected, on_edge = np.tile([-2.0, 0], (len(x), 1)), np.zeros(len(x), bool)
    for corners in vertices[triangles[:-1]].astype(float):
        shares = np.linalg.solve([*corners[:, :2].T, np.ones(3)], [x, y, np.ones(len(x))]).T
        values = shares @ corners[:, 2:]
        nearer = (shares.min(axis=1) >= 0) & (values[:, 0] > expected[:, 0])
        expected[nearer] = values[nearer]
        on_edge |= np.abs(shares.min(axis=1)) < 1e-3
    drawn = _rasterise(vertices, triangles, 16, 24).reshape(2, -1).T
    np.testing.assert_allclose(drawn[~on_edge], expected[~on_edge], atol=1e-3)


def test_a_panel_is_rendered_upright_in_its_proportions_and_without_a_seam():
    image = render([panel([[RED, GREEN], [BLUE, WHITE]], 0)])
    assert image.shape[:2] == pytest.approx((30, 60), abs=1)
    assert image[1:-1, 1:-1, 3].min() >= 254  # a float just under 255 is rounded down
    corners = image[[5, 5, -5, -5], [5, -5, 5, -5], :3]
    np.testing.assert_array_equal(corners > 30, np.array([RED, GREEN, BLUE, WHITE]) > 0)


@pytest.mark.parametrize(("azimuth", "colour"), [(0, RED), (180, BLUE)])
def test_the_nearer_surface_hides_the_further(azimuth, colour):
    image = render([panel([[RED]], 0.3), panel([[BLUE]], -0.3)], azimuth)
    assert ((image[2:-2, 2:-2, :3] > 30) == (np.array(colour) > 0)).all()


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.build.__name__)
def test_each_kind_of_object_follows_from_its_seed(kind, photos):
    viewpoint = Viewpoint(0, np.mean(kind.elevations))
    first, again, other = (
        kind.solid(Design([seed], photos)).render(viewpoint, 64, np.random.default_rng(0))
        for seed in (0, 0, 1)
    )
    assert 48 <= max(first.shape[:2]) <= 66
    assert np.array_equal(first, again) and not np.array_equal(first, other)
