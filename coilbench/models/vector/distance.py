"""The distance of the generalised Gaussian kernel (eq. 8): d(x, y) = Σ |xᵃ - yᵃ|ᵇ."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from coilbench.checks.settings import Between
from coilbench.compute.compiled import f32, fast_exp, fast_log, kernel
from coilbench.models.vector.distance_grid import abs_difference_power, grid_distances
from coilbench.picture import Array

ExponentA = Annotated[float, Between(0.01, 1)]
ExponentB = Annotated[float, Between(0.01, 2)]

_MAX_FLOAT64_BINS = 256  # on longer vectors, float64 would double the time of a run's test phase


class KernelDistance:
    """Computes distances from queries to fixed prototypes, for one a and any number of b.

    A negative x, as in a network's embedding, is raised as -|x|ᵃ.

    prototypes : (n, bins)
    precise : use float64 for the powers and the matrix product, up to `_MAX_FLOAT64_BINS` bins. In
        float32, a query's distance for b = 2 depends on its batch in the fifth digit.
    """

    def __init__(self, prototypes: Array, a: float, precise: bool = False) -> None:
        self.a = a
        self.precise = precise and prototypes.shape[1] <= _MAX_FLOAT64_BINS
        self.used = prototypes.any(axis=0)  # most bins of a fine histogram are empty in every view
        self.prototypes = self._power(np.compress(self.used, prototypes, axis=1))
        self.matrix = self.prototypes.astype(float if self.precise else f32, copy=False)
        self.squared_norms = np.einsum("ij,ij->i", self.matrix, self.matrix)

    def __call__(self, queries: Array, bs: Sequence[float]) -> Array:
        """float32 (n, len(bs), q): the distances of the queries (q, bins), for each b of `bs`."""
        raised = self._power(queries)
        used = np.compress(self.used, raised, axis=1)
        if list(bs) == [2]:  # ‖x‖² + ‖y‖² - 2 x·y, which is one matrix product
            result = self.matrix @ used.T
            result *= -2
            result += self.squared_norms[:, None]
            result += np.einsum("ij,ij->i", raised, raised, dtype=result.dtype)
            return np.maximum(result, 0, out=result).astype(f32, copy=False)[:, None]

        # The bins that no prototype uses add the same to each, so they are summed only once.
        used, unused = np.ascontiguousarray(used.T), np.ascontiguousarray(raised[:, ~self.used].T)
        origin = np.zeros((1, len(unused)), f32)
        if len(bs) == 1:
            start = _distances(unused, origin, f32(bs[0]), np.zeros(len(queries), f32))[0]
            return _distances(used, self.prototypes, f32(bs[0]), start)[:, None]
        steps = np.diff(bs)
        if not (np.allclose(steps, steps[0]) and steps[0] > 0):
            return np.concatenate([self(queries, [b]) for b in bs], axis=1)
        grid = f32(bs[0]), f32(steps[0]), len(bs)
        result = grid_distances(used, self.prototypes, *grid)
        if unused.any():
            result += grid_distances(unused, origin, *grid)
        return result

    def _power(self, x: Array) -> Array:
        if self.precise:
            return np.ascontiguousarray(np.sign(x) * np.abs(x, dtype=float) ** self.a, f32)
        return _signed_power(np.ascontiguousarray(x, f32), f32(self.a))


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
def _distances(queries: Array, prototypes: Array, b: float, start: Array) -> Array:
    """(n, q): `start` (q,) plus Σ |x - y|ᵇ, for queries (bins, q) and prototypes (n, bins).

    The terms for y = 0 are computed once, so an empty bin of a prototype costs only an addition.
    """
    bins, width = queries.shape
    result = np.empty((len(prototypes), width), f32)
    terms, occupied = np.empty((bins + 1, width), f32), np.empty(bins, np.bool_)
    for k in range(bins):
        abs_difference_power(queries[k], f32(0), b, terms[k])
        occupied[k] = queries[k].any()
    for j in range(len(prototypes)):
        for q in range(width):
            result[j, q] = start[q]
        for k in range(bins):
            y, row = prototypes[j, k], k
            if y != 0:
                row = bins  # the spare last row
                abs_difference_power(queries[k], y, b, terms[row])
            elif not occupied[k]:
                continue
            for q in range(width):
                result[j, q] += terms[row, q]
    return result
