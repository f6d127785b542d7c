"""The search's scores: SG-MRF's log(-E) at every b and ρ, of the own class and the best other.

The terms of all the other classes are taken relative to the nearest of their views. The best one's
sum then cannot underflow, and it alone needs a logarithm.
"""

import numpy as np

from coilbench.compute.compiled import f32, fast_exp, fast_log, inline, kernel
from coilbench.picture import Array

_WIDTH = 128  # queries; fixed, so that the compiler sees that the rows of sums do not overlap
_VIEWS = 4  # that are taken together, in registers
_CHAIN = 7  # values of ρ, each twice the one before, whose terms come from one by squaring
_FLOOR = f32(1e-18)  # of a term, so that its square is still a normal float32


@kernel
def own_and_rival(distances: Array, rhos: Array, starts: Array, truth: Array) -> Array:
    """(2, bs, rhos, q) for distances (n, bs, q), rhos (bs, rhos) and each query's class (q,)."""
    result = np.empty((2, *rhos.shape, len(truth)), f32)
    for left in range(0, len(truth), _WIDTH):
        codes = truth[left : left + _WIDTH].astype(np.int32)
        for b in range(len(rhos)):
            nearest = _nearest(distances, b, left, starts, codes)
            first = 0
            while first < rhos.shape[1]:
                means = _means(distances, b, left, starts, codes, nearest, f32(2) * rhos[b, first])
                links = _links(rhos[b, first:])
                for side, link in np.ndindex(2, links):
                    out, rate = result[side, b, first + link, left:], f32(2) * rhos[b, first + link]
                    for q in range(len(codes)):
                        out[q] = fast_log(means[side, link, q]) - rate * nearest[side, q]
                first += links
    return result


@inline
def _links(rhos: Array) -> int:
    """How many from the first make a chain."""
    links = 1
    while links < min(_CHAIN, len(rhos)) and rhos[links] == f32(2) * rhos[links - 1]:
        links += 1
    return links


@kernel
def _nearest(distances: Array, b: int, left: int, starts: Array, codes: Array) -> Array:
    """(2, q): the least distance in the own class, and in the others."""
    nearest = np.full((2, len(codes)), 1e30, f32)
    own, other = nearest[0], nearest[1]
    for k in range(len(starts) - 1):
        code = np.int32(k)
        for j in range(starts[k], starts[k + 1]):
            row = distances[j, b, left:]
            for q in range(len(codes)):
                own[q] = min(own[q], row[q] if codes[q] == code else f32(1e30))
                other[q] = min(other[q], f32(1e30) if codes[q] == code else row[q])
    return nearest


@kernel
def _means(
    distances: Array, b: int, left: int, starts: Array, codes: Array, nearest: Array, rate: float
) -> Array:
    """(2, _CHAIN, q): the mean term of the own class, and the largest of the others'."""
    means = np.zeros((2, _CHAIN, len(codes)), f32)
    sums, least = np.empty(_CHAIN * _WIDTH, f32), np.empty(len(codes), f32)
    terms = np.zeros(_VIEWS * _WIDTH, f32)
    for k in range(len(starts) - 1):
        code, share = np.int32(k), f32(1 / (starts[k + 1] - starts[k]))
        for q in range(len(codes)):
            least[q] = nearest[0, q] if codes[q] == code else nearest[1, q]
        for i in range(len(sums)):
            sums[i] = 0
        for top in range(starts[k], starts[k + 1], _VIEWS):
            for j in range(top, top + _VIEWS):
                row, out = (
                    distances[min(j, starts[k + 1] - 1), b, left:],
                    terms[(j - top) * _WIDTH :],
                )
                weight = f32(j < starts[k + 1])
                for q in range(len(codes)):
                    out[q] = weight * fast_exp(max(rate * (least[q] - row[q]), f32(-40)))
            _add_chains(terms, sums)
        for link in range(_CHAIN):
            own, rival, total = means[0, link], means[1, link], sums[link * _WIDTH :]
            for q in range(len(codes)):
                mean = total[q] * share
                own[q] += mean if codes[q] == code else f32(0)
                rival[q] = max(rival[q], f32(0) if codes[q] == code else mean)
    return means


@inline
def _add_chains(terms: Array, sums: Array) -> None:
    for q in range(_WIDTH):
        a, b, c, d = terms[q], terms[_WIDTH + q], terms[2 * _WIDTH + q], terms[3 * _WIDTH + q]
        for link in range(_CHAIN):
            sums[link * _WIDTH + q] += (a + b) + (c + d)
            a, b, c, d = (
                max(a * a, _FLOOR),
                max(b * b, _FLOOR),
                max(c * c, _FLOOR),
                max(d * d, _FLOOR),
            )
