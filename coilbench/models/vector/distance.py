"""The distance of the generalised Gaussian kernel (eq. 8): d(x, y) = Σ |xᵃ - yᵃ|ᵇ.

Queries lie along the last axis of every array, where the compiler can take eight at once.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from coilbench.compiled import f32, fast_exp, fast_log, kernel
from coilbench.picture import Array
from coilbench.settings import Between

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
        steps = np.diff(bs)
        if len(steps) and not (np.allclose(steps, steps[0]) and steps[0] > 0):
            return np.concatenate([self.to(queries, [b]) for b in bs], axis=1)
        grid = f32(bs[0]), f32(steps[0] if len(steps) else 0), len(bs)
        alone = np.ascontiguousarray(raised[:, ~self.used].T)
        nothing = np.zeros((len(bs), len(queries)), f32)
        start = _stepped(alone, np.zeros((1, len(alone)), f32), *grid, nothing)
        return _stepped(np.ascontiguousarray(shared.T), self.prototypes, *grid, start[0])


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
def _stepped(
    queries: Array, prototypes: Array, first: float, step: float, count: int, start: Array
) -> Array:
    """(n, count, q): `start` plus Σ |x - y|ᵇ for b = first, first + step, ...

    Each further b costs one multiplication, and a bin that is empty in the prototype and in
    every query costs nothing.
    """
    bins, width = queries.shape
    result = np.empty((len(prototypes), count, width), f32)
    occupied = np.array([queries[k].any() for k in range(bins)])
    power, factor = np.empty(width, f32), np.empty(width, f32)
    for j in range(len(prototypes)):
        for b in range(count):
            for q in range(width):
                result[j, b, q] = start[b, q]
        for k in range(bins):
            y = prototypes[j, k]
            if y == 0 and not occupied[k]:
                continue
            for q in range(width):
                gap = abs(queries[k, q] - y)
                power[q] = fast_exp(first * fast_log(gap)) if gap > 0 else f32(0)
            if count > 1 and step == first:
                for q in range(width):
                    factor[q] = power[q]
            elif count > 1:
                for q in range(width):
                    factor[q] = fast_exp(step * fast_log(max(abs(queries[k, q] - y), f32(1e-30))))
            for b in range(0, count - 1, 2):
                for q in range(width):
                    following = power[q] * factor[q]
                    result[j, b, q] += power[q]
                    result[j, b + 1, q] += following
                    power[q] = following * factor[q]
            if count % 2:
                for q in range(width):
                    result[j, count - 1, q] += power[q]
    return result
