"""Scoring answers against the truth."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Protocol

from natsort import natsorted

from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.evaluation.average_precision import OVERLAPS, Tally, box_figures, matches, tallies
from coilbench.evaluation.outcome import (
    Outcome,
    Pair,
    displacements,
    error_figures,
    group_ids,
    percent,
)
from coilbench.evaluation.ranking import Ranking
from coilbench.picture import Detection


class Objective(Protocol):
    """Scores answers against the truth. The truth's kind picks it, and it knows no model."""

    name: str

    def pairs(self, sample: Sample, answers: Sequence[Detection]) -> list[Pair]:
        """Which answer stands for which of an image's objects."""

    def figures(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """The figures of result.json."""


class ByLabel:
    """The truth names the objects, so as many of the surest answers must name them.

    Where it names none, any answer is wrong.
    """

    name = "classification"

    def pairs(self, sample: Sample, answers: Sequence[Detection]) -> list[Pair]:
        missed = list(sample.objects)
        pairs: list[Pair] = []
        wrong = []
        for answer in answers[: max(len(missed), 1)]:
            if true := next((each for each in missed if each.label == answer.label), None):
                missed.remove(true)
                pairs.append((true, answer))
            else:
                wrong.append(answer)
        return [*pairs, *zip_longest(missed, wrong)]

    def figures(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        figures = error_figures(outcomes)
        if "position_error_px" in figures:
            near = [off <= size / 4 for outcome in outcomes for off, size in displacements(outcome)]
            figures["located_percent"] = percent(sum(near), len(outcomes))
            placed = [o for o in outcomes if o.sample.label and o.sample.annotations]
            figures |= _box_figures(tallies(placed), placed)
        return figures


class ByBox:
    """The truth has boxes, so an answer must have an object's class and overlap it by half."""

    name = "detection"

    def pairs(self, sample: Sample, answers: Sequence[Detection]) -> list[Pair]:
        truth = sample.annotations
        found = matches(answers, truth, OVERLAPS[:1])[0].tolist()
        pairs: list[Pair] = [
            (truth[index] if index >= 0 else None, answer)
            for index, answer in zip(found, answers, strict=True)
        ]
        pairs += [(true, None) for index, true in enumerate(truth) if index not in found]
        return [(true, answer) for true, answer in pairs if not (true and true.ignored)]

    def figures(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        by_class = tallies(outcomes)
        return {
            **error_figures(outcomes),
            **_box_figures(by_class, outcomes),
            "classes": {label: box_figures([by_class[label]]) for label in natsorted(by_class)},
        }


def _box_figures(by_class: dict[str, Tally], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """`box_figures` of all the classes together, with the interval of AP50."""
    figures = box_figures(by_class.values())
    interval = Ranking.of(by_class).interval(group_ids(outcomes)) if figures["n_objects"] else None
    return figures | {"ap50_interval_95": interval}


def objective_for(test: Sequence[Sample]) -> Objective:
    """The one that fits the truth of these samples."""
    boxed = next((sample for sample in test if sample.boxed), None)
    if boxed is None:
        return ByLabel()
    if bare := next((sample for sample in test if sample.objects and not sample.boxed), None):
        raise UserError(
            f"In the test set {boxed.name} has boxes, and {bare.name} has a label alone, so they "
            "cannot be scored alike.\nGive every test object a box, or none."
        )
    return ByBox()
