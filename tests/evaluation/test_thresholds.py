"""Operating points, recalibration, and telling a typo from another class."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from coilbench.checks.errors import UserError
from coilbench.datasets.base import Rendered, Sample
from coilbench.evaluation.distractors import is_typo
from coilbench.evaluation.objectives import ClassificationObjective
from coilbench.evaluation.recalibration import recalibrated
from coilbench.evaluation.scoring import outcomes_of
from coilbench.evaluation.thresholds import ThresholdCurve
from coilbench.inference.calibration import Calibration
from coilbench.inference.decision import Decision
from coilbench.inference.recogniser import Recogniser
from coilbench.picture import Detection

OFFSETS = {"honest": 0, "boastful": -3, "modest": 2}


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), max_size=25), st.integers(0, 5))
def test_the_operating_points_are_the_best_of_all_thresholds(judged, missed):
    confidences, correct = np.reshape(judged, (-1, 2)).T
    objects = int(correct.sum()) + missed
    curve = ThresholdCurve(confidences, correct, objects)
    counts = [(correct[confidences >= t].sum(), (confidences >= t).sum()) for t in confidences]
    counts = [(found, answers) for found, answers in counts if found]
    best, precise = curve.best_f1(), curve.at_precision(75)
    f1 = max((200 * found / (answers + objects) for found, answers in counts), default=None)
    recall = max((100 * n / objects for n, answers in counts if n >= 0.75 * answers), default=None)
    assert (best and best.f1, precise and precise.recall) == pytest.approx((f1, recall))
    if precise:
        assert 100 * correct[confidences >= precise.confidence].mean() == pytest.approx(
            precise.precision
        )


def simulated(count, seed):
    """Labels, confidences and whether each is right, for classes with the `OFFSETS` in log odds."""
    rng = np.random.default_rng(seed)
    labels, log_odds = rng.choice(list(OFFSETS), count), rng.normal(1, 3, count)
    correct = rng.random(count) < expit(0.7 * log_odds + [OFFSETS[each] for each in labels])
    return labels, expit(log_odds), correct


def outcomes(count, seed):
    labels, confidences, correct = simulated(count, seed)
    samples = [
        Sample(str(n), label * int(right), Rendered(None, f"{seed} {n}"))
        for n, (label, right) in enumerate(zip(labels.tolist(), correct, strict=True))
    ]
    found = [
        [Detection(a, confidence=b)] for a, b in zip(labels.tolist(), confidences, strict=True)
    ]
    return outcomes_of(samples, found, ClassificationObjective(), Decision())


def test_a_calibration_recovers_each_classes_offset_and_leaves_an_unseen_class_between_them():
    calibration = Calibration.fit([*OFFSETS, "unseen"], *simulated(4000, 0))
    assert calibration.slope == pytest.approx(0.7, abs=0.07)
    assert calibration.offsets == pytest.approx(OFFSETS | {"unseen": -0.3}, abs=0.3)
    found = Detection("boastful", confidence=0.6, rivals=(Detection("modest", confidence=0.4),))
    calibrated = calibration.apply(found)
    assert logit(calibrated.confidence) == pytest.approx(0.7 * logit(0.6) - 3, abs=0.3)
    assert calibrated.rivals[0].confidence <= calibrated.confidence


@pytest.mark.parametrize("precision", [0.8, 0.9, 0.97])
def test_the_wanted_precision_holds_on_new_images(precision):
    recogniser = Recogniser(None, SimpleNamespace(classes_=list(OFFSETS)))
    new = recalibrated(recogniser, outcomes(600, 1), ClassificationObjective(), precision)
    labels, confidences, correct = simulated(5000, 2)
    thresholds = list(map(new.decision.threshold, labels))
    reported = new.calibration.confidences(labels, confidences) >= thresholds
    assert precision - 0.03 < correct[reported].mean() < precision + 0.09
    assert correct[reported].sum() > 0.2 * correct.sum()


def test_a_precision_that_no_threshold_gives_is_refused():
    recogniser = Recogniser(None, SimpleNamespace(classes_=["honest"]))
    tied = [Detection("honest", confidence=0.5)]
    guessing = [
        replace(each, candidates=tied, sample=replace(each.sample, label="honest" * (n % 2)))
        for n, each in enumerate(outcomes(40, 0))
    ]
    with pytest.raises(UserError, match="No threshold gives a precision"):
        recalibrated(recogniser, guessing, ClassificationObjective(), 0.9)


@pytest.mark.parametrize(
    "names",
    ["mug Mug", "mug mugs", "mug mgu", "stapler stapker", "can_coke can-coke", "red_cup redcup"],
)
def test_a_slip_is_a_typo(names):
    assert is_typo(*names.split()) and is_typo(*names.split()[::-1])


@pytest.mark.parametrize(
    "names",
    [
        *("pringles_hot pringles_red", "cat can", "fork cork", "obj1 obj2", "obj1 obj11"),
        *("part_a part_b", "bolt_m6 bolt_m8", "1-12 11-2", "pear peach", "c c++", "杯 碗"),
    ],
)
def test_another_word_or_number_is_no_typo(names):
    assert not is_typo(*names.split())
