"""How one test image was answered, and the figures that every objective has."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.evaluation.intervals import error_interval
from coilbench.picture import Array, Detection

Pair = tuple[Annotation | None, Detection | None]
"""A true object and its answer. One of them is None for an object that is invented or missed."""


@dataclass(frozen=True)
class Outcome:
    """candidates : all that the model found, whatever their confidence; `answers` are the first
    view : the training sample that won the first answer, if one did
    """

    sample: Sample
    candidates: list[Detection]
    answers: list[Detection]
    pairs: list[Pair]
    fold: int = 0
    view: Sample | None = None

    @property
    def right(self) -> list[tuple[Annotation, Detection]]:
        """The pairs that agree on the class."""
        return [(t, f) for t, f in self.pairs if t and f and t.label == f.label]

    @property
    def wrong(self) -> bool:
        """Whether any object was misnamed, missed or invented."""
        return len(self.right) < len(self.pairs)


def group_names(outcomes: Sequence[Outcome]) -> list[str]:
    """The group of each test image. An image without one is a group of its own."""
    return [outcome.sample.group or outcome.sample.name for outcome in outcomes]


def group_ids(outcomes: Sequence[Outcome]) -> Array:
    """(images,): the same as numbers from 0."""
    return np.unique(group_names(outcomes), return_inverse=True)[1]


def error_figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The share of the images with any mistake; it is None where nothing was tested."""
    wrong, count = np.array([outcome.wrong for outcome in outcomes], bool), len(outcomes)
    figures: dict[str, Any] = {
        "error_percent": percent(int(wrong.sum()), count),
        "errors": int(wrong.sum()),
        "n_test": count,
        "n_groups": len(set(group_names(outcomes))),
        "interval_95": error_interval(wrong, group_ids(outcomes)) if count else None,
    }
    if empty := [outcome for outcome in outcomes if not outcome.sample.labels]:
        figures["empty_rejected"] = percent(sum(not each.wrong for each in empty), len(empty))
    if offsets := [offset for outcome in outcomes for offset, _ in displacements(outcome)]:
        figures["position_error_px"] = statistics.median(offsets)
    return figures


def displacements(outcome: Outcome) -> list[tuple[float, float]]:
    """For each object that was named rightly, how far off its centre is, and its true size."""
    poses = [(t.pose or (t.box and t.box.pose()), f.pose) for t, f in outcome.right]
    return [(found.distance(true), true.size) for true, found in poses if true and found]


def percent(part: float, whole: int) -> float | None:
    return 100 * part / whole if whole else None
