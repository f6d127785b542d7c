import numpy as np
import pytest
from scipy import stats

from coilbench.reports.significance import comparisons, corrected_t, crossed_t, mcnemar
from coilbench.runs.run import Run


@pytest.mark.parametrize(("first", "second"), [(0, 9), (5, 5), (12, 30)])
def test_mcnemar_is_the_exact_binomial_test(first, second):
    assert mcnemar(first, second) == pytest.approx(stats.binomtest(first, first + second).pvalue)


def test_the_corrected_test_is_the_paired_one_with_a_larger_variance():
    differences = np.random.default_rng(0).normal(1, 1, 10)
    paired = stats.ttest_1samp(differences, 0)
    assert corrected_t(differences, 0) == pytest.approx(paired.pvalue)
    assert corrected_t(differences, 0.3) == pytest.approx(2 * stats.t.sf(paired.statistic / 2, 9))
    assert (corrected_t(np.zeros(3), 0.5), corrected_t(np.ones(3), 0.5)) == (1, 0.25)


@pytest.mark.parametrize(("of_seeds", "of_images"), [(0, 0), (0.4, 0), (0, 2), (0.2, 2)])
def test_seeds_and_images_both_count_as_chance(of_seeds, of_images):
    rng = np.random.default_rng(0)

    def wrong(level):
        odds = level + of_seeds * rng.normal(size=(5, 1)) + of_images * rng.normal(size=300)
        return (odds + rng.normal(size=(5, 300)) > 0).astype(int)

    def rejected(level):
        return np.mean([crossed_t(wrong(-1) - wrong(level)) < 0.05 for _ in range(400)])

    assert rejected(-1) < 0.075
    assert rejected(0) > 0.8


def test_seeds_that_change_nothing_add_no_evidence():
    once = np.repeat([1, -1, 0], [7, 2, 90])
    assert crossed_t(np.tile(once, (10, 1))) == mcnemar(7, 2)


@pytest.mark.parametrize(
    ("split", "seeds", "test", "over"),
    [
        ("dataset.test=test", 1, "McNemar", ""),
        ("dataset.test=test", 3, "t over seeds and images", "3 seeds"),
        ("dataset.test_share=0.4", 3, "corrected resampled t", "3 seeds"),
        ("dataset.folds=3", 1, "corrected resampled t", "3 folds"),
        ("dataset.folds=3", 2, "corrected resampled t", "3 folds × 2 seeds"),
    ],
)
def test_two_settings_get_one_test_over_all_their_runs(
    cli, class_folders, split, seeds, test, over
):
    class_folders("train"), class_folders("test", [3, 9, 15])
    common = "dataset=folder", "dataset.train=train", split, "model=nearest", "corrupt.noise=40"
    runs = {
        f"features={features}": [
            Run.read(cli.run(*common, f"features={features}", f"seed={seed}").folder)
            for seed in range(seeds)
        ]
        for features in ("pixels", "shape")
    }
    (found,) = comparisons([run for each in runs.values() for run in each])
    assert (found.test, found.over, {found.first, found.second}) == (test, over, set(runs))
    splits = [
        [each for run in runs[name] for each in run.result.get("folds", [run.result])]
        for name in (found.first, found.second)
    ]
    errors = np.array([[each["error_percent"] for each in side] for side in splits])
    assert errors[0].mean() < errors[1].mean()
    if over:
        assert found.means == pytest.approx(errors.mean(axis=1))
    if "corrected" in test:
        share = np.mean([each["n_test"] / each["n_train"] for each in splits[0]])
        assert found.p == pytest.approx(corrected_t(errors[0] - errors[1], share))
