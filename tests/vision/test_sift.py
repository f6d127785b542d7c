"""SIFT extraction, and matching against exhaustive search."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from coilbench.vision import sift


def random_vectors(rng, count):
    return sift.root_sift(rng.integers(0, 255, (count, 128), np.uint8))


def texture():
    coarse = np.random.default_rng(0).integers(0, 255, (20, 25), np.uint8)
    return cv2.resize(coarse, (200, 160), interpolation=cv2.INTER_CUBIC)


def test_matches_recover_a_planted_rotation():
    image = texture()
    before, after = (sift.extract_sift(each, 0.02) for each in (image, np.rot90(image).copy()))
    sources, targets = sift.mutual_matches(
        sift.root_sift(before.descriptors), sift.root_sift(after.descriptors), 0.8
    )
    x, y = before.points[sources].T
    errors = np.abs(after.points[targets] - np.column_stack([y, 199 - x])).max(axis=1)
    assert len(errors) > 100 and (errors < 1).mean() > 0.95


def test_the_number_of_keypoints_can_be_limited():
    assert 20 <= len(sift.extract_sift(texture(), 0.02, max_keypoints=20).points) < 25


def test_a_plain_image_has_no_keypoints_and_no_neighbours():
    points, descriptors = sift.extract_sift(np.zeros((40, 40), np.uint8), 0.02)
    assert (points.shape, descriptors.shape) == ((0, 2), (0, 128))
    index = sift.DescriptorIndex(random_vectors(np.random.default_rng(0), 9), trees=4, seed=0)
    assert [each.shape for each in index.search(sift.root_sift(descriptors), 3, 32)] == [(0, 3)] * 2


def test_a_thorough_search_of_a_small_index_gives_all_the_squared_distances():
    rng = np.random.default_rng(0)
    known, queries = random_vectors(rng, 10), random_vectors(rng, 5)
    nearest, distances = sift.DescriptorIndex(known, trees=4, seed=0).search(queries, 12, 500)
    expected = cdist(queries, known, "sqeuclidean")
    np.testing.assert_array_equal(nearest, expected.argsort(axis=1))
    np.testing.assert_allclose(distances, np.sort(expected, axis=1), rtol=1e-4)


def test_the_ratio_test_passes_over_neighbours_of_the_nearest_class():
    distances, class_ids = np.array([[1.0, 2, 3]] * 3), np.array([[0, 1, 0], [2, 2, 0], [1, 1, 1]])
    assert sift.other_class_distances(distances, class_ids).tolist() == [2, 3, np.inf]


@given(st.integers(0, 999))
def test_mutual_matches_are_those_of_the_distances(seed):
    rng = np.random.default_rng(seed)
    references, queries = random_vectors(rng, 12), random_vectors(rng, 15)
    distances, expected = cdist(references, queries), []
    for query, column in enumerate(distances.T):
        first, second = column.argsort()[:2]
        if distances[first].argmin() == query and column[first] < 0.97 * column[second]:
            expected.append((first, query))
    assert list(zip(*sift.mutual_matches(references, queries, 0.97), strict=True)) == expected
