"""Pairing the runs of two settings, and testing them over all the seeds and folds they share."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from coilbench.compute.parallel import thread_map
from coilbench.evaluation.ranking import Ranking
from coilbench.picture import Array
from coilbench.reports import significance
from coilbench.reports.keys import ABSENT, settings_table, telling_keys
from coilbench.reports.summary import main_metric
from coilbench.runs.run import Run

ALL_PAIRS_UP_TO = 20
"""Where more settings share their test images, each is tested against the best alone."""

TestSet = tuple[str, str, int]
"""The digest of the test images, their objective, and how many images or crops that scored."""
Setting = dict[TestSet, list[Run]]
"""The runs that differ only in their seed, by what they were tested on."""
Pairs = Sequence[tuple[Run, Run]]


@dataclass(frozen=True)
class Comparison:
    """A significance test of two settings. Its fields are the keys of `tests` in a report's JSON.

    a, b : the settings, named by the keys that tell them apart; `a` has the better figure
    test : the name of the test
    value_a, value_b : each one's mean of the `metric` over the runs that were paired
    groups, folds, seeds : how many of each the test rests on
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


def comparisons(runs: Sequence[Run]) -> list[Comparison]:
    """Test each pair of settings that had the same test images and the same objective."""
    settings = _settings([run for run in runs if can_be_tested(run)])
    sharing = defaultdict(list)
    for name in sorted(settings, key=lambda name: _mean_loss(settings[name])):
        for test_set in settings[name]:
            sharing[test_set].append(name)
    names = dict.fromkeys(pair for group in sharing.values() for pair in _pairs_of(group))
    return thread_map(
        lambda pair: _compared(*pair, _paired(*(settings[name] for name in pair))),
        list(names),
        None,
        "Testing pairs",
    )


def can_be_tested(run: Run) -> bool:
    """Whether a run has test results. A test on AP50 needs all its candidates as well."""
    has_figure = run.error_percent is not None
    return has_figure and (main_metric(run) != "ap50" or "ranking" in run.details)


def setting_names(runs: Sequence[Run]) -> list[str]:
    """For each run, the keys that tell its setting from the others. A rerun is another setting."""
    table = settings_table(runs)
    labels = table[telling_keys(table)].to_dict("index")
    seen: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)  # names, by fingerprint
    names = []
    for index, run in enumerate(runs):
        label = " ".join(f"{k}={v}" for k, v in labels.get(index, {}).items() if v != ABSENT)
        versions = seen[label, run.seed]
        name = f"{label} ({run.folder.name})" if versions else label
        names.append(versions.setdefault(run.fingerprint, name.strip() or run.result["model"]))
    return names


def _settings(runs: Sequence[Run]) -> dict[str, Setting]:
    """By name, with each one's runs in the order of their seeds. A copy of a run is dropped."""
    found: dict[str, Setting] = defaultdict(lambda: defaultdict(list))
    named = zip(setting_names(runs) if runs else [], runs, strict=True)
    distinct = {(name, run.seed): run for name, run in named}
    for (name, _), run in sorted(distinct.items(), key=lambda item: item[0][1]):
        found[name][run.provenance["test_digest"], run.objective, run.n_test].append(run)
    return found


def _mean_loss(setting: Setting) -> float:
    runs = [run for of_test_set in setting.values() for run in of_test_set]
    return float(np.mean([-r.ap50 if main_metric(r) == "ap50" else r.error_percent for r in runs]))


def _pairs_of(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    most = None if len(names) <= ALL_PAIRS_UP_TO else len(names) - 1
    return itertools.islice(itertools.combinations(names, 2), most)


def _paired(first: Setting, second: Setting) -> Pairs:
    """Runs on the same test images, seed by seed. A single run meets each of the other's."""
    pairs: list[tuple[Run, Run]] = []
    for test_set in sorted(first.keys() & second.keys()):
        a, b = first[test_set], second[test_set]
        if len(a) == 1 or len(b) == 1:
            pairs += itertools.product(a, b)
        else:  # equal seeds meet first, as they may share their random draws
            shared = {run.seed for run in a} & {run.seed for run in b}
            a, b = (sorted(side, key=lambda run: run.seed not in shared) for side in (a, b))
            pairs += zip(a, b, strict=False)
    metric = min(main_metric(run) for run, _ in pairs)  # a hold-out may have no object, and no AP50
    return [pair for pair in pairs if main_metric(pair[0]) == metric]


def _compared(a: str, b: str, pairs: Pairs) -> Comparison:
    metric, groups = main_metric(pairs[0][0]), _group_ids(pairs)
    values = np.array([[run.figure(metric) for run in pair] for pair in pairs], float)
    differences = values[:, 0] - values[:, 1]
    test, p = (_on_ap50 if metric == "ap50" else _on_errors)(pairs, groups)
    folds = _fold_differences(pairs, metric)
    repeats = {"folds": significance.over_folds(*zip(*folds, strict=True))} if folds else {}
    if len(pairs) > 1:
        repeats["seeds"] = significance.over_seeds(differences)
    if repeats:
        test += f", with the variance between {' and '.join(repeats)}"
        p = significance.with_repeats(p, float(differences.mean()), list(repeats.values()))
    counts = max(map(np.max, groups)) + 1, len(pairs[0][0].result.get("folds", [0])), len(pairs)
    return Comparison(a, b, metric, test, p, *values.mean(axis=0).tolist(), *map(int, counts))


def _group_ids(pairs: Pairs) -> list[Array]:
    """For each pair, the number of each test image's group. A group keeps it from seed to seed.

    Where the two runs grouped the images differently, each one's groups are kept whole.
    """
    names = DisjointSet(name for pair in pairs for run in pair for name in run.groups)
    for a, b in pairs:
        for ours, theirs in zip(a.groups, b.groups, strict=True):
            names.merge(ours, theirs)
    numbers: dict[str, int] = {}
    return [
        np.array([numbers.setdefault(names[name], len(numbers)) for name in run.groups])
        for run, _ in pairs
    ]


def _on_errors(pairs: Pairs, groups: Sequence[Array]) -> tuple[str, float]:
    differences = np.zeros(max(map(np.max, groups)) + 1, int)
    for (a, b), ids in zip(pairs, groups, strict=True):
        np.add.at(differences, ids[a.details["wrong"]], 1)
        np.add.at(differences, ids[b.details["wrong"]], -1)
    by_image = len(pairs) == 1 and len(differences) == len(groups[0])
    name = "McNemar's exact test" if by_image else "exact paired permutation test over groups"
    return name, significance.error_test(differences)


def _on_ap50(pairs: Pairs, groups: Sequence[Array]) -> tuple[str, float]:
    rankings = [
        (
            Ranking.from_columns(**a.details["ranking"]),
            Ranking.from_columns(**b.details["ranking"]),
            ids,
        )
        for (a, b), ids in zip(pairs, groups, strict=True)
    ]
    return "paired permutation test over groups", significance.ap50_test(rankings)


def _fold_differences(pairs: Pairs, metric: str) -> list[tuple[Array, Array]]:
    """For each pair that was cross-validated, the difference in each fold and the folds' sizes."""
    found = []
    for a, b in pairs:
        sizes = np.array([fold["n_test"] for fold in a.result.get("folds", ())])
        ours, theirs = (np.array(run.fold_figures(metric), float) for run in (a, b))
        if len(ours) == len(theirs) and (known := ~np.isnan(ours - theirs)).sum() > 1:
            found.append(((ours - theirs)[known], sizes[known]))
    return found
