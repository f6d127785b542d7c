"""Error analysis for detection: the kind and the likely cause of each error in an image.

The texts of the kinds and causes are stored in details.json and shown in the report.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.evaluation.matching import ground_truth_iou
from coilbench.evaluation.outcome import Outcome
from coilbench.picture import Detection

MATCH_IOU = 0.5  # that of a true positive
_NEAR_IOU = 0.1  # a detection with less on every object lies on the background


@dataclass(frozen=True)
class ErrorCase:
    """One error of a detector.

    kind : "false alarm" for a false positive, "miss" for a false negative, and "confusion" for an
        answer in the right place with the wrong class
    ground_truth, detection : the object and the candidate that show the cause, if there are any
    """

    kind: Literal["miss", "false alarm", "confusion"]
    cause: str
    sample: Sample
    ground_truth: Annotation | None
    detection: Detection | None


def error_cases(outcome: Outcome) -> Iterator[ErrorCase]:
    """The errors in one test image.

    A false positive on a missed object of another class is one confusion, and not two errors.
    """
    missed = [true for true, answer in outcome.pairs if true and not answer]
    for answer in (answer for true, answer in outcome.pairs if answer and not true):
        of_other_classes = [each for each in missed if each.label != answer.label]
        if true := best_overlap(answer, of_other_classes, MATCH_IOU):
            missed.remove(true)
            yield ErrorCase("confusion", "taken for another class", outcome.sample, true, answer)
        else:
            yield _false_positive(outcome.sample, answer)
    for true in missed:
        yield _false_negative(outcome, true)


def _false_positive(sample: Sample, answer: Detection) -> ErrorCase:
    objects = [each for each in sample.annotations if not each.ignored]
    of_its_class = [each for each in objects if each.label == answer.label]
    for among, min_iou, cause in (
        (of_its_class, MATCH_IOU, "a second answer for one object"),
        (sample.distractors, MATCH_IOU, "on an object that was not taught"),
        (of_its_class, _NEAR_IOU, "badly placed"),
        ([*objects, *sample.distractors], _NEAR_IOU, "on an object of another class"),
    ):
        if true := best_overlap(answer, among, min_iou):
            return ErrorCase("false alarm", cause, sample, true, answer)
    return ErrorCase("false alarm", "on the background", sample, None, answer)


def _false_negative(outcome: Outcome, true: Annotation) -> ErrorCase:
    below_threshold = list(compress(outcome.candidates, np.logical_not(outcome.is_answer)))
    for candidates, same_class, min_iou, cause in (
        (below_threshold, True, MATCH_IOU, "found, but not surely enough"),
        (outcome.candidates, True, _NEAR_IOU, "badly placed"),
        (below_threshold, False, MATCH_IOU, "seen faintly as another class"),
    ):
        for each in candidates:
            if (each.label == true.label) == same_class and best_overlap(each, [true], min_iou):
                return ErrorCase("miss", cause, outcome.sample, true, each)
    return ErrorCase("miss", "no candidate there", outcome.sample, true, None)


def best_overlap(
    detection: Detection, objects: Sequence[Annotation], min_iou: float
) -> Annotation | None:
    """The object that has the highest IoU with the detection, if that reaches `min_iou`."""
    (ious,) = ground_truth_iou([detection], objects)
    return objects[int(ious.argmax())] if ious.max(initial=0) >= min_iou else None
