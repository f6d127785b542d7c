"""The energies E of SG-MRF and USG-MRF, with the kernel K = exp(-ρ·d) of eq. 8.

K² underflows at useful values of ρ, and all classes would then tie. So everything is computed as
log(-E), and each sum factors out its largest term first, as in log-sum-exp.
"""

from typing import Literal

import numpy as np

from coilbench.compute.compiled import f32, fast_exp, fast_log, inline, kernel
from coilbench.picture import Array

Energy = Literal["per_view", "product", "summed", "correlated"]
"""In the order of preference, where `energy="auto"` finds equal errors."""


def log_energies(
    distances: Array, rhos: Array, energy: Energy, alpha: float, starts: Array
) -> tuple[Array, Array]:
    """Compute log(-E) for each class and query.

    distances : float32 (n, cues, q). The first cue is the ancestor, and its kernel is K₀.
    rhos : (cues,)
    energy : one of these, where Σ and Π run over the cues:
        per_view (eq. 19-20) : -E = max over the class's views of Σ K²
        summed (eq. 18) : -E = mean over the views of Σ K². With one cue this is SG-MRF (eq. 7).
        correlated (eq. 16) : -E = max over the views of K₀² + Σ (K - α·K₀)² / (1 - α²), where Σ
            leaves out the ancestor
        product (not in the paper) : -E = max over the views of Π K²
    alpha : α, which only the correlated energy uses
    starts : (classes + 1,), where each class begins among the n prototypes

    Returns log(-E) (classes, q), and the log of each prototype's term in it (n, q).
    """
    rhos = np.asarray(rhos, f32)
    if energy == "product" or len(rhos) == 1:
        terms = _log_products(distances, rhos)
    else:
        terms = _log_sums(distances, rhos, f32(alpha if energy == "correlated" else 0))
    return _reduce_by_class(terms, starts, energy == "summed"), terms


@kernel
def _log_products(distances: Array, rhos: Array) -> Array:
    """(n, q): log Π K²."""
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
    """(n, q): the log of the correlated energy's term, which is Σ K² for α = 0."""
    views, cues, width = distances.shape
    terms = np.empty((views, width), f32)
    shift, ancestor, total = np.empty(width, f32), np.empty(width, f32), np.empty(width, f32)
    weight = f32(1) / (f32(1) - alpha * alpha)
    ancestor_rho = rhos[0]
    for j in range(views):
        # `shift` is -log of the largest K among the cues, which is factored out.
        for q in range(width):
            shift[q] = ancestor_rho * distances[j, 0, q]
        for c in range(1, cues):
            rho = rhos[c]
            for q in range(width):
                shift[q] = min(shift[q], rho * distances[j, c, q])
        for q in range(width):
            ancestor[q] = _shifted_kernel(shift[q], ancestor_rho, distances[j, 0, q])
            total[q] = ancestor[q] * ancestor[q]
        for c in range(1, cues):
            rho = rhos[c]
            for q in range(width):
                residual = _shifted_kernel(shift[q], rho, distances[j, c, q]) - alpha * ancestor[q]
                total[q] += weight * residual * residual
        for q in range(width):
            terms[j, q] = fast_log(total[q]) - f32(2) * shift[q]
    return terms


@inline
def _shifted_kernel(shift: float, rho: float, distance: float) -> float:
    """K · exp(shift), clamped from below so that its square is still a normal float32."""
    return fast_exp(min(max(shift - rho * distance, f32(-40)), f32(0)))


@kernel
def _reduce_by_class(terms: Array, starts: Array, mean: bool) -> Array:
    """(classes, q): the maximum of each class's log terms (n, q), or the log of their `mean`."""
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
