"""Paired significance tests of two settings. All p-values are two-sided.

A difference can arise by chance from three sources: the groups of images that happen to be tested,
the training sets of the folds, and the seeds. A permutation test, `error_test` or `ap50_test`,
covers the first, and `adjust_for_repeats` adds the other two.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from coilbench.evaluation.ranking import Ranking, batch_size, interleaved
from coilbench.picture import Array

AP50_PERMUTATIONS = 9999
"""With up to 13 groups there are fewer distinct permutations than this, and the test is exact."""

_MIN_P = 1e-300  # a float64 starts to lose digits not far below this
_MIN_STUDENT_TAIL = 1e-100  # SciPy's t quantile overflows or is wrong for far smaller tails
_ROUNDING_ERROR = 1e-9  # a difference, a standard error or a 1 - p that counts as zero


class StandardError(NamedTuple):
    """The standard error that folds or seeds give a difference, with its degrees of freedom."""

    value: float
    dof: int


def error_test(differences: Array) -> float:
    """Return the p-value of the exact paired permutation test on error counts.

    If the two settings are interchangeable, each group's difference is equally likely to have the
    other sign. The null distribution of the sum is then a convolution of binomials, which resolves
    far smaller p-values than random permutations could. With one image in each group, this is
    McNemar's exact test.

    differences : int (groups,) the first setting's errors in each group minus the second's
    """
    differences = differences[differences != 0]
    if not differences.sum():
        return 1.0
    differences = differences // np.gcd.reduce(differences)
    probabilities = np.ones(1)  # of each possible sum, from the lowest up in steps of 2
    for size, count in zip(*np.unique(np.abs(differences), return_counts=True), strict=True):
        binomial = np.zeros(size * count + 1)
        binomial[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        probabilities = np.convolve(_trim_zero_tails(probabilities), _trim_zero_tails(binomial))
    sums = 2 * np.arange(len(probabilities)) - (len(probabilities) - 1)
    return float(np.clip(probabilities[np.abs(sums) >= abs(differences.sum())].sum(), _MIN_P, 1))


def _trim_zero_tails(probabilities: Array) -> Array:
    """Drop the two tails of a symmetric distribution that have underflowed to 0."""
    tail = int(np.argmax(probabilities > 0))
    return probabilities[tail : len(probabilities) - tail]


def ap50_test(pairs: Sequence[tuple[Ranking, Ranking, Array]]) -> float:
    """Return the p-value of the paired permutation test on AP50.

    A permutation swaps the two detectors' candidates in some of the groups, the same ones for every
    seed. The statistic is the absolute value of the mean difference in AP50 over the seeds.

    pairs : for each seed, the two detectors' rankings and (images,) the id of each image's group
    """
    n_groups = max(int(group_ids.max()) for *_, group_ids in pairs) + 1
    if n_groups < 2:
        return 1.0
    # One ranking holds both detectors' candidates: those of group n become group 2n for the first
    # detector and 2n + 1 for the second. A permutation then selects one group of each such couple.
    merged = [(interleaved(a, b), (2 * ids[:, None] + (0, 1)).ravel()) for a, b, ids in pairs]

    def statistic(signs: Array, axis: int) -> Array:
        rows = np.atleast_2d(signs)  # (permutations, groups), with -1 where a group is swapped
        first = np.stack([rows > 0, rows < 0], axis=-1).reshape(len(rows), -1)
        differences = [both.ap50(ids, first) - both.ap50(ids, ~first) for both, ids in merged]
        # Rounding keeps equal differences equal, in whichever order they were summed.
        return np.abs(np.mean(differences, axis=0)).round(10).reshape(signs.shape[:-1])

    result = stats.permutation_test(
        (np.ones(n_groups),),
        statistic,
        permutation_type="samples",
        vectorized=True,
        n_resamples=AP50_PERMUTATIONS,
        batch=batch_size(n_groups),
        alternative="greater",
        random_state=np.random.default_rng(0),
    )
    return float(result.pvalue)


def between_seeds(differences: Array) -> StandardError:
    """Return the standard error of the mean of (seeds,) differences, for two or more seeds."""
    count = len(differences)
    return StandardError(float(differences.std(ddof=1)) / math.sqrt(count), count - 1)


def between_folds(folds: Sequence[tuple[Array, Array]]) -> StandardError:
    """Return the standard error of a difference that pools folds, each weighted by its size.

    Further seeds train on the same images again, so they do not shrink it.

    folds : for each seed, (folds,) the differences of a metric and (folds,) the folds' sizes
    """
    variances = [values.var(ddof=1) * (n**2).sum() / n.sum() ** 2 for values, n in folds]
    dof = min(len(values) for values, _ in folds) - 1
    return StandardError(math.sqrt(np.mean(variances)), dof)


def adjust_for_repeats(p: float, difference: float, repeats: Sequence[StandardError]) -> float:
    """Return a permutation test's `p`, raised for the variation between folds and between seeds.

    Each source of chance alone gives a confidence interval for the difference. Their half-widths
    are added in quadrature, which is conservative for any mix of variances (Banerjee's
    approximation to the Behrens-Fisher problem). The result is the significance level at which the
    combined interval reaches zero. It is never below `p`, and equals it if the repeats do not vary.

    difference : the mean difference of the metric between the two settings
    repeats : the results of `between_folds` and `between_seeds`, in the metric's unit
    """
    varying = [error for error in repeats if error.value > _ROUNDING_ERROR]
    if not varying:
        return p
    if p >= 1 - _ROUNDING_ERROR or abs(difference) <= _ROUNDING_ERROR:
        return 1.0
    between_groups = abs(difference) / stats.norm.isf(p / 2)  # the standard error that gives this p

    def overshoot(log_level: float) -> float:
        """How far the combined interval reaches past zero at this significance level."""
        tail = math.exp(log_level) / 2
        widths = [value * stats.t.isf(max(tail, _MIN_STUDENT_TAIL), dof) for value, dof in varying]
        return math.hypot(between_groups * stats.norm.isf(tail), *widths) - abs(difference)

    if overshoot(math.log(p)) <= 0:
        return p
    return math.exp(optimize.brentq(overshoot, math.log(p), 0))
