"""The result on one test image, and the figures that classification and detection share."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.evaluation.intervals import error_interval
from coilbench.evaluation.matching import ground_truth_mask_iou, match_status
from coilbench.picture import Array, Detection

Pair = tuple[Annotation | None, Detection | None]
"""A ground-truth object and its answer.

A false positive has no object, and a false negative no answer. In classification, the two may also
differ in class.
"""


@dataclass(frozen=True)
class Outcome:
    """What a model answered on one test image.

    candidates : the model's detections, the most confident first, without a confidence threshold
    answers : the candidates that the decision reported, which are the leading ones of each class
    pairs : the answers, paired with the ground truth by the objective
    fold : the number of the fold that tested the image, from 1
    view : the training sample that matched the first answer best, if the model names one
    """

    sample: Sample
    candidates: list[Detection]
    answers: list[Detection]
    pairs: list[Pair]
    fold: int = 0
    view: Sample | None = None

    @property
    def true_positives(self) -> list[tuple[Annotation, Detection]]:
        """The pairs whose object and answer have the same class."""
        return [(t, answer) for t, answer in self.pairs if t and answer and t.label == answer.label]

    @property
    def wrong(self) -> bool:
        """Whether the image has a wrong class, a false positive or a false negative."""
        return len(self.true_positives) < len(self.pairs)

    @cached_property
    def candidate_status(self) -> Array:
        """The candidates' `match_status`. A fold, the pooled folds and the report all read it."""
        return match_status(self.candidates, self.sample.annotations)

    @cached_property
    def mask_ious(self) -> Array:
        """(candidates, annotations): the IoU of their masks."""
        return ground_truth_mask_iou(self.candidates, self.sample.annotations)

    @cached_property
    def is_answer(self) -> list[bool]:
        """Whether each candidate is one of the answers."""
        left, flags = Counter(each.label for each in self.answers), []
        for each in self.candidates:
            left[each.label] -= 1
            flags.append(left[each.label] >= 0)
        return flags

    def position_errors(self) -> list[tuple[float, float]]:
        """For each true positive with a position: its centre's error, and the object's size."""
        poses = [(t.pose or (t.box and t.box.pose()), a.pose) for t, a in self.true_positives]
        return [(found.distance(true), true.size) for true, found in poses if true and found]


def group_names(outcomes: Sequence[Outcome]) -> list[str]:
    """The group of each test image. An image without one is a group of its own."""
    return [outcome.sample.group or outcome.sample.name for outcome in outcomes]


def group_ids(outcomes: Sequence[Outcome]) -> Array:
    """int (images,): the group of each test image, numbered from 0."""
    return np.unique(group_names(outcomes), return_inverse=True)[1]


def error_figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The figures of result.json that every objective has.

    They are the percentage of wrong images with its interval (None without test images) and its
    counts. Where they apply, they include the percentage of empty images that got no answer, and
    the median position error in pixels.
    """
    wrong = np.array([outcome.wrong for outcome in outcomes], bool)
    figures: dict[str, Any] = {
        "error_percent": percent(int(wrong.sum()), len(outcomes)),
        "errors": int(wrong.sum()),
        "n_test": len(outcomes),
        "n_groups": len(set(group_names(outcomes))),
        "interval_95": error_interval(wrong, group_ids(outcomes)) if outcomes else None,
    }
    if empty := [outcome for outcome in outcomes if not outcome.sample.labels]:
        figures["empty_rejected"] = percent(sum(not each.wrong for each in empty), len(empty))
    if errors := [error for outcome in outcomes for error, _ in outcome.position_errors()]:
        figures["position_error_px"] = statistics.median(errors)
    return figures


def percent(part: float, whole: int) -> float | None:
    """`part` as a percentage of `whole`, or None if `whole` is 0."""
    return 100 * part / whole if whole else None
