"""Fitting a model's confidences and thresholds to labelled images, for `update --calibrate`."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.model_selection import GroupKFold

from coilbench.checks.errors import UserError
from coilbench.evaluation.objectives import Objective
from coilbench.evaluation.outcome import Outcome, group_ids
from coilbench.evaluation.scoring import image_keys
from coilbench.evaluation.thresholds import ThresholdCurve
from coilbench.inference.calibration import Calibration
from coilbench.inference.recogniser import Recogniser, rounded_confidence
from coilbench.picture import Array

_MAX_FOLDS = 10
_MIN_CLASS_ANSWERS = 10  # with fewer, a class's own precision is mostly chance

log = logging.getLogger(__name__)


def recalibrated(
    recogniser: Recogniser,
    outcomes: Sequence[Outcome],
    objective: Objective,
    precision: float | None,
) -> Recogniser:
    """Return the recogniser with a calibration, and with thresholds on the new confidences.

    The common threshold is chosen on cross-validated confidences, as the fitted ones flatter these
    images. A class whose own precision falls short there gets a higher threshold.

    outcomes : of the recogniser without a calibration
    precision : the wanted one, from 0 to 1. With None, the threshold has the best F1.
    """
    rows = [
        (each.label, each.confidence, is_right, group)
        for outcome, group in zip(outcomes, group_ids(outcomes), strict=True)
        for each, is_right in objective.judged(outcome)
    ]
    if not any(is_right for _, _, is_right, _ in rows):
        raise UserError(
            "The model finds none of the objects in these images, so it cannot be calibrated on "
            "them.\nCheck their labels, or add references."
        )
    labels, raw, correct, groups = map(np.array, zip(*rows, strict=True))
    calibration = Calibration.fit(recogniser.classes, labels, raw, correct)
    fitted = calibration.confidences(labels, raw)
    held_out = _cross_validated(recogniser.classes, labels, raw, correct, groups)
    objects = sum(not each.ignored for outcome in outcomes for each in outcome.sample.objects)
    threshold = _common_threshold(held_out, correct, objects, precision)
    by_class = {}
    if precision:
        by_class = _class_thresholds(
            recogniser.classes, labels, fitted, correct, threshold, precision
        )
    decision = replace(
        recogniser.decision, min_confidence=threshold, class_confidence=by_class or None
    )
    calibration = replace(calibration, images=image_keys(each.sample for each in outcomes))
    return replace(recogniser, calibration=calibration, decision=decision)


def _cross_validated(
    classes: Sequence[str], labels: Array, raw: Array, correct: Array, groups: Array
) -> Array:
    """(n,): each candidate's confidence under a calibration that is fitted without its group."""
    confidences, count = raw.astype(float), min(len(set(groups)), _MAX_FOLDS)
    for fit, held in GroupKFold(count).split(raw, groups=groups) if count > 1 else ():
        calibration = Calibration.fit(classes, labels[fit], raw[fit], correct[fit])
        confidences[held] = calibration.confidences(labels[held], raw[held])
    return confidences


def _common_threshold(
    confidences: Array, correct: Array, objects: int, precision: float | None
) -> float:
    """The threshold for a precision, or without one for the best F1."""
    curve = ThresholdCurve(confidences, correct, objects)
    best, most_precise = curve.best_f1(), curve.best_precision()
    assert best and most_precise
    point = curve.at_precision(100 * precision) if precision else best
    if point is None:
        raise UserError(
            f"No threshold gives a precision of {precision:g} on these images. The best is "
            f"{most_precise.precision / 100:.2f}.\nAsk for less, or add references and negatives."
        )
    log.info(
        "Cross-validated on these images: precision %.0f %%, recall %.0f %%",
        *(point.precision, point.recall),
    )
    return _gap_below(point.confidence, confidences)


def _class_thresholds(
    classes: Sequence[str],
    labels: Array,
    confidences: Array,
    correct: Array,
    common: float,
    precision: float,
) -> dict[str, float]:
    """A higher threshold for each class that falls short of the precision at the `common` one."""
    thresholds = {}
    for label in classes:
        own = (labels == label) & (confidences >= common)
        if own.sum() < _MIN_CLASS_ANSWERS or correct[own].mean() >= precision:
            continue
        point = ThresholdCurve(confidences[own], correct[own], 1).at_precision(100 * precision)
        if point is None:
            log.warning("'%s' never reaches that precision, so it will hardly be reported", label)
        thresholds[label] = _gap_below(point.confidence if point else 1, confidences[own])
    return thresholds


def _gap_below(confidence: float, confidences: Array) -> float:
    """The threshold halfway between a confidence and the next lower one, or else 0."""
    return rounded_confidence(
        (confidence + confidences[confidences < confidence].max(initial=0)) / 2
    )
