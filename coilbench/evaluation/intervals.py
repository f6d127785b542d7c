"""95 % confidence intervals of a rate, where the independent unit is the group of images.

The shots of one burst, the photos of one session and the crops of one image tend to be right or
wrong together, so counting them as independent would make an interval far too narrow. See
docs/methods/confidence-intervals.md.
"""

import math
import statistics

import numpy as np

from coilbench.picture import Array

_Z_95 = statistics.NormalDist().inv_cdf(0.975)


def error_interval(wrong: Array, groups: Array) -> list[float]:
    """The interval of an error rate, as [low, high] in percent.

    wrong : bool (images,) whether each image was answered wrongly
    groups : int (images,) the group of each image, numbered from 0
    """
    sizes, errors, rate = np.bincount(groups), np.bincount(groups, wrong), float(wrong.mean())
    cluster_robust_variance = float(((errors - rate * sizes) ** 2).sum()) / len(wrong) ** 2
    return grouped_wilson_interval(rate, cluster_robust_variance, sizes)


def grouped_wilson_interval(rate: float, variance: float, weights: Array) -> list[float]:
    """Wilson's score interval for grouped data, as [low, high] in percent.

    The result spans two intervals. One has the effective sample size that the measured variance
    implies. The other has the groups as its trials, and so allows for a rare group that is all
    wrong or all right and was not drawn. Both are the plain Wilson interval if each group is one
    image, or if the groups are of equal size and each is all right or all wrong.

    rate : the estimate, from 0 to 1
    variance : the variance of that estimate between test sets with as many groups
    weights : (groups,) how much each group counts in the rate, on any scale
    """
    effective_groups = float(weights.sum() ** 2 / (weights**2).sum())  # Kish's formula
    ends = _wilson(rate, variance, effective_groups)
    if variance > 0 and 0 < rate < 1:
        ends += _wilson(rate, variance, rate * (1 - rate) / variance)
    low, high = max(min(ends), 0.0), min(max(ends), 1.0)
    return [100 * low if rate > 0 else 0.0, 100 * high if rate < 1 else 100.0]


def _wilson(rate: float, variance: float, trials: float) -> list[float]:
    """Wilson's formula, with `variance` in place of rate·(1 − rate)/trials."""
    centre = trials * rate + _Z_95**2 / 2
    half_width = _Z_95 * math.sqrt(trials**2 * variance + _Z_95**2 / 4)
    return [(centre + sign * half_width) / (trials + _Z_95**2) for sign in (-1, 1)]
