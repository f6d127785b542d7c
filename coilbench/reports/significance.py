"""Whether two settings differ by more than chance, over all the seeds and folds that they share."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from coilbench.picture import Array
from coilbench.reports.keys import ABSENT, settings_table, telling_keys
from coilbench.reports.pivot import main_metric
from coilbench.runs.run import Run

ALL_PAIRS_UP_TO = 20
"""Where more settings share their test images, each is tested against the best alone."""

Repeats = dict[tuple[int, str], Run]
"""The runs of one setting, by their seed and the digest of their test images."""


@dataclass(frozen=True)
class Comparison:
    """means : of the `metric`, for each of the two
    over : how many seeds or folds, in words; empty for one run of each
    only : the images that only the first got wrong, and only the second, for one run of each
    """

    first: str
    second: str
    test: str
    p: float
    metric: str = "error_percent"
    means: tuple[float, ...] = ()
    over: str = ""
    only: tuple[int, ...] = ()


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the images that only one of two runs got wrong."""
    least, both = min(only_first, only_second), only_first + only_second
    return min(1.0, 2 * float(stats.binom.cdf(least, both, 0.5)))


def corrected_t(differences: Array, test_share: float) -> float:
    """The p-value of paired differences over splits of one set (Nadeau and Bengio, 2003).

    The splits share images, so the variance of their mean is taken as s²·(1/n + `test_share`),
    which is the ratio of test to training images. Differences that are all alike say nothing of
    their variance, and get a sign test.
    """
    count, mean = len(differences), float(differences.mean())
    if np.ptp(differences) < 1e-9:
        return 1.0 if abs(mean) < 1e-9 else 2.0 ** (1 - count)
    error = math.sqrt(differences.var(ddof=1) * (1 / count + test_share))
    return 2 * float(stats.t.sf(abs(mean) / error, count - 1))


def crossed_t(differences: Array) -> float:
    """The p-value of differences (seeds, images) of 0 or ±1, where both are random samples.

    The variance of their mean is that of the seeds' means plus that of the images', less what both
    count, and at least either. Its degrees of freedom are Satterthwaite's. Seeds that change
    nothing add no evidence: that is McNemar's test of one.
    """
    if (differences == differences[0]).all():
        return mcnemar(int((differences[0] > 0).sum()), int((differences[0] < 0).sum()))
    mean, (seeds, images) = differences.mean(), differences.shape
    of_seeds, of_images = differences.mean(axis=1), differences.mean(axis=0)
    residuals = differences - of_seeds[:, None] - of_images + mean
    freedoms = np.maximum([seeds - 1, images - 1, (seeds - 1) * (images - 1)], 1)
    squares = [
        ((of_seeds - mean) ** 2).mean(),
        ((of_images - mean) ** 2).mean(),
        (residuals**2).mean(),
    ]
    parts = squares / freedoms
    variance = parts[0] + parts[1] - parts.min()
    if not variance:
        return 1.0
    freedom = max(variance**2 / (parts**2 / freedoms).sum(), seeds - 1)
    return 2 * float(stats.t.sf(abs(mean) / math.sqrt(variance), freedom))


def comparisons(runs: Sequence[Run]) -> list[Comparison]:
    """Of the settings that were tested on the same images, the one with fewer errors first."""
    repeats = _repeats(runs)
    names = sorted(repeats, key=lambda n: np.mean([r.error_percent for r in repeats[n].values()]))
    sharing = defaultdict(list)
    for name in names:
        for digest in dict.fromkeys(digest for _, digest in repeats[name]):
            sharing[digest].append(name)
    pairs = dict.fromkeys(pair for group in sharing.values() for pair in _pairs(group))
    return [_compared(a, b, *_matched(repeats[a], repeats[b])) for a, b in pairs]


def _repeats(runs: Sequence[Run]) -> dict[str, Repeats]:
    """By the keys that tell them apart. A copy is dropped, and a rerun is another setting."""
    settings = settings_table(runs)
    labels = settings[telling_keys(settings)].to_dict("index")
    found: dict[str, Repeats] = defaultdict(dict)
    seen: dict[tuple[str, int], list[str]] = defaultdict(list)
    for index, run in enumerate(runs):
        label = " ".join(f"{k}={v}" for k, v in labels.get(index, {}).items() if v != ABSENT)
        versions = seen[label, run.seed]
        if run.fingerprint not in versions:
            versions.append(run.fingerprint)
            name = label if len(versions) == 1 else f"{label} ({run.folder.name})"
            found[name.strip() or run.folder.name][run.seed, run.provenance["test_digest"]] = run
    return found


def _pairs(group: Sequence[str]) -> Iterator[tuple[str, str]]:
    most = None if len(group) <= ALL_PAIRS_UP_TO else len(group) - 1
    return itertools.islice(itertools.combinations(group, 2), most)


def _matched(first: Repeats, second: Repeats) -> tuple[list[Run], list[Run]]:
    """Pairs on the same test images, seed by seed. A single run meets each of the other's."""
    pairs: list[tuple[Run, ...]] = []
    for digest in sorted({d for _, d in first} & {d for _, d in second}):
        sides = [
            [side[key] for key in sorted(side) if key[1] == digest] for side in (first, second)
        ]
        count = max(map(len, sides))
        pairs += zip(*(side * count if len(side) == 1 else side for side in sides), strict=False)
    return [a for a, _ in pairs], [b for _, b in pairs]


def _compared(first: str, second: str, ours: list[Run], theirs: list[Run]) -> Comparison:
    """By the test that suits the way in which the runs repeat."""
    both, found = (ours, theirs), partial(Comparison, first, second)
    folds = [[fold for run in runs for fold in run.result.get("folds", ())] for runs in both]
    seeds = f"{len(ours)} seeds"
    if all(folds) and len(folds[0]) == len(folds[1]):
        over = f"{len(folds[0]) // len(ours)} folds" + f" × {seeds}" * (len(ours) > 1)
        return _over_splits(found, folds, main_metric(ours + theirs), over)
    if not _same_images(ours):
        results = [[run.result for run in runs] for runs in both]
        return _over_splits(found, results, main_metric(ours + theirs), seeds)
    a, b = (np.array([_wrong(run) for run in runs]) for runs in both)
    if len(ours) == 1:
        only = int((a > b).sum()), int((b > a).sum())
        return found("McNemar", mcnemar(*only), only=only)
    means = 100 * a.mean(), 100 * b.mean()
    return found("t over seeds and images", crossed_t(a - b), means=means, over=seeds)


def _over_splits(
    found: Callable[..., Comparison], splits: list[list[dict[str, Any]]], metric: str, over: str
) -> Comparison:
    """`splits` holds the figures of each split, for the first and for the second."""
    values = np.array([[each[metric] for each in side] for side in splits], float)
    values = values[:, ~np.isnan(values).any(axis=0)]
    share = float(np.mean([each["n_test"] / each["n_train"] for each in splits[0]]))
    p = corrected_t(values[0] - values[1], share)
    return found("corrected resampled t", p, metric, tuple(values.mean(axis=1)), over)


def _same_images(runs: Sequence[Run]) -> bool:
    """By name, as a seed may draw their noise or their scenes anew."""
    return len({(run.n_test, *dict.fromkeys(run.cells("image"))) for run in runs}) == 1


def _wrong(run: Run) -> Array:
    return np.bincount(np.array(run.details["wrong"], int), minlength=run.n_test)
