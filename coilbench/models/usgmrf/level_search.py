"""USG-MRF's second search: the levels' ρs together, with α and the energy."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coilbench.compute.parallel import thread_map
from coilbench.models.usgmrf.energy import Energy, log_energies
from coilbench.models.vector.leave_one_out import LeaveOneOut, best_of, surface
from coilbench.picture import Array

MOST_ROUNDS = 3


@dataclass(frozen=True)
class LevelChoice:
    """The best setting for one energy, its (error, margin), and the errors around it."""

    energy: Energy
    rhos: list[float]
    alpha: float
    verdict: Array
    surface: dict[str, Any]


class LevelSearch:
    """Leave-one-out over the levels' ρs: every pair for two cues, one at a time for more.

    distances : float32 (n, cues, q) for each of the trial's blocks
    candidates : for each cue by name, its values of ρ × median, and the median
    """

    def __init__(
        self,
        trial: LeaveOneOut,
        distances: list[Array],
        candidates: dict[str, tuple[Sequence[float], float]],
        n_jobs: int | None,
    ) -> None:
        self.trial, self.distances, self.n_jobs = trial, distances, n_jobs
        self.grids = {name: list(grid) for name, (grid, _) in candidates.items()}
        self.medians = np.array([median for _, median in candidates.values()])

    def run(self, energies: Sequence[Energy], alphas: Sequence[float]) -> LevelChoice:
        """The best setting of the energy with the least error; ties go to the earliest."""
        search = self._every_combination if len(self.grids) <= 2 else self._in_rounds
        choices = [search(e, list(alphas) if e == "correlated" else [0.0]) for e in energies]
        return min(choices, key=lambda choice: round(choice.verdict[0], 9))

    def verdicts(self, energy: Energy, settings: Sequence[Sequence[float]]) -> Array:
        """(len(settings), 2); a setting is each cue's ρ × median, then α."""
        # The margin needs scores that are 0 for a perfect match, where Σ K² is the number of cues.
        cues = len(self.grids)

        def of_block(index: int) -> list[Array]:
            verdicts = []
            for *relative, alpha in settings:
                rhos = np.array(relative) / self.medians
                scores, _ = log_energies(
                    self.distances[index], rhos, energy, alpha, self.trial.starts
                )
                if energy != "product":
                    scores -= np.log1p((cues - 1) * (1 - alpha) / (1 + alpha))
                block = self.trial.blocks[index]
                verdicts.append(self.trial.verdict(scores, block, averaged=energy == "summed"))
            return verdicts

        return np.sum(thread_map(of_block, range(len(self.distances)), self.n_jobs), axis=0)

    def _every_combination(self, energy: Energy, alphas: list[float]) -> LevelChoice:
        axes = {f"{name}: ρ × median": grid for name, grid in self.grids.items()} | {"α": alphas}
        settings = list(itertools.product(*axes.values()))
        verdicts = self.verdicts(energy, settings)
        (best,) = best_of(verdicts)
        errors = surface("Levels", axes, verdicts.reshape(*map(len, axes.values()), 2))
        return self._choice(energy, settings[best], verdicts[best], errors)

    def _in_rounds(self, energy: Energy, alphas: list[float]) -> LevelChoice:
        """Start from the best ρ × median common to all the cues, then move one value at a time.

        A value moves only for fewer errors: a wider margin alone would put all the weight on one
        cue wherever the training set is easy.
        """
        grids = [*self.grids.values(), alphas]
        common = max(self.grids.values(), key=len)
        starts = [
            [*(grid[0] if len(grid) == 1 else value for grid in grids[:-1]), alphas[0]]
            for value in common
        ]
        verdicts = self.verdicts(energy, starts)
        (best,) = best_of(verdicts)
        setting, verdict = starts[best], verdicts[best]
        for _ in range(MOST_ROUNDS):
            before, profiles = setting, []
            for axis, grid in enumerate(grids):
                moves = [[*setting[:axis], value, *setting[axis + 1 :]] for value in grid]
                profiles.append(self.verdicts(energy, moves))
                (best,) = best_of(profiles[-1])
                if profiles[-1][best, 0] < verdict[0] - 1e-9:
                    setting, verdict = moves[best], profiles[-1][best]
            if setting == before:
                break
        searched = [n for n, grid in enumerate(grids[:-1]) if len(grid) == len(common)]
        axes: dict[str, Sequence[Any]] = {
            "cue": [list(self.grids)[n] for n in searched],
            "ρ × median": common,
        }
        errors = surface("Levels, one at a time", axes, np.array([profiles[n] for n in searched]))
        return self._choice(energy, setting, verdict, errors)

    def _choice(
        self, energy: Energy, setting: Sequence[float], verdict: Array, errors: dict[str, Any]
    ) -> LevelChoice:
        rhos = (np.array(setting[:-1]) / self.medians).tolist()
        return LevelChoice(energy, rhos, float(setting[-1]), verdict, errors)
