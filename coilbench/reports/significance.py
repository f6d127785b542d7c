"""Paired significance tests of two settings. All p-values are two-sided.

A difference can come by chance from three sources: the groups of images that happen to be tested,
the training sets of the folds, and the seeds. A permutation test covers the first, and
`with_repeats` adds the other two.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from coilbench.evaluation.ranking import Ranking, batch_size, interleaved
from coilbench.picture import Array

PERMUTATIONS = 9999
"""Of the test on AP50. With up to 13 groups there are fewer, and the test is exact."""

_LEAST_P = 1e-300  # below which a float64 loses its digits
_NEGLIGIBLE = 1e-9  # a standard error, in percentage points, that only rounding leaves


class Repeats(NamedTuple):
    """The standard error that folds or seeds give a difference, with its degrees of freedom."""

    standard_error: float
    freedom: int


def error_test(differences: Array) -> float:
    """The exact paired permutation test on error counts; McNemar's, if each group is one image.

    If the two settings are interchangeable, each group's difference is as likely to have the
    other sign. The distribution of their sum is a convolution of binomials, so no p is too small
    to compute, as it would be for random permutations.

    differences : int (groups,), the first setting's errors in each group less the second's
    """
    differences = differences[differences != 0]
    if not differences.sum():
        return 1.0
    differences = differences // np.gcd.reduce(differences)
    probabilities = np.ones(1)  # of the sums from the least to the greatest, in steps of 2
    for size, count in zip(*np.unique(np.abs(differences), return_counts=True), strict=True):
        binomial = np.zeros(size * count + 1)
        binomial[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        probabilities = np.convolve(_trimmed(probabilities), _trimmed(binomial))
    sums = 2 * np.arange(len(probabilities)) - (len(probabilities) - 1)
    return float(np.clip(probabilities[np.abs(sums) >= abs(differences.sum())].sum(), _LEAST_P, 1))


def _trimmed(probabilities: Array) -> Array:
    """A symmetric distribution without the two tails that have underflowed to 0."""
    tail = int(np.argmax(probabilities > 0))
    return probabilities[tail : len(probabilities) - tail]


def ap50_test(pairs: Sequence[tuple[Ranking, Ranking, Array]]) -> float:
    """The paired permutation test on AP50: the detectors swap their candidates, group by group.

    pairs : for each seed, the two detectors' rankings, and the number of each image's group.
        The statistic is the mean difference over the seeds, which all swap the same groups.
    """
    count = max(int(groups.max()) for *_, groups in pairs) + 1
    if count < 2:
        return 1.0
    # Group n's candidates are group 2n for the first detector, and 2n + 1 for the second.
    both = [(interleaved(a, b), (2 * groups[:, None] + (0, 1)).ravel()) for a, b, groups in pairs]

    def difference(signs: Array, axis: int) -> Array:
        rows = np.atleast_2d(signs)
        first = np.stack([rows > 0, rows < 0], axis=-1).reshape(len(rows), -1)
        values = [each.ap50(groups, first) - each.ap50(groups, ~first) for each, groups in both]
        # Rounding keeps equal differences equal, in whichever order they were summed.
        return np.abs(np.mean(values, axis=0)).round(10).reshape(signs.shape[:-1])

    result = stats.permutation_test(
        (np.ones(count),),
        difference,
        permutation_type="samples",
        vectorized=True,
        n_resamples=PERMUTATIONS,
        batch=batch_size(count),
        alternative="greater",
        random_state=np.random.default_rng(0),
    )
    return float(result.pvalue)


def over_seeds(differences: Array) -> Repeats:
    """From (seeds,) differences of a metric, of which there are at least two."""
    count = len(differences)
    return Repeats(float(differences.std(ddof=1)) / math.sqrt(count), count - 1)


def over_folds(differences: Sequence[Array], sizes: Sequence[Array]) -> Repeats:
    """From each seed's (folds,) differences of a metric, and the sizes of those folds.

    Further seeds train on the same images again, so they do not shrink the standard error.
    """
    variances = [
        values.var(ddof=1) * (counts**2).sum() / counts.sum() ** 2
        for values, counts in zip(differences, sizes, strict=True)
    ]
    return Repeats(math.sqrt(np.mean(variances)), min(map(len, differences)) - 1)


def with_repeats(p: float, difference: float, repeats: Sequence[Repeats]) -> float:
    """Raise a permutation test's `p` by the variation between folds and between seeds.

    Each source alone gives a confidence interval for the `difference`. Their half-widths are added
    in quadrature, which is conservative for any mix of variances (Banerjee's approximation to the
    Behrens-Fisher problem). The result is the level at which that interval reaches zero. Repeats
    that do not vary leave `p` as it is, and no repeat lowers it.
    """
    varying = [each for each in repeats if each.standard_error > _NEGLIGIBLE]
    if not varying:
        return p
    if p >= 1 - _NEGLIGIBLE or not difference:
        return 1.0
    of_groups = abs(difference) / stats.norm.isf(p / 2)  # the standard error that gives this p

    def excess(log_level: float) -> float:
        tail = math.exp(log_level) / 2
        # Student's quantile overflows, or is wrong, far below any level that it could set.
        widths = [e.standard_error * stats.t.isf(max(tail, 1e-100), e.freedom) for e in varying]
        return math.hypot(of_groups * stats.norm.isf(tail), *widths) - abs(difference)

    if excess(math.log(p)) <= 0:
        return p
    return math.exp(optimize.brentq(excess, math.log(p), 0))
