"""Ultrametric spin-glass Markov random fields (Caputo, Dorkó and Niemann, 2002, section 5)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np

from coilbench.checks.errors import UserError
from coilbench.checks.settings import Between
from coilbench.compute.parallel import thread_map
from coilbench.models.state import State, Stored
from coilbench.models.usgmrf.energy import Energy, log_energies
from coilbench.models.usgmrf.level_search import LevelSearch
from coilbench.models.usgmrf.sgmrf import KernelModel, Order, Rate
from coilbench.models.vector.distance import Distances, Exponent
from coilbench.models.vector.leave_one_out import LeaveOneOut
from coilbench.models.vector.prototypes import Scored, Scorer, cue_slices
from coilbench.models.vector.searching import SearchingModel
from coilbench.picture import Array

Alpha = Annotated[float, Between(0, 0.99)]
ENERGIES: Sequence[Energy] = ("per_view", "product", "summed", "correlated")
ALPHA_GRID = tuple(round(0.1 * n, 1) for n in range(10))


@dataclass(eq=False, repr=False)
class USGMRF(KernelModel):
    """One kernel for each cue, joined by an ultrametric energy. The score is log(-E).

    cues : the cues' lengths in the joined vector, as a list or by name; the first is the ancestor
    energy : see `energy.log_energies`; "auto" lets leave-one-out choose
    a, b, rho : one value for all the cues, one for each, or None to search
    level_rho_grid : the candidates for ρ × median in the joint search, or None for `rho_grid`
    alpha : the correlated energy's α, or None to search `alpha_grid`

    Each level takes its a and b from an SG-MRF search on its own cue. The ρs are then searched
    together.
    """

    cues: dict[str, int] | Sequence[int] | None = None
    energy: Energy | Literal["auto"] = "per_view"
    a: Exponent | Sequence[Exponent | None] | None = None
    b: Order | Sequence[Order | None] | None = None
    rho: Rate | Sequence[Rate | None] | None = None
    alpha: Alpha | None = None
    level_rho_grid: Sequence[Rate] | None = None
    alpha_grid: Sequence[Alpha] = ALPHA_GRID

    stored_as = "coilbench/usgmrf"
    state: ClassVar[State] = {
        **SearchingModel.state,
        "parameters": Stored(
            {"levels": Stored(dict), "energy": Stored(str), "alpha": Stored(float)}
        ),
    }

    def _learn(self, groups: Array) -> None:
        trial = self._begin(groups)
        slices = cue_slices(self.cues, self.n_features_in_)
        a, b, rho = (self._each(name, list(slices)) for name in ("a", "b", "rho"))
        levels = {}
        for n, (name, part) in enumerate(slices.items()):
            vectors = np.ascontiguousarray(self.prototypes_[:, part])
            levels[name], _ = self._kernel(name, vectors, trial, (a[n], b[n], None))
            levels[name]["rho"] = rho[n] or levels[name]["rho"]
        energy = ENERGIES[0] if self.energy == "auto" else self.energy
        self.parameters_ |= {"levels": levels, "energy": energy, "alpha": self.alpha or 0.0}
        if trial.blocks:
            self._search_levels(trial, slices, rho)

    def _search_levels(
        self, trial: LeaveOneOut, slices: dict[str, slice], fixed: list[float | None]
    ) -> None:
        levels = self.parameters_["levels"]
        distances = [np.empty((len(self.views_), len(slices), len(b)), "f4") for b in trial.blocks]
        candidates = {}
        for n, (name, part) in enumerate(slices.items()):
            vectors, level = self.prototypes_[:, part], levels[name]
            measure = partial(
                trial.distances, Distances(vectors, level["a"]), vectors, [level["b"]]
            )
            for index, block in enumerate(thread_map(measure, trial.blocks, self.n_jobs)):
                distances[index][:, n] = block[:, 0]
            median = float(trial.medians(vectors, level["a"], [level["b"]])[0])
            grid = [level["rho"] * median] if fixed[n] else self.level_rho_grid or self.rho_grid
            candidates[name] = (grid, median)
        search = LevelSearch(trial, distances, candidates, self.n_jobs)
        energies = ENERGIES if self.energy == "auto" else [self.energy]
        best = search.run(energies, self.alpha_grid if self.alpha is None else [self.alpha])
        for level, rho, given in zip(levels.values(), best.rhos, fixed, strict=True):
            level["rho"] = given or rho
        self.surfaces_.append(best.surface)
        self.parameters_ |= {
            "energy": best.energy,
            "alpha": best.alpha,
            "leave_one_out_percent": 100 * float(best.verdict[0]),
        }

    def _each(self, name: str, cues: list[str]) -> list[float | None]:
        value = getattr(self, name)
        if not isinstance(value, list | tuple | np.ndarray):
            return [value] * len(cues)
        if len(value) != len(cues):
            raise UserError(
                f"model.{name} has {len(value)} values. Give one, or one for each cue: "
                f"{', '.join(cues)}."
            )
        return list(value)

    def _scorer(self) -> Scorer:
        chosen, starts = self.parameters_, self._starts
        parts = cue_slices(self.cues, self.n_features_in_).values()
        levels = [
            (part, Distances(self.prototypes_[:, part], level["a"], steady=True), level["b"])
            for part, level in zip(parts, chosen["levels"].values(), strict=True)
        ]
        rhos = np.array([level["rho"] for level in chosen["levels"].values()])

        def score(block: Array) -> Scored:
            distances = np.concatenate([to.to(block[:, part], [b]) for part, to, b in levels], 1)
            energies = log_energies(distances, rhos, chosen["energy"], chosen["alpha"], starts)
            return Scored(*energies, distances)

        return score
