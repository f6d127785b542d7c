"""SG-MRF's search: one kernel's a, b and ρ, by leave-one-out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coilbench.compute.compiled import f32
from coilbench.compute.parallel import thread_map
from coilbench.models.usgmrf.sweep import own_and_rival
from coilbench.models.vector.distance import Distances
from coilbench.models.vector.leave_one_out import LeaveOneOut, best_of
from coilbench.picture import Array


@dataclass(frozen=True)
class Grid:
    """The candidates for one kernel. `rho` is in units of 1 / the median distance if `relative`."""

    a: Sequence[float]
    b: Sequence[float]
    rho: Sequence[float]
    relative: bool = True

    def rhos(self, medians: Array) -> Array:
        """(len(medians), len(rho)): the values of ρ itself."""
        return np.asarray(self.rho) / (medians if self.relative else np.ones_like(medians))[:, None]


@dataclass(frozen=True)
class KernelChoice:
    """The best (a, b, ρ) of a grid, and the verdicts (a, b, ρ, 2) on all of it."""

    a: float
    b: float
    rho: float
    verdicts: Array


def search_kernel(
    vectors: Array, trial: LeaveOneOut, grid: Grid, n_jobs: int | None = None
) -> KernelChoice:
    """Find the SG-MRF kernel with the least leave-one-out error on vectors (n, bins)."""
    rhos = np.array([grid.rhos(trial.medians(vectors, a, grid.b)) for a in grid.a])

    def verdicts_of(index: int) -> Array:
        to = Distances(vectors, grid.a[index])

        def of_block(block: Array) -> Array:
            distances = trial.distances(to, vectors, grid.b, block)
            own, rival = own_and_rival(
                distances, rhos[index].astype(f32), trial.starts, trial.codes[block]
            )
            return trial.judged(own, rival, block, averaged=True)

        return np.sum(thread_map(of_block, trial.blocks, n_jobs), axis=0)

    verdicts = np.array(thread_map(verdicts_of, range(len(grid.a)), 1, "Kernel search"))
    a, b, rho = best_of(verdicts)
    return KernelChoice(float(grid.a[a]), float(grid.b[b]), float(rhos[a, b, rho]), verdicts)
