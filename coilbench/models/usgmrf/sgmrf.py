"""Spin-glass Markov random fields (Caputo, Dorkó and Niemann, 2002, section 4)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from coilbench.models.base import PrototypeModel
from coilbench.models.usgmrf.energy import log_energies
from coilbench.models.usgmrf.kernel_search import Grid, search_kernel
from coilbench.models.vector.distance import Distances
from coilbench.models.vector.leave_one_out import NOTHING_LEFT_OUT, LeaveOneOut, surface
from coilbench.picture import Array
from coilbench.settings import Between, Count

Exponent = Annotated[float, Between(0.01, 1)]
Order = Annotated[float, Between(0.01, 2)]
Rate = Annotated[float, Between(1e-9, 1e9)]

A_GRID = tuple(round(0.1 * n, 1) for n in range(1, 11))
B_GRID = tuple(round(0.1 * n, 1) for n in range(1, 21))
RHO_GRID = tuple(2.0**n for n in range(-5, 9))
WIDE_A_GRID = (0.125, 0.25, 0.5, 1.0)


@dataclass(eq=False, repr=False, kw_only=True)
class KernelModel(PrototypeModel):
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

    def chosen(self) -> dict[str, Any]:
        return self.parameters_

    def details(self) -> dict[str, Any]:
        return {"surfaces": self.surfaces_}

    def _begin(self, groups: Array) -> LeaveOneOut:
        trial = LeaveOneOut(self.starts_, groups)
        self.surfaces_: list[dict[str, Any]] = []
        self.parameters_: dict[str, Any] = {} if trial.blocks else {"note": NOTHING_LEFT_OUT}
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
        grid = Grid(
            a=[a] if a else [1.0] if signed else self.wide_a_grid if wide else self.a_grid,
            b=[b] if b else [2.0] if wide else self.b_grid,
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

    def _learn(self, groups: Array) -> None:
        trial = self._begin(groups)
        kernel, error = self._kernel("SG-MRF", self.prototypes_, trial, (self.a, self.b, self.rho))
        self.parameters_ |= {**kernel, "leave_one_out_percent": error}

    def _scorer(self) -> Callable[[Array], tuple[Array, Array]]:
        a, b, rho = (self.parameters_[name] for name in ("a", "b", "rho"))
        distances = Distances(self.prototypes_, a)
        return lambda block: log_energies(
            distances.to(block, [b]), np.array([rho]), "summed", 0, self.starts_
        )
