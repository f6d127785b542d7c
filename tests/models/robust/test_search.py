"""The tiling and the cluster index, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coilbench.models.robust.geometry import make_poses
from coilbench.models.robust.proposals.cluster_index import ClusterIndex, l2_normalise
from coilbench.models.robust.search.tiles import tiles_of
from coilbench.models.robust.settings import RobustSettings
from coilbench.models.scene.bank import TemplateBank
from coilbench.picture import Picture


@pytest.fixture(scope="module")
def tiles():
    noise = np.random.default_rng(0).integers(0, 256, (150, 230), np.uint8)
    return list(tiles_of(Picture(np.kron(noise, np.ones((10, 10), np.uint8))), 28, 2300, False))


@given(st.floats(0, 2300), st.floats(0, 1500), st.floats(28, 700))
def test_any_object_lies_wholly_in_some_tile(tiles, x, y, sqrt_area):
    pose = make_poses(np.array([[x, y]]), np.array([sqrt_area]), 0)
    reach = np.clip([(x, y)] + 1.15 * sqrt_area * np.array([[-1], [1]]), 3, (2297, 1497))

    def holds(tile):
        corners = (reach - tile.origin) / tile.pixel_size
        within = (corners >= 0).all() and (corners <= tile.plane.shape[::-1]).all()
        return (
            within
            and tile.in_core(pose)[0]
            and tile.sqrt_area_range[0] <= sqrt_area <= tile.sqrt_area_range[1]
        )

    assert any(map(holds, tiles))


@given(st.integers(0, 999), st.integers(1, 16))
def test_the_cluster_index_gives_the_best_templates_of_the_nearest_clusters(seed, probes):
    rng = np.random.default_rng(seed)
    vectors, codes = (
        l2_normalise(rng.standard_normal((200, 8), "f4")),
        rng.standard_normal((150, 8), "f4"),
    )
    index = ClusterIndex(
        TemplateBank(2, np.eye(8, dtype="f4"), vectors), RobustSettings(screen=16, probes=probes)
    )
    sqrt_areas, ranges = rng.uniform(1, 2, 150), np.sort(rng.uniform(0, 3, (200, 2)))
    clusters = np.repeat(np.arange(16), np.diff(index.starts))[np.argsort(index.order)]
    near = codes @ index.centroids.coefficients.T
    ranked = np.sort(np.pad(near, [(0, 0), (0, 1)], constant_values=-99))[:, ::-1]
    tried = (near >= ranked[:, probes - 1, None])[:, clusters]
    tried &= (ranges[:, 0] <= sqrt_areas[:, None]) & (sqrt_areas[:, None] <= ranges[:, 1])
    expected = np.sort(np.where(tried, codes @ vectors.T, -1e30).reshape(150, 50, 4).max(axis=2))[
        :, :-5:-1
    ]
    untied = ranked[:, probes - 1] - ranked[:, probes] > 1e-3
    asked = codes, index.probes(codes), sqrt_areas, ranges
    ids, scores = index.best_templates(*asked, 4)
    np.testing.assert_allclose(index.best_scores(*asked), scores[:, 0], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(scores[untied], expected[untied], rtol=1e-4, atol=1e-4)
    kept = scores > -1e29
    np.testing.assert_allclose(
        np.take_along_axis(codes @ vectors.T, ids, 1)[kept], scores[kept], atol=1e-4
    )
