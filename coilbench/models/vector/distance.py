"""The distance of the generalised Gaussian kernel (eq. 8): d(x, y) = Σ |xᵃ - yᵃ|ᵇ.

Queries lie along the last axis of every array, where the compiler can take eight at once.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from coilbench.checks.settings import Between
from coilbench.compute.compiled import f32, fast_exp, fast_log, kernel
from coilbench.models.vector.stepped import raise_gaps, stepped
from coilbench.picture import Array

Exponent = Annotated[float, Between(0.01, 1)]

_STEADY_BINS = 256  # beyond which float64 would double the time of a run's test


def signed_power(values: Array, a: float) -> Array:
    """float32 xᵃ, continued to negative x as -|x|ᵃ."""
    return _signed_power(np.ascontiguousarray(values, f32), f32(a))


def _precise_power(values: Array, a: float) -> Array:
    return np.ascontiguousarray(np.sign(values) * np.abs(values, dtype=float) ** a, f32)


class Distances:
    """Distances to fixed prototypes (n, bins), for one `a` and any number of `b`.

    steady : a query's result must not depend on its batch. With b = 2 it does in float32, in the
        fifth digit, so up to `_STEADY_BINS` the powers and their product are taken in float64.
    """

    def __init__(self, prototypes: Array, a: float, steady: bool = False) -> None:
        self.a = a
        self.used = prototypes.any(axis=0)  # most bins of a fine histogram are empty in all
        precise = steady and prototypes.shape[1] <= _STEADY_BINS
        self.power = _precise_power if precise else signed_power
        self.prototypes = self.power(np.compress(self.used, prototypes, axis=1), a)
        self.factors = self.prototypes.astype(float if precise else f32, copy=False)
        self.squares = np.einsum("ij,ij->i", self.factors, self.factors)

    def to(self, queries: Array, bs: Sequence[float]) -> Array:
        """float32 (n, len(bs), q) for queries (q, bins)."""
        raised = self.power(queries, self.a)
        shared = np.compress(self.used, raised, axis=1)
        if list(bs) == [2]:
            result = self.factors @ shared.T
            result *= -2
            result += self.squares[:, None]
            result += np.einsum("ij,ij->i", raised, raised, dtype=result.dtype)
            return np.maximum(result, 0, out=result).astype(f32, copy=False)[:, None]
        alone = np.ascontiguousarray(raised[:, ~self.used].T)
        if len(bs) == 1:
            nothing = np.zeros((1, len(alone)), f32), f32(bs[0]), np.zeros(len(queries), f32)
            start = _summed(alone, *nothing)[0]
            return _summed(np.ascontiguousarray(shared.T), self.prototypes, f32(bs[0]), start)[
                :, None
            ]
        steps = np.diff(bs)
        if not (np.allclose(steps, steps[0]) and steps[0] > 0):
            return np.concatenate([self.to(queries, [b]) for b in bs], axis=1)
        grid = f32(bs[0]), f32(steps[0]), len(bs)
        result = stepped(np.ascontiguousarray(shared.T), self.prototypes, *grid)
        if alone.any():
            result += stepped(alone, np.zeros((1, len(alone)), f32), *grid)
        return result


@kernel
def _signed_power(values: Array, a: float) -> Array:
    result = np.empty_like(values)
    flat, out = values.reshape(-1), result.reshape(-1)
    for i in range(len(flat)):
        x = flat[i]
        power = fast_exp(a * fast_log(abs(x))) if abs(x) > f32(1e-30) else f32(0)
        out[i] = power if x > 0 else -power
    return result


@kernel
def _summed(queries: Array, prototypes: Array, b: float, start: Array) -> Array:
    """(n, q): `start` plus Σ |x - y|ᵇ. A bin that is empty in a prototype costs one addition."""
    bins, width = queries.shape
    result = np.empty((len(prototypes), width), f32)
    terms, occupied = np.empty((bins + 1, width), f32), np.empty(bins, np.bool_)
    for k in range(bins):
        raise_gaps(queries[k], f32(0), b, terms[k])
        occupied[k] = queries[k].any()
    for j in range(len(prototypes)):
        for q in range(width):
            result[j, q] = start[q]
        for k in range(bins):
            y, row = prototypes[j, k], k
            if y != 0:
                row = bins
                raise_gaps(queries[k], y, b, terms[row])
            elif not occupied[k]:
                continue
            for q in range(width):
                result[j, q] += terms[row, q]
    return result
