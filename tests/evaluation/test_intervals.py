"""The 95 % intervals of the error and of AP50. The simulations are seeded."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulation import Scenes

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile
from coilbench.evaluation.average_precision import box_figures, matches_by_class
from coilbench.evaluation.intervals import error_interval
from coilbench.evaluation.outcome import Outcome
from coilbench.evaluation.ranking import Ranking
from coilbench.picture import Box, Detection

MIN_COVERAGE = 0.93


@pytest.mark.parametrize("shots", [1, 12])
@pytest.mark.parametrize(("errors", "views"), [(0, 4), (0, 180), (35, 6000), (7, 7), (1, 2)])
def test_repeated_shots_give_the_wilson_interval_of_the_distinct_views(errors, views, shots):
    groups = np.repeat(np.arange(views), shots)
    expected = stats.binomtest(errors, views).proportion_ci(method="wilson")
    assert error_interval(groups < errors, groups) == pytest.approx(100 * np.array(expected))


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1, max_size=60))
def test_an_interval_contains_its_estimate(images):
    groups, wrong = map(np.array, zip(*images, strict=True))
    low, high = error_interval(wrong, np.unique(groups, return_inverse=True)[1])
    assert 0 <= low <= 100 * wrong.mean() <= high <= 100 and low < high


@pytest.mark.parametrize("groups", [4, 16, 100])
@pytest.mark.parametrize("sizes", ["single images", "bursts", "uneven"])
def test_the_error_interval_covers_the_true_rate(groups, sizes):
    """Over a range of rates, as the coverage of any interval for a count jumps with the rate."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(2000):
        rate, group_effect = rng.uniform(0.01, 0.5), rng.choice([0.5, 2, 20])
        shots = {"single images": 1, "bursts": 12, "uneven": rng.geometric(0.15, groups)}[sizes]
        ids = np.repeat(np.arange(groups), shots)
        difficulty = group_effect * rng.normal(size=groups)[ids] + rng.normal(size=len(ids))
        low, high = error_interval(
            difficulty < stats.norm.ppf(rate) * np.hypot(1, group_effect), ids
        )
        covered.append(low <= 100 * rate <= high)
    assert np.mean(covered) >= MIN_COVERAGE


@pytest.mark.parametrize(
    ("groups", "shots", "classes", "objects"),
    [(5, 4, 2, 3), (15, 1, 1, 20), (20, 6, 4, 3), (100, 1, 8, 1), (60, 1, 20, 6)],
)
def test_the_ap50_interval_covers_the_ap50_of_a_huge_test_set(groups, shots, classes, objects):
    rng, covered, widths = np.random.default_rng(0), [], []
    for skill in (0.7, 1.5, 2.5):
        huge = Scenes(rng, 30_000 // objects, 1, classes, objects)
        true = 100 * huge.detected(skill).ap50(0 * huge.groups, np.ones((1, 1)))[0]
        for _ in range(50):
            scenes = Scenes(rng, groups, shots, classes, objects)
            low, high = scenes.detected(skill).interval(scenes.groups)
            covered.append(low <= true <= high)
            widths.append(high - low)
    assert np.mean(covered) >= MIN_COVERAGE
    assert np.mean(widths) < 196 / np.sqrt(groups)  # the width for one coin toss in each group


@given(st.integers(0, 10**6))
def test_resampled_ap50_is_that_of_the_images_repeated(seed):
    rng = np.random.default_rng(seed)

    def box():
        left = 20.0 * rng.integers(4)
        return Box(left, 0, left + 15, 15)

    def scene():
        annotations = [
            Annotation(str(rng.integers(3)), box(), ignored=n > 2)
            for n in range(rng.integers(1, 5))
        ]
        confidences = np.sort(rng.random(rng.integers(12)))[::-1]
        candidates = [Detection(str(rng.integers(4)), confidence=c, box=box()) for c in confidences]
        sample = Sample("", "", ImageFile(Path()), annotations=tuple(annotations))
        return Outcome(sample, candidates, [], [])

    outcomes, groups = [scene() for _ in range(8)], rng.integers(4, size=8)
    counts = np.vstack([np.ones(4, int), rng.integers(3, size=(4, 4))])
    stored = Ranking.from_columns(**Ranking.of(matches_by_class(outcomes)).as_json())
    for count, fast in zip(counts, stored.ap50(groups, counts), strict=True):
        repeated = [each for each, g in zip(outcomes, groups, strict=True) for _ in range(count[g])]
        slow = box_figures(matches_by_class(repeated).values())["ap50"]
        assert np.isnan(fast) if slow is None else 100 * fast == pytest.approx(slow)
