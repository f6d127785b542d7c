"""The search's inner loop: Σ |x - y|ᵇ for evenly spaced b, each for one more multiplication.

The sums lie in one scratch array, whose rows have a fixed width. So the compiler sees that they do
not overlap, and takes eight queries at once.
"""

import numpy as np

from coilbench.compute.compiled import f32, fast_exp, fast_log, inline, kernel
from coilbench.picture import Array

_WIDTH = 64  # queries
_BINS, _ORDERS = 4, 10  # that are taken together, in registers
_RUN = 12  # neighbouring prototypes, which are mostly empty in the same bins

_POWERS, _FACTORS, _SUMS = 0, _BINS * _WIDTH, 2 * _BINS * _WIDTH
"""Where each part of the scratch begins."""


@kernel
def stepped(queries: Array, prototypes: Array, first: float, step: float, count: int) -> Array:
    """(n, count, q) for queries (bins, q), prototypes (n, bins) and b = first, first + step, ..."""
    bins, width = queries.shape
    result = np.empty((len(prototypes), count, width), f32)
    size = -(-count // _ORDERS) * _ORDERS * _WIDTH
    scratch, shared = np.zeros(_SUMS + size, f32), np.empty(size, f32)
    sums, nothing = scratch[_SUMS:], np.zeros(bins, f32)
    for left in range(0, width, _WIDTH):
        taken, tile = min(_WIDTH, width - left), np.zeros((bins, _WIDTH), f32)
        tile[:, :taken] = queries[:, left : left + taken]
        occupied = np.array([tile[k].any() for k in range(bins)])
        for top in range(0, len(prototypes), _RUN):
            run = prototypes[top : top + _RUN]
            filled = np.array([run[:, k].any() for k in range(bins)])
            own = np.flatnonzero(filled)
            sums[:] = 0
            _add(tile, nothing, np.flatnonzero(occupied & ~filled), first, step, scratch)
            _copy(sums, shared)
            for j in range(len(run)):
                _copy(shared, sums)
                _add(tile, run[j], own, first, step, scratch)
                for b in range(count):
                    _copy(sums[b * _WIDTH :], result[top + j, b, left : left + taken])
    return result


@inline
def _copy(source: Array, target: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def _add(tile: Array, y: Array, bins: Array, first: float, step: float, scratch: Array) -> None:
    """Add the terms of these bins to the sums."""
    for start in range(0, len(bins), _BINS):
        for row in range(_BINS):
            powers, factors = scratch[_POWERS + row * _WIDTH :], scratch[_FACTORS + row * _WIDTH :]
            if start + row >= len(bins):
                powers[:_WIDTH] = 0
                continue
            k = bins[start + row]
            raise_gaps(tile[k], y[k], first, powers)
            if step == first:
                _copy(powers, factors[:_WIDTH])
            else:
                raise_gaps(tile[k], y[k], step, factors)
        for offset in range(_SUMS, len(scratch), _ORDERS * _WIDTH):
            _accumulate(scratch[:_SUMS], scratch[offset:])


@inline
def raise_gaps(xs: Array, y: float, order: float, out: Array) -> None:
    """Fill in |x - y| to the `order`."""
    for q in range(len(xs)):
        out[q] = order * fast_log(abs(xs[q] - y))
    for q in range(len(xs)):  # apart, as one long chain of steps would stall the processor
        out[q] = fast_exp(out[q]) if xs[q] != y else f32(0)


@inline
def _accumulate(terms: Array, sums: Array) -> None:
    """Add `_ORDERS` orders of `_BINS` bins, and leave the powers at the next order."""
    for q in range(_WIDTH):
        a, b, c, d = terms[q], terms[_WIDTH + q], terms[2 * _WIDTH + q], terms[3 * _WIDTH + q]
        by_a, by_b = terms[_FACTORS + q], terms[_FACTORS + _WIDTH + q]
        by_c, by_d = terms[_FACTORS + 2 * _WIDTH + q], terms[_FACTORS + 3 * _WIDTH + q]
        for order in range(_ORDERS):
            sums[order * _WIDTH + q] += (a + b) + (c + d)
            a, b, c, d = a * by_a, b * by_b, c * by_c, d * by_d
        terms[q], terms[_WIDTH + q], terms[2 * _WIDTH + q], terms[3 * _WIDTH + q] = a, b, c, d
