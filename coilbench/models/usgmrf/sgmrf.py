"""Spin-glass Markov random fields (Caputo, Dorkó and Niemann, 2002, section 4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from coilbench.checks.settings import Between, Count
from coilbench.models.state import State, Stored
from coilbench.models.usgmrf.energy import log_energies
from coilbench.models.usgmrf.kernel_search import Grid, search_kernel
from coilbench.models.vector.distance import Distances, Exponent
from coilbench.models.vector.leave_one_out import NOTHING_LEFT_OUT, LeaveOneOut, surface
from coilbench.models.vector.prototypes import Scored, Scorer
from coilbench.models.vector.searching import SearchingModel
from coilbench.picture import Array

Order = Annotated[float, Between(0.01, 2)]
Rate = Annotated[float, Between(1e-9, 1e9)]

A_GRID = tuple(round(0.1 * n, 1) for n in range(1, 11))
B_GRID = tuple(round(0.1 * n, 1) for n in range(1, 21))
RHO_GRID = tuple(2.0**n for n in range(-5, 9))
WIDE_A_GRID = (0.125, 0.25, 0.5, 1.0)


@dataclass(eq=False, repr=False, kw_only=True)
class KernelModel(SearchingModel):
    """What SG-MRF and USG-MRF share: the choice of one kernel for one cue.

    a_grid, b_grid : the candidates for a and b
    rho_grid : the candidates for ρ × the median distance
    wide_bins, wide_a_grid : a cue with more bins tries these a with b = 2, a matrix product
    """

    a_grid: Sequence[Exponent] = A_GRID
    b_grid: Sequence[Order] = B_GRID
    rho_grid: Sequence[Rate] = RHO_GRID
    wide_bins: Count = 256
    wide_a_grid: Sequence[Exponent] = WIDE_A_GRID
    n_jobs: int | None = None

    def _begin(self, groups: Array) -> LeaveOneOut:
        trial = LeaveOneOut(self._starts, groups)
        self.surfaces_ = []
        self.parameters_ = {} if trial.blocks else {"note": NOTHING_LEFT_OUT}
        return trial

    def _kernel(
        self, name: str, vectors: Array, trial: LeaveOneOut, fixed: Sequence[float | None]
    ) -> tuple[dict[str, float], float | None]:
        """The kernel's a, b and rho, searched where `fixed` has None, and its error in percent."""
        a, b, rho = fixed
        signed = vectors.min() < 0  # no histogram, so there are no small counts to lift
        if not trial.blocks:
            a, b = a or (1.0 if signed else 0.25), b or 2.0
            rho = rho or float(1 / trial.medians(vectors, a, [b])[0])
            return {"a": a, "b": b, "rho": rho}, None
        wide = vectors.shape[1] > self.wide_bins
        a_grid, b_grid = (self.wide_a_grid, [2.0]) if wide else (self.a_grid, self.b_grid)
        a = a or (1.0 if signed else None)
        grid = Grid(
            a=[a] if a else a_grid,
            b=[b] if b else b_grid,
            rho=[rho] if rho else self.rho_grid,
            relative=not rho,
        )
        best = search_kernel(vectors, trial, grid, self.n_jobs)
        axes = {"a": grid.a, "b": grid.b, "ρ × median" if grid.relative else "ρ": grid.rho}
        self.surfaces_.append(surface(name, axes, best.verdicts))
        return {"a": best.a, "b": best.b, "rho": best.rho}, 100 * float(best.verdicts[..., 0].min())


@dataclass(eq=False, repr=False)
class SGMRF(KernelModel):
    """The class of least energy E = -mean K² over its training views (eq. 7).

    K(x, y) = exp(-ρ·Σ |xᵃ - yᵃ|ᵇ) (eq. 8). Whichever of `a`, `b` and `rho` is None is found by
    leave-one-out. The mean, in place of the paper's sum, keeps a large class from swamping a
    small one. The score is log(-E).
    """

    a: Exponent | None = None
    b: Order | None = None
    rho: Rate | None = None

    stored_as = "coilbench/sgmrf"
    state: ClassVar[State] = {
        **SearchingModel.state,
        "parameters": Stored(dict.fromkeys(("a", "b", "rho"), Stored(float))),
    }

    def _learn(self, groups: Array) -> None:
        trial = self._begin(groups)
        kernel, error = self._kernel("SG-MRF", self.prototypes_, trial, (self.a, self.b, self.rho))
        self.parameters_ |= {**kernel, "leave_one_out_percent": error}

    def _scorer(self) -> Scorer:
        a, b, rho = (self.parameters_[name] for name in ("a", "b", "rho"))
        to, starts = Distances(self.prototypes_, a, steady=True), self._starts

        def score(block: Array) -> Scored:
            distances = to.to(block, [b])
            return Scored(*log_energies(distances, np.array([rho]), "summed", 0, starts), distances)

        return score
