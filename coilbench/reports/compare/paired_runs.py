"""Pairing the runs of two settings, and testing them over all the seeds and folds they share."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from coilbench.compute.parallel import thread_map
from coilbench.evaluation.ranking import Ranking
from coilbench.picture import Array
from coilbench.reports.compare import significance
from coilbench.reports.compare.config_keys import config_table, describe, distinguishing_keys
from coilbench.reports.metrics import is_detection, main_metric
from coilbench.runs.run import Run

MAX_SETTINGS_FOR_ALL_PAIRS = 20
"""If more settings than this share a test set, each is tested only against the best of them."""

_RunsByTestSet = dict[tuple[str, str, int], list[Run]]
"""One setting's runs, by the digest of their test images, their objective and their `n_test`."""
_RunPairs = Sequence[tuple[Run, Run]]


@dataclass(frozen=True)
class Comparison:
    """The significance test of two settings. Its fields are the keys of `tests` in the JSON.

    a, b : the names of the settings; `a` has the better mean over all its runs
    test : the name of the test
    p : the two-sided p-value
    value_a, value_b : each setting's mean of the `metric`, over the runs that were paired
    groups, folds, seeds : how many groups of images, folds and pairs of runs the test rests on
    """

    a: str
    b: str
    metric: str
    test: str
    p: float
    value_a: float
    value_b: float
    groups: int
    folds: int
    seeds: int


def compare_settings(runs: Sequence[Run]) -> list[Comparison]:
    """Test each pair of settings that had the same test images and the same objective."""
    settings = _group_by_setting([run for run in runs if is_comparable(run)])
    rankings = defaultdict(list)  # for each test set, the names of its settings, best first
    for name in sorted(settings, key=lambda name: _mean_loss(settings[name])):
        for test_set in settings[name]:
            rankings[test_set].append(name)
    name_pairs = dict.fromkeys(
        (a, b)
        for names in rankings.values()
        for a, b in itertools.combinations(names, 2)
        if a == names[0] or len(names) <= MAX_SETTINGS_FOR_ALL_PAIRS
    )
    jobs = [(a, b, _pair_runs(settings[a], settings[b])) for a, b in name_pairs]
    return thread_map(lambda job: compare_pairs(*job), jobs, None, "Testing pairs")


def compare_pairs(a: str, b: str, pairs: _RunPairs) -> Comparison:
    """Test the settings named `a` and `b` on their main metric.

    pairs : for each seed, a run of `a` and a run of `b` on the same test images
    """
    metric, group_ids = main_metric(pairs[0][0]), _group_ids(pairs)
    n_groups = int(max(map(np.max, group_ids))) + 1
    values = np.array([[run.figure(metric) for run in pair] for pair in pairs], float)
    differences = values[:, 0] - values[:, 1]
    if metric == "ap50":
        rankings = [[Ranking.from_columns(**r.details["ranking"]) for r in pair] for pair in pairs]
        per_seed = [(x, y, ids) for (x, y), ids in zip(rankings, group_ids, strict=True)]
        test, p = "paired permutation test over groups", significance.ap50_test(per_seed)
    else:
        per_image = len(pairs) == 1 and n_groups == len(group_ids[0])
        test = "McNemar's exact test" if per_image else "exact paired permutation test over groups"
        p = significance.error_test(_error_differences(pairs, group_ids, n_groups))
    repeats = {}
    if folds := _fold_differences(pairs, metric):
        repeats["folds"] = significance.between_folds(folds)
    if len(pairs) > 1:
        repeats["seeds"] = significance.between_seeds(differences)
    if repeats:
        test += f", with the variance between {' and '.join(repeats)}"
        p = significance.adjust_for_repeats(p, float(differences.mean()), list(repeats.values()))
    n_folds, (mean_a, mean_b) = len(pairs[0][0].result.get("folds", [0])), values.mean(0).tolist()
    return Comparison(a, b, metric, test, p, mean_a, mean_b, n_groups, n_folds, len(pairs))


def is_comparable(run: Run) -> bool:
    """Whether a run was tested and, if it is a detection run, stored its ranked candidates."""
    return run.error_percent is not None and (not is_detection(run) or "ranking" in run.details)


