"""The precision and recall that each confidence threshold gives, and the ones worth choosing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from natsort import natsorted

from coilbench.evaluation.objectives import Objective
from coilbench.evaluation.outcome import Outcome
from coilbench.picture import Array

_PRECISIONS = (90, 95, 99)  # in %


class OperatingPoint(NamedTuple):
    """A threshold, and the precision, recall and F1 in % of the candidates that reach it."""

    confidence: float
    precision: float
    recall: float
    f1: float


class ThresholdCurve:
    """The operating point at each distinct confidence of some candidates, from the highest down.

    confidences, correct : (n,), of each candidate
    objects : how many there are to find
    """

    def __init__(self, confidences: Array, correct: Array, objects: int) -> None:
        negated, ids = np.unique(-np.asarray(confidences, float), return_inverse=True)
        answers, found = (np.bincount(ids, w, len(negated)).cumsum() for w in (None, correct))
        ratios = found / answers, found / max(objects, 1), 2 * found / (answers + objects)
        points = np.column_stack([-negated, *(100 * each for each in ratios)])
        self._points = [OperatingPoint(*row) for row in points[found > 0].tolist()]

    def best_f1(self) -> OperatingPoint | None:
        """The point with the highest F1, or None if no candidate is right."""
        return max(self._points, key=lambda each: each.f1, default=None)

    def best_precision(self) -> OperatingPoint | None:
        """The point with the highest precision, or None if no candidate is right."""
        return max(self._points, key=lambda each: (each.precision, each.recall), default=None)

    def at_precision(self, percent: float) -> OperatingPoint | None:
        """The point with the highest recall at this precision or more, if there is one."""
        enough = (each for each in self._points if each.precision >= percent - 1e-9)
        return max(enough, key=lambda each: each.recall, default=None)


def threshold_figures(outcomes: Sequence[Outcome], objective: Objective) -> dict[str, Any]:
    """`thresholds` in result.json: operating points, `overall` and for the `classes`."""
    objects = Counter(e.label for o in outcomes for e in o.sample.objects if not e.ignored)
    by_class = defaultdict(list)
    for outcome in outcomes:
        for each, is_right in objective.judged(outcome):
            by_class[each.label].append((each.confidence, is_right))

    def points(judged: list[tuple[float, bool]], count: int) -> dict[str, Any]:
        confidences, correct = np.reshape(judged, (-1, 2)).T
        curve = ThresholdCurve(confidences, correct, count)
        named = {f"precision_{percent}": curve.at_precision(percent) for percent in _PRECISIONS}
        return {k: v._asdict() for k, v in ({"best_f1": curve.best_f1()} | named).items() if v}

    overall = points([each for judged in by_class.values() for each in judged], objects.total())
    classes = {label: points(by_class[label], objects[label]) for label in natsorted(objects)}
    return {"overall": overall, "classes": classes}
