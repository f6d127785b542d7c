"""COCO's average precision, and the precision and recall of the answers."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coilbench.datasets.base import Sample
from coilbench.evaluation.matching import IGNORED, IOU_THRESHOLDS, TRUE_POSITIVE, match_status
from coilbench.evaluation.outcome import Outcome, percent
from coilbench.picture import Array

RECALL_LEVELS = np.linspace(0, 1, 101)
"""The points at which COCO samples a precision-recall curve."""

# COCO counts only the 100 most confident candidates of a class in an image. That would cut off true
# positives in a dense scene, so the cap grows with the number of objects.
_COCO_MAX_CANDIDATES, _MAX_CANDIDATES_PER_OBJECT = 100, 10


@dataclass
class ClassMatches:
    """One class's ground-truth objects and matched candidates, over all test images.

    answers : how many candidates the decision reported, less those on ignored regions
    true_positives : how many of those answers match an object at IoU 0.5
    object_images : for each object, the index of its image
    candidates : for each candidate, the index of its image, its confidence, and its `match_status`
        at each of the IOU_THRESHOLDS
    """

    answers: int = 0
    true_positives: int = 0
    object_images: list[int] = field(default_factory=list)
    candidates: list[tuple[int, float, Array]] = field(default_factory=list)

    def precision_curves(self) -> Array:
        """(IOU_THRESHOLDS, RECALL_LEVELS): the highest precision at each recall or above.

        The class must have an object.
        """
        ranked = sorted(self.candidates, key=lambda candidate: -candidate[1])
        curves = []
        for status in np.reshape([status for *_, status in ranked], (-1, len(IOU_THRESHOLDS))).T:
            true_positives = np.cumsum(status[status != IGNORED] == TRUE_POSITIVE)
            recalls = true_positives / len(self.object_images)
            # The appended 0 is the precision at a recall that is never reached.
            precisions = np.append(true_positives / np.arange(1, len(true_positives) + 1), 0)
            envelope = np.maximum.accumulate(precisions[::-1])[::-1]
            curves.append(envelope[np.searchsorted(recalls, RECALL_LEVELS)])
        return np.array(curves)


def matches_by_class(outcomes: Iterable[Outcome], masks: bool = False) -> dict[str, ClassMatches]:
    """Collect the test images' objects and matched candidates under their class labels.

    masks : whether to match by the IoU of masks, and not of boxes
    """
    by_class: dict[str, ClassMatches] = defaultdict(ClassMatches)
    for image, outcome in enumerate(outcomes):
        annotations = outcome.sample.annotations
        objects = Counter(each.label for each in annotations if not each.ignored)
        for label in dict.fromkeys(each.label for each in annotations if each.label):
            by_class[label].object_images += [image] * objects[label]
        seen, statuses = Counter[str](), outcome.candidate_status
        if masks:
            statuses = match_status(outcome.candidates, annotations, outcome.mask_ious)
        for rank, candidate in enumerate(outcome.candidates):
            label, status = candidate.label, statuses[rank]
            matches = by_class[label]
            seen[label] += 1
            if seen[label] <= max(
                _COCO_MAX_CANDIDATES, _MAX_CANDIDATES_PER_OBJECT * objects[label]
            ):
                matches.candidates.append((image, candidate.confidence, status))
            if outcome.is_answer[rank]:
                matches.answers += int(status[0] != IGNORED)
                matches.true_positives += int(status[0] == TRUE_POSITIVE)
    return by_class


def box_figures(classes: Collection[ClassMatches]) -> dict[str, Any]:
    """The detection figures of result.json, for one class or several.

    AP and AP50 are means over the classes that have objects. Precision and recall pool all the
    classes. These four are percentages, or None where they are undefined. `n_found` counts the true
    positives among the answers, and `n_invented` the false positives.
    """
    curves = np.array([each.precision_curves() for each in classes if each.object_images])
    objects = sum(len(each.object_images) for each in classes)
    answers = sum(each.answers for each in classes)
    true_positives = sum(each.true_positives for each in classes)
    return {
        "ap50": 100 * float(curves[:, 0].mean()) if objects else None,
        "ap": 100 * float(curves.mean()) if objects else None,
        "precision": percent(true_positives, answers),
        "recall": percent(true_positives, objects),
        "n_objects": objects,
        "n_found": true_positives,
        "n_invented": answers - true_positives,
    }


def has_masks(samples: Iterable[Sample]) -> bool:
    """Whether the samples are boxed scenes, and each object that is scored has a mask."""
    scored = [(s, each) for s in samples for each in s.objects if not each.ignored]
    return bool(scored) and all(sample.boxed and each.mask for sample, each in scored)


def mask_figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The mask figures of result.json, or none unless both candidates and objects have masks.

    `mask_iou` is the mean IoU, from 0 to 1, of the answers whose boxes are true positives.
    """
    candidates = [each for outcome in outcomes for each in outcome.candidates]
    are_masked = bool(candidates) and all(each.segmentation for each in candidates)
    if not (are_masked and has_masks(outcome.sample for outcome in outcomes)):
        return {}
    figures = box_figures(matches_by_class(outcomes, masks=True).values())
    ious = [
        outcome.mask_ious[outcome.candidates.index(answer), outcome.sample.annotations.index(true)]
        for outcome in outcomes
        for true, answer in outcome.true_positives
    ]
    mean_iou = float(np.mean(ious)) if ious else None
    return {"mask_ap50": figures["ap50"], "mask_ap": figures["ap"], "mask_iou": mean_iou}
