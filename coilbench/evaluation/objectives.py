"""Scoring answers against the ground truth, as classification or as detection.

An objective pairs each image's answers with its objects (`pairs`), and computes the figures of
result.json from all the outcomes (`figures`). The ground truth decides which objective applies, and
neither knows the model.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from natsort import natsorted

from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.evaluation.average_precision import (
    ClassMatches,
    box_figures,
    mask_figures,
    matches_by_class,
)
from coilbench.evaluation.matching import IGNORED, IOU_THRESHOLDS, TRUE_POSITIVE, match_detections
from coilbench.evaluation.outcome import Outcome, Pair, error_figures, group_ids, percent
from coilbench.evaluation.ranking import Ranking
from coilbench.picture import Detection

_MAX_POSITION_ERROR = 0.25  # of an object's size, for it to count in `located_percent`


class ClassificationObjective:
    """For ground truth that is labels: an image's n labels must be its n most confident answers.

    In an image without a label, any answer is wrong.
    """

    name = "classification"

    def pairs(self, sample: Sample, answers: Sequence[Detection]) -> list[Pair]:
        """Pair answers with objects of their class, and then what is left over in order."""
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

    def judged(self, outcome: Outcome) -> list[tuple[Detection, bool]]:
        """The candidates that would be scored without a threshold, and whether each is right."""
        pairs = self.pairs(outcome.sample, outcome.candidates)
        return [(each, bool(true and true.label == each.label)) for true, each in pairs if each]

    def figures(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """The error rate, and the localisation figures if objects and answers have positions."""
        figures = error_figures(outcomes)
        if "position_error_px" in figures:
            errors = [each for outcome in outcomes for each in outcome.position_errors()]
            located = sum(error <= _MAX_POSITION_ERROR * size for error, size in errors)
            figures["located_percent"] = percent(located, len(outcomes))
            positioned = [o for o in outcomes if o.sample.label and o.sample.annotations]
            figures |= _overall_box_figures(matches_by_class(positioned), positioned)
        return figures


class DetectionObjective:
    """For ground truth with boxes: an answer must match an object of its class at IoU 0.5."""

    name = "detection"

    def pairs(self, sample: Sample, answers: Sequence[Detection]) -> list[Pair]:
        """Pair answers with objects by IoU. Ignored regions and their answers are left out."""
        objects = sample.annotations
        matches = match_detections(answers, objects, IOU_THRESHOLDS[:1])[0].tolist()
        pairs: list[Pair] = [
            (objects[index] if index >= 0 else None, answer)
            for index, answer in zip(matches, answers, strict=True)
        ]
        pairs += [(true, None) for index, true in enumerate(objects) if index not in matches]
        return [(true, answer) for true, answer in pairs if not (true and true.ignored)]

    def judged(self, outcome: Outcome) -> list[tuple[Detection, bool]]:
        """The candidates that would be scored without a threshold, and whether each is right."""
        statuses = zip(outcome.candidates, outcome.candidate_status[:, 0].tolist(), strict=True)
        return [(each, status == TRUE_POSITIVE) for each, status in statuses if status != IGNORED]

    def figures(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """The error rate, and the box figures overall and for each class."""
        by_class = matches_by_class(outcomes)
        return {
            **error_figures(outcomes),
            **_overall_box_figures(by_class, outcomes),
            **mask_figures(outcomes),
            "classes": {label: box_figures([by_class[label]]) for label in natsorted(by_class)},
        }


Objective = ClassificationObjective | DetectionObjective


def objective_for(test: Sequence[Sample]) -> Objective:
    """Detection if the test samples have boxes, and otherwise classification. A mix is refused."""
    boxed = next((sample for sample in test if sample.boxed), None)
    if boxed is None:
        return ClassificationObjective()
    if unboxed := next((sample for sample in test if sample.objects and not sample.boxed), None):
        raise UserError(
            f"In the test set {boxed.name} has boxes, and {unboxed.name} has a label alone, so "
            "they cannot be scored alike.\nGive every test object a box, or none."
        )
    return DetectionObjective()


def _overall_box_figures(
    by_class: dict[str, ClassMatches], outcomes: Sequence[Outcome]
) -> dict[str, Any]:
    """`box_figures` of all the classes together, with the confidence interval of AP50."""
    figures = box_figures(by_class.values())
    interval = Ranking.of(by_class).interval(group_ids(outcomes)) if figures["n_objects"] else None
    return figures | {"ap50_interval_95": interval}
