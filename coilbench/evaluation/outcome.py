"""How one test image was answered, and the figures that every objective has."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.picture import Detection

Pair = tuple[Annotation | None, Detection | None]
"""A true object and its answer. One of them is None for an object that is invented or missed."""

_Z_95 = statistics.NormalDist().inv_cdf(0.975)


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


def error_figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The share of the images with any mistake; it is None where nothing was tested."""
    errors, count = sum(outcome.wrong for outcome in outcomes), len(outcomes)
    figures: dict[str, Any] = {
        "error_percent": percent(errors, count),
        "errors": errors,
        "n_test": count,
        "interval_95": wilson_interval(errors, count) if count else None,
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


def wilson_interval(errors: int, trials: int) -> list[float]:
    """The 95 % Wilson score interval of an error rate, in percent."""
    centre = errors + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(errors * (trials - errors) / trials + _Z_95**2 / 4)
    ends = [100 * (centre + sign * reach) / (trials + _Z_95**2) for sign in (-1, 1)]
    return [0.0 if errors == 0 else ends[0], 100.0 if errors == trials else ends[1]]


def percent(part: float, whole: int) -> float | None:
    return 100 * part / whole if whole else None
