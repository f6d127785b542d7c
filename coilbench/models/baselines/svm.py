"""A support vector machine on the joined cues: the rival that a user would otherwise pick."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from sklearn.metrics import recall_score
from sklearn.svm import SVC

from coilbench.checks.errors import UserError
from coilbench.checks.settings import Between, Positive
from coilbench.compute.parallel import thread_map
from coilbench.models.state import State, Stored
from coilbench.models.vector.distance import Distances, Exponent
from coilbench.models.vector.leave_one_out import NOTHING_LEFT_OUT, LeaveOneOut, surface
from coilbench.models.vector.prototypes import Scored, Scorer
from coilbench.models.vector.searching import SearchingModel
from coilbench.picture import Array

MOST_TRAINING_IMAGES = 15_000
"""The kernel matrix is held whole."""


@dataclass(eq=False, repr=False)
class SVM(SearchingModel):
    """One-against-one SVMs with the kernel exp(-γ·‖xᵃ - yᵃ‖²) and classes of equal weight.

    a, γ × the median distance and C are chosen from their grids by stratified cross-validation;
    ties go to the earliest. The score is the class's votes, plus a fraction for its margins.
    """

    a_grid: Sequence[Exponent] = (0.25, 0.5, 1.0)
    gamma_grid: Sequence[Positive] = (0.5, 0.125, 2.0)
    c_grid: Sequence[Positive] = (100.0, 10.0)
    folds: Annotated[int, Between(2, 100)] = 4
    n_jobs: int | None = None

    stored_as = "coilbench/svm"
    state: ClassVar[State] = {
        **SearchingModel.state,
        "parameters": Stored(dict.fromkeys(("a", "gamma"), Stored(float))),
        "coefficients": Stored(np.floating, ("other classes", "views")),
        "intercepts": Stored(np.floating, ("pairs of classes",)),
    }

    def _learn(self, groups: Array) -> None:
        if len(self.prototypes_) > MOST_TRAINING_IMAGES:
            raise UserError(
                f"model=svm takes at most {MOST_TRAINING_IMAGES:,} training images. "
                "Use model=usgmrf, or subsample.train."
            )
        trial = LeaveOneOut(self._starts, groups)
        codes = trial.codes
        group, first = np.searchsorted(trial.distinct, [trial.groups, self._starts[codes]])
        folds = (group - first) % self.folds
        folds[trial.counts[codes] == 0] = -1  # a class's only group always trains
        axes = {"a": self.a_grid, "γ × median": self.gamma_grid, "C": self.c_grid}
        self.surfaces_, best = [], (0, 0, 0)
        self.parameters_ = {"note": NOTHING_LEFT_OUT}
        if folds.max() > 0:
            errors = np.array([self._errors(a, trial, folds) for a in self.a_grid])
            best = np.unravel_index(errors.round(9).argmin(), errors.shape)  # type: ignore[assignment]
            self.surfaces_ = [surface("Cross-validation", axes, errors[..., None])]
            self.parameters_ = {"cross_validation_percent": 100 * float(errors.min())}
        a, gamma, c = (float(grid[n]) for grid, n in zip(axes.values(), best, strict=True))
        gamma /= float(trial.medians(self.prototypes_, a, [2])[0])
        self.parameters_ |= {"a": a, "gamma": gamma, "C": c}

        machine = _machine(c).fit(np.exp(-gamma * self._distances(a)), codes)
        sign = -1 if len(self.classes_) == 2 else 1  # scikit-learn turns the two-class case round
        self.coefficients_ = np.zeros((len(self.classes_) - 1, len(codes)), np.float32)
        self.coefficients_[:, machine.support_] = sign * machine.dual_coef_
        self.intercepts_ = sign * machine.intercept_

    def _distances(self, a: float) -> Array:
        return Distances(self.prototypes_, a).to(self.prototypes_, [2])[:, 0]

    def _errors(self, a: float, trial: LeaveOneOut, folds: Array) -> Array:
        """(γ, C): the cross-validated error, with classes of equal weight."""
        distances = self._distances(a) / np.float32(trial.medians(self.prototypes_, a, [2])[0])
        codes, tested = trial.codes, trial.distinct[folds[trial.distinct] >= 0]

        def error(setting: tuple[float, float]) -> float:
            predicted = codes.copy()
            for fold in range(folds.max() + 1):
                held = folds == fold
                kernel = np.exp(-np.float32(setting[0]) * distances[:, ~held])
                machine = _machine(setting[1]).fit(kernel[~held], codes[~held])
                predicted[held] = machine.predict(kernel[held])
            classes = np.unique(codes[tested])
            return 1 - recall_score(
                codes[tested], predicted[tested], labels=classes, average="macro"
            )

        settings = list(itertools.product(self.gamma_grid, self.c_grid))
        errors = thread_map(error, settings, self.n_jobs, "Cross-validation")
        return np.reshape(errors, (len(self.gamma_grid), -1))

    def _scorer(self) -> Scorer:
        to = Distances(self.prototypes_, self.parameters_["a"], steady=True)
        count = len(self.classes_)
        first, second = np.triu_indices(count, 1)

        def score(block: Array) -> Scored:
            distances = to.to(block, [2])
            kernel = np.exp(-self.parameters_["gamma"] * distances[:, 0], dtype=float)
            parts = itertools.pairwise(self._starts)
            sums = np.array([self.coefficients_[:, s:e] @ kernel[s:e] for s, e in parts])
            leads = np.zeros((count, count, len(block)))
            leads[first, second] = (
                sums[first, second - 1] + sums[second, first] + self.intercepts_[:, None]
            )
            leads[second, first] = -leads[first, second]
            votes = (leads > 0).sum(axis=1) + np.tanh(leads.mean(axis=1)) / 3
            return Scored(votes, kernel, distances)

        return score


def _machine(c: float) -> SVC:
    return SVC(C=c, kernel="precomputed", class_weight="balanced", random_state=0)
