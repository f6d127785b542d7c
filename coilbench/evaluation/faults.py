"""Why a scene was answered wrongly: its misses, false alarms and confusions, each with a cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.evaluation.average_precision import overlaps
from coilbench.evaluation.outcome import Outcome
from coilbench.picture import Detection

_ON, _NEAR = 0.5, 0.1  # overlaps


@dataclass(frozen=True)
class Fault:
    """true, found : the object and the candidate that show the cause, where there are such"""

    kind: Literal["miss", "false alarm", "confusion"]
    cause: str
    sample: Sample
    true: Annotation | None
    found: Detection | None


def faults_of(outcome: Outcome) -> Iterator[Fault]:
    """An answer on a missed object of another class is one confusion, and neither of the others."""
    sample, missed = outcome.sample, [t for t, found in outcome.pairs if t and not found]
    for found in (found for true, found in outcome.pairs if found and not true):
        others = [each for each in missed if each.label != found.label]
        if taken := _under(found, others, _ON):
            missed.remove(taken)
            yield Fault("confusion", "taken for another class", sample, taken, found)
        else:
            yield _false_alarm(sample, found)
    for true in missed:
        yield _miss(outcome, true)


def _false_alarm(sample: Sample, found: Detection) -> Fault:
    truth = [each for each in sample.annotations if not each.ignored]
    own = [each for each in truth if each.label == found.label]
    for among, least, cause in (
        (own, _ON, "a second answer for one object"),
        (own, _NEAR, "badly placed"),
        (truth, _NEAR, "on an object of another class"),
    ):
        if true := _under(found, among, least):
            return Fault("false alarm", cause, sample, true, found)
    return Fault("false alarm", "on the background", sample, None, found)


def _miss(outcome: Outcome, true: Annotation) -> Fault:
    unreported = outcome.candidates[len(outcome.answers) :]
    for among, same_class, least, cause in (
        (unreported, True, _ON, "found, but not surely enough"),
        (outcome.candidates, True, _NEAR, "badly placed"),
        (unreported, False, _ON, "seen faintly as another class"),
    ):
        for found in among:
            if (found.label == true.label) == same_class and _under(found, [true], least):
                return Fault("miss", cause, outcome.sample, true, found)
    return Fault("miss", "no candidate there", outcome.sample, true, None)


def _under(found: Detection, truth: Sequence[Annotation], least: float) -> Annotation | None:
    """The object that a candidate overlaps most, if by the `least`."""
    shares = overlaps([found], truth)[0] if truth else np.zeros(1)
    return truth[int(shares.argmax())] if shares.max() >= least else None
