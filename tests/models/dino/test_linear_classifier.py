"""The gallery's linear classifier and its colour histogram, against slow and obvious ones."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from coilbench.models.dino.descriptors import _BIN_CENTRES, COLOUR_BINS, colour_histogram
from coilbench.models.dino.linear_classifier import _RIDGE, LinearClassifier

WIDTH = 20 + COLOUR_BINS


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(0, 99))
def test_the_scores_are_those_of_ridge_regression_with_balanced_classes(sizes, seed):
    rng = np.random.default_rng(seed)
    by_class, query = [rng.normal(0, 0.1, (n, WIDTH)) for n in sizes], rng.normal(0, 0.1, WIDTH)
    indicators, weights = (
        np.repeat(e, sizes, 0) for e in (np.eye(len(sizes)), 1 / np.array(sizes))
    )
    expected = Ridge(_RIDGE).fit(np.vstack(by_class), indicators, weights).predict([query]).ravel()
    score = LinearClassifier.fit(by_class).score
    scores = np.array([score(n, query[:20], query[20:], True) for n in range(len(sizes))])
    np.testing.assert_allclose(scores + 1 / len(sizes), expected, atol=1e-4)


def test_without_the_colour_cue_the_histogram_counts_for_no_class():
    rng = np.random.default_rng(0)
    classifier, pooled = LinearClassifier.fit(rng.random((3, 4, WIDTH))), rng.random(20)
    for use_colour in (False, True):
        first, second = (classifier.score(0, pooled, h, use_colour) for h in np.eye(2, COLOUR_BINS))
        assert np.allclose(first, second) != use_colour


@given(st.integers(0, 99))
def test_the_histogram_splits_each_colour_between_its_nearest_bins(seed):
    rng = np.random.default_rng(seed)
    colours, weights = rng.normal(0, 2.5, (6, 10)), rng.random(6) + 0.01

    def share(channel, index):
        centres = _BIN_CENTRES[channel]
        return np.interp(colours[:, channel], centres, np.arange(len(centres)) == index)

    bins = product(*(range(len(each)) for each in _BIN_CENTRES))
    expected = [
        np.average(share(0, i) * share(1, j) * share(2, k), weights=weights) for i, j, k in bins
    ]
    np.testing.assert_allclose(colour_histogram(colours, weights) ** 2, expected, atol=1e-6)