def setting_names(runs: Sequence[Run]) -> list[str]:
    """Name each run's setting by the config values that tell it from the other settings.

    A rerun with the same config and seed but another fingerprint, as after a change to a user's
    code, counts as a further setting, and has its folder's name appended.
    """
    configs, names = config_table(runs), []
    seen: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)  # names, by fingerprint
    for run, label in zip(runs, describe(configs[distinguishing_keys(configs)]), strict=True):
        versions = seen[label, run.seed]
        name = f"{label} ({run.folder.name})" if versions else label
        names.append(versions.setdefault(run.fingerprint, name.strip() or run.result["model"]))
    return names


def _group_by_setting(runs: Sequence[Run]) -> dict[str, _RunsByTestSet]:
    """Group runs by the name of their setting, in order of seed. A copy of a run is dropped."""
    settings: dict[str, _RunsByTestSet] = defaultdict(lambda: defaultdict(list))
    named = zip(setting_names(runs) if runs else [], runs, strict=True)
    distinct = {(name, run.seed): run for name, run in named}
    for (name, _), run in sorted(distinct.items(), key=lambda item: item[1].seed):
        settings[name][run.provenance["test_digest"], run.objective, run.n_test].append(run)
    return settings


def _mean_loss(setting: _RunsByTestSet) -> float:
    """The mean error or negated AP50, by which settings sort with the best first."""
    runs = itertools.chain(*setting.values())
    return float(np.mean([-run.ap50 if is_detection(run) else run.error_percent for run in runs]))


def _pair_runs(first: _RunsByTestSet, second: _RunsByTestSet) -> _RunPairs:
    """Pair two settings' runs on each test set. A lone run is paired with each of the other's."""
    pairs: list[tuple[Run, Run]] = []
    for test_set in sorted(first.keys() & second.keys()):
        a, b = first[test_set], second[test_set]
        if len(a) == 1 or len(b) == 1:
            pairs += itertools.product(a, b)
        else:  # equal seeds are paired first, as they may share their random draws
            shared = {run.seed for run in a} & {run.seed for run in b}
            a, b = (sorted(side, key=lambda run: run.seed not in shared) for side in (a, b))
            pairs += zip(a, b, strict=False)
    # Some seed's hold-out may have no object, and so no AP50. Drop it if other seeds have one.
    return [pair for pair in pairs if is_detection(pair[0])] or pairs


def _group_ids(pairs: _RunPairs) -> list[Array]:
    """For each pair, (images,) the id of each test image's group, consistent across the pairs.

    Where two runs grouped the images differently, overlapping groups are merged.
    """
    groups = DisjointSet(name for pair in pairs for run in pair for name in run.groups)
    for a, b in pairs:
        for name_a, name_b in zip(a.groups, b.groups, strict=True):
            groups.merge(name_a, name_b)
    ids: dict[str, int] = {}
    return [np.array([ids.setdefault(groups[g], len(ids)) for g in run.groups]) for run, _ in pairs]


def _error_differences(pairs: _RunPairs, group_ids: Sequence[Array], n_groups: int) -> Array:
    """(groups,) the first setting's errors in each group minus the second's, summed over seeds."""
    differences = np.zeros(n_groups, int)
    for (a, b), ids in zip(pairs, group_ids, strict=True):
        np.add.at(differences, ids[a.details["wrong"]], 1)
        np.add.at(differences, ids[b.details["wrong"]], -1)
    return differences


def _fold_differences(pairs: _RunPairs, metric: str) -> list[tuple[Array, Array]]:
    """For each cross-validated pair, (folds,) the metric's difference and (folds,) their sizes."""
    folds = []
    for a, b in pairs:
        sizes = np.array([fold["n_test"] for fold in a.result.get("folds", ())])
        first, second = (np.array(run.fold_figures(metric), float) for run in (a, b))
        if len(first) == len(second) and (known := ~np.isnan(first - second)).sum() > 1:
            folds.append(((first - second)[known], sizes[known]))
    return folds
