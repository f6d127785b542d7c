"""The significance tests: against brute force, and their false-rejection rate by simulation."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulation import Scenes

from coilbench.reports.compare import significance
from coilbench.reports.compare.paired_runs import compare_pairs
from coilbench.reports.compare.significance import (
    StandardError,
    adjust_for_repeats,
    ap50_test,
    error_test,
)
from coilbench.runs.run import Run


def at_most_five_percent(rejections):
    """Whether the rejection rate is at most 5 %, within two standard errors of the simulation."""
    return np.mean(rejections) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / len(rejections))


def stored(result, details):
    run = Run(Path(), result)
    vars(run)["details"] = details
    return run


def classifier(wrong, groups, folds=None):
    """A classification run. For each image: whether it is wrong, its group, and its fold."""
    result = {"error_percent": 100 * wrong.mean(), "n_test": len(wrong)}
    result["seconds"] = {"fit": 0, "predict": 0}
    if folds is not None:
        parts = [wrong[folds == fold] for fold in np.unique(folds)]
        result["folds"] = [{"error_percent": 100 * p.mean(), "n_test": len(p)} for p in parts]
    return stored(result, {"wrong": np.flatnonzero(wrong).tolist(), "groups": groups.tolist()})


def detector(ranking, groups):
    ap50 = 100 * ranking.ap50(0 * groups, np.ones((1, 1)))[0]
    result = {"objective": "detection", "ap50": ap50, "n_test": len(groups)}
    result["seconds"] = {"fit": 0, "predict": 0}
    return stored(result, {"ranking": vars(ranking), "groups": groups.tolist()})


def p_of_wins(wins, folds=None, images=30):
    """The second setting errs on the first `wins[seed]` images, and the first on none."""
    ids = np.arange(images)
    pairs = [(classifier(ids < 0, ids, folds), classifier(ids < n, ids, folds)) for n in wins]
    return compare_pairs("a", "b", pairs).p


@pytest.mark.parametrize(("first", "second"), [(0, 9), (5, 5), (12, 30), (3, 900), (4000, 4300)])
def test_error_test_on_single_images_is_mcnemars_exact_test(first, second):
    expected = stats.binomtest(first, first + second).pvalue
    assert error_test(np.repeat([1, -1, 0], [first, second, 7])) == pytest.approx(
        expected, rel=1e-9, abs=0
    )


@given(st.lists(st.integers(-12, 12), min_size=1, max_size=9))
def test_error_test_equals_brute_force_permutation(differences):
    sums = np.array(list(itertools.product((1, -1), repeat=len(differences)))) @ differences
    assert error_test(np.array(differences)) == pytest.approx(np.mean(abs(sums) >= abs(sums[0])))


@given(st.integers(0, 10**6))
def test_ap50_test_equals_brute_force_permutation(seed):
    scenes = Scenes(np.random.default_rng(seed), 5, 2, 2, 3)
    a, b, groups = scenes.detected(2), scenes.detected(0.5), scenes.groups

    def mixed(kept):
        own, other = kept[groups[a.images]], ~kept[groups[b.images]]
        names = "class_ids", "images", "confidences", "hits"
        columns = {name: np.r_[vars(a)[name][own], vars(b)[name][other]] for name in names}
        return a.from_columns(**vars(a) | columns).ap50(0 * groups, np.ones((1, 1)))[0]

    swaps = np.array(list(itertools.product((True, False), repeat=5)))
    gaps = np.array([abs(mixed(kept) - mixed(~kept)) for kept in swaps])
    assert ap50_test([(a, b, groups)]) == pytest.approx(np.mean(gaps >= gaps[0] - 1e-11))


def test_where_the_seeds_dominate_it_is_students_t_test():
    differences = np.array([3.0, 5.0, 9.0])
    p = adjust_for_repeats(1e-300, differences.mean(), [significance.between_seeds(differences)])
    assert p == pytest.approx(stats.ttest_1samp(differences, 0).pvalue, rel=0.01)


@given(st.floats(1e-300, 1), st.floats(0, 50), st.floats(0, 20), st.integers(1, 30))
def test_repeats_never_lower_p(p, difference, standard_error, dof):
    once, twice = (
        adjust_for_repeats(p, difference, [StandardError(standard_error, dof)] * n) for n in (1, 2)
    )
    assert p * (1 - 1e-6) <= once <= twice * (1 + 1e-6) and twice <= 1


def test_seeds_that_change_nothing_add_no_evidence():
    assert p_of_wins([4]) == p_of_wins([4] * 3) == 0.125
    folds = np.arange(30) % 3
    assert p_of_wins([8], folds) == pytest.approx(p_of_wins([8] * 10, folds))


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5))
def test_more_evidence_never_raises_p(wins):
    """Add a win to every seed, or to the weakest. One in the strongest would widen the spread."""
    weakest, *others = sorted(wins)
    assert p_of_wins([n + 1 for n in wins]) <= p_of_wins(wins)
    assert p_of_wins(wins) <= p_of_wins([weakest - 1, *others])


@pytest.mark.parametrize(
    ("groups", "shots", "folds", "seeds", "seed_effect", "fold_effect"),
    [
        (16, 12, 1, 1, 0, 0),
        (300, 1, 1, 2, 0.4, 0),
        (300, 1, 1, 2, 0.1, 0),
        (300, 1, 1, 5, 0.1, 0),
        (30, 6, 1, 2, 0.4, 0),
        (300, 1, 3, 1, 0, 0.4),
        (30, 6, 3, 2, 0.3, 0.3),
        (60, 3, 5, 6, 0.01, 0.3),
    ],
)
def test_error_test_keeps_its_level(groups, shots, folds, seeds, seed_effect, fold_effect):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(groups), shots)
    of_image = ids % folds

    def setting(difficulty):
        own = rng.normal(size=groups)[ids] + fold_effect * rng.normal(size=folds)[of_image]
        noise = seed_effect * rng.normal(size=(seeds, 1)) + 0.3 * rng.normal(size=(seeds, len(ids)))
        wrong = difficulty + own + noise > 0.7
        return [classifier(each, ids, of_image if folds > 1 else None) for each in wrong]

    def rejects():
        difficulty = rng.normal(size=groups)[ids]
        pairs = list(zip(setting(difficulty), setting(difficulty), strict=True))
        return compare_pairs("a", "b", pairs).p <= 0.05

    assert at_most_five_percent([rejects() for _ in range(400)])


@pytest.mark.parametrize(("of_seeds", "of_images"), [(0, 0), (0.4, 0), (0, 2), (0.2, 2)])
def test_a_real_difference_is_found_with_five_seeds(of_seeds, of_images):
    rng, ids = np.random.default_rng(0), np.arange(300)

    def setting(level):
        odds = level + of_seeds * rng.normal(size=(5, 1)) + of_images * rng.normal(size=300)
        return [classifier(wrong, ids) for wrong in odds + rng.normal(size=(5, 300)) > 0]

    def rejects():
        return compare_pairs("a", "b", list(zip(setting(-1), setting(0), strict=True))).p < 0.05

    assert np.mean([rejects() for _ in range(400)]) > 0.8


@pytest.mark.parametrize(
    ("shots", "seeds", "confidence"),
    [(1, 1, np.positive), (6, 1, np.positive), (1, 1, lambda s: s / 10 + 1), (2, 2, np.positive)],
    ids=["images", "bursts", "another scale of confidence", "two seeds"],
)
def test_ap50_test_keeps_its_level(monkeypatch, shots, seeds, confidence):
    monkeypatch.setattr(significance, "AP50_PERMUTATIONS", 99)
    rng = np.random.default_rng(0)

    def rejects():
        scenes, skills = (
            Scenes(rng, 20, shots, 3, 3),
            1 + (seeds > 1) * rng.normal(0, 0.5, (seeds, 2)),
        )
        rankings = [(scenes.detected(a), scenes.detected(b, confidence)) for a, b in skills]
        pairs = [[detector(each, scenes.groups) for each in pair] for pair in rankings]
        return compare_pairs("a", "b", pairs).p <= 0.05

    assert at_most_five_percent([rejects() for _ in range(300)])


def test_a_better_detector_is_found():
    scenes = Scenes(np.random.default_rng(0), 30, 1, 3, 3)
    assert ap50_test([(scenes.detected(2), scenes.detected(1), scenes.groups)]) < 0.01
