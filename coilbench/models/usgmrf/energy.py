"""The energies of SG-MRF and USG-MRF, as log(-E), with K = exp(-ρ·d).

K² underflows at useful ρ, so nothing here leaves the logarithms without first taking out the
largest term.
"""

from typing import Literal

import numpy as np

from coilbench.compute.compiled import f32, fast_exp, fast_log, inline, kernel
from coilbench.picture import Array

Energy = Literal["per_view", "summed", "correlated", "product"]


def log_energies(
    distances: Array, rhos: Array, energy: Energy, alpha: float, starts: Array
) -> tuple[Array, Array]:
    """log(-E) of each class (classes, q), and the log of each view's term (n, q).

    distances : float32 (n, cues, q), the ancestor first
    starts : (classes + 1,), where each class begins along the first axis

    per_view (eq. 19-20) : -E = max over the class's views of Σ K²
    summed (eq. 18) : -E = mean over the views of Σ K²; with one cue it is SG-MRF (eq. 7)
    correlated (eq. 16) : -E = max over the views of K₀² + Σ (K - α·K₀)² / (1 - α²)
    product : -E = max over the views of Π K²
    """
    rhos = np.asarray(rhos, f32)
    if energy == "product" or len(rhos) == 1:
        terms = _log_products(distances, rhos)
    else:
        terms = _log_sums(distances, rhos, f32(alpha if energy == "correlated" else 0))
    return _over_classes(terms, starts, energy == "summed"), terms


@kernel
def _log_products(distances: Array, rhos: Array) -> Array:
    views, cues, width = distances.shape
    terms = np.zeros((views, width), f32)
    for j in range(views):
        for c in range(cues):
            rate = f32(2) * rhos[c]
            for q in range(width):
                terms[j, q] -= rate * distances[j, c, q]
    return terms


@kernel
def _log_sums(distances: Array, rhos: Array, alpha: float) -> Array:
    views, cues, width = distances.shape
    terms = np.empty((views, width), f32)
    least, ancestor, total = np.empty(width, f32), np.empty(width, f32), np.empty(width, f32)
    weight = f32(1) / (f32(1) - alpha * alpha)
    first = rhos[0]
    for j in range(views):
        for q in range(width):
            least[q] = first * distances[j, 0, q]
        for c in range(1, cues):
            rho = rhos[c]
            for q in range(width):
                least[q] = min(least[q], rho * distances[j, c, q])
        for q in range(width):
            ancestor[q] = _kernel_ratio(least[q], first, distances[j, 0, q])
            total[q] = ancestor[q] * ancestor[q]
        for c in range(1, cues):
            rho = rhos[c]
            for q in range(width):
                residual = _kernel_ratio(least[q], rho, distances[j, c, q]) - alpha * ancestor[q]
                total[q] += weight * residual * residual
        for q in range(width):
            terms[j, q] = fast_log(total[q]) - f32(2) * least[q]
    return terms


@inline
def _kernel_ratio(least: float, rho: float, distance: float) -> float:
    """K over the view's largest K, kept where its square is still a normal float32."""
    return fast_exp(min(max(least - rho * distance, f32(-40)), f32(0)))


@kernel
def _over_classes(terms: Array, starts: Array, mean: bool) -> Array:
    """The largest of each class's log terms, or the log of their mean."""
    width = terms.shape[1]
    result = np.empty((len(starts) - 1, width), f32)
    best, total = np.empty(width, f32), np.empty(width, f32)
    for k in range(len(result)):
        for q in range(width):
            best[q], total[q] = terms[starts[k], q], 0
        for j in range(starts[k] + 1, starts[k + 1]):
            for q in range(width):
                best[q] = max(best[q], terms[j, q])
        if mean:
            for j in range(starts[k], starts[k + 1]):
                for q in range(width):
                    total[q] += fast_exp(terms[j, q] - best[q])
            share = f32(1 / (starts[k + 1] - starts[k]))
            for q in range(width):
                best[q] += fast_log(total[q] * share)
        for q in range(width):
            result[k, q] = best[q]
    return result
