"""The inner loop of the kernel search: SG-MRF's log(-E) (eq. 7) for a whole grid of b and ρ.

Leave-one-out needs only two scores for a query: its true class's, and that of the best other class,
its rival. Two shortcuts make this faster than calling `energy.log_energies` for each ρ:

- The terms of all other classes are divided by the term of their nearest view. The rival's sum then
  cannot underflow, so the sums can be compared directly, and only the rival's needs a logarithm.
- Doubling ρ squares each term. So in a chain of doubling values, only the first needs an exp.
"""

import numpy as np

from coilbench.compute.compiled import f32, fast_exp, fast_log, inline, kernel
from coilbench.picture import Array

_WIDTH = 128  # queries in a tile; a constant, so that the compiler can prove that rows are disjoint
_VIEWS = 4  # prototypes that `_add_chains` handles in registers
_MAX_CHAIN = 7  # values of ρ whose terms come from one exp by repeated squaring
_TINY = f32(1e-18)  # the floor of a term, so that its square is still a normal float32


@kernel
def true_and_rival_scores(distances: Array, rhos: Array, starts: Array, class_ids: Array) -> Array:
    """Compute log(-E) of each query's true class, and of its best other class.

    distances : float32 (n, bs, q)
    rhos : float32 (bs, rhos), the values of ρ for each b
    starts : (classes + 1,), where each class begins among the n prototypes
    class_ids : (q,), each query's true class

    Returns float32 (2, bs, rhos, q), with the true class first.
    """
    result = np.empty((2, *rhos.shape, len(class_ids)), f32)
    for left in range(0, len(class_ids), _WIDTH):
        ids = class_ids[left : left + _WIDTH].astype(np.int32)
        for b in range(len(rhos)):
            nearest = _nearest(distances, b, left, starts, ids)
            first = 0
            while first < rhos.shape[1]:
                means = _means(distances, b, left, starts, ids, nearest, f32(2) * rhos[b, first])
                length = _chain_length(rhos[b, first:])
                for row, step in np.ndindex(2, length):
                    out, rate = result[row, b, first + step, left:], f32(2) * rhos[b, first + step]
                    for q in range(len(ids)):
                        out[q] = fast_log(means[row, step, q]) - rate * nearest[row, q]
                first += length
    return result


@inline
def _chain_length(rhos: Array) -> int:
    """The number of leading values of which each is twice the one before."""
    length = 1
    while length < min(_MAX_CHAIN, len(rhos)) and rhos[length] == f32(2) * rhos[length - 1]:
        length += 1
    return length


@kernel
def _nearest(distances: Array, b: int, left: int, starts: Array, ids: Array) -> Array:
    """(2, q): the smallest distance to the true class, and to any other.

    The queries are those from index `left` on, and `ids` holds their true classes.
    """
    nearest = np.full((2, len(ids)), 1e30, f32)
    true, other = nearest[0], nearest[1]
    for k in range(len(starts) - 1):
        class_id = np.int32(k)
        for j in range(starts[k], starts[k + 1]):
            row = distances[j, b, left:]
            for q in range(len(ids)):
                true[q] = min(true[q], row[q] if ids[q] == class_id else f32(1e30))
                other[q] = min(other[q], f32(1e30) if ids[q] == class_id else row[q])
    return nearest


@kernel
def _means(
    distances: Array, b: int, left: int, starts: Array, ids: Array, nearest: Array, rate: float
) -> Array:
    """(2, _MAX_CHAIN, q): the true class's mean term, and the largest mean of any other class.

    A term is exp(-rate · (distance - nearest)), and the rate doubles along the second axis.
    """
    means = np.zeros((2, _MAX_CHAIN, len(ids)), f32)
    sums, shift = np.empty(_MAX_CHAIN * _WIDTH, f32), np.empty(len(ids), f32)
    terms = np.zeros(_VIEWS * _WIDTH, f32)
    for k in range(len(starts) - 1):
        class_id, share = np.int32(k), f32(1 / (starts[k + 1] - starts[k]))
        for q in range(len(ids)):
            shift[q] = nearest[0, q] if ids[q] == class_id else nearest[1, q]
        for i in range(len(sums)):
            sums[i] = 0
        for top in range(starts[k], starts[k + 1], _VIEWS):
            for j in range(top, top + _VIEWS):
                row = distances[min(j, starts[k + 1] - 1), b, left:]
                out = terms[(j - top) * _WIDTH :]
                weight = f32(j < starts[k + 1])  # 0 for the padding after the class's last view
                for q in range(len(ids)):
                    out[q] = weight * fast_exp(max(rate * (shift[q] - row[q]), f32(-40)))
            _add_chains(terms, sums)
        for step in range(_MAX_CHAIN):
            true, rival, total = means[0, step], means[1, step], sums[step * _WIDTH :]
            for q in range(len(ids)):
                mean = total[q] * share
                true[q] += mean if ids[q] == class_id else f32(0)
                rival[q] = max(rival[q], f32(0) if ids[q] == class_id else mean)
    return means


@inline
def _add_chains(terms: Array, sums: Array) -> None:
    """Add four views' terms to the first row of `sums`, their squares to the next, and so on."""
    for q in range(_WIDTH):
        a, b, c, d = terms[q], terms[_WIDTH + q], terms[2 * _WIDTH + q], terms[3 * _WIDTH + q]
        for step in range(_MAX_CHAIN):
            sums[step * _WIDTH + q] += (a + b) + (c + d)
            a, b, c, d = max(a * a, _TINY), max(b * b, _TINY), max(c * c, _TINY), max(d * d, _TINY)
