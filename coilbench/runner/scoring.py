"""Comparing what was found with what is true."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coilbench.datasets.base import Sample
from coilbench.picture import Detection

POSE_COLUMNS = ("x", "y", "size", "angle")
_Z_95 = statistics.NormalDist().inv_cdf(0.975)


def wilson_interval(errors: int, trials: int) -> list[float]:
    """The 95 % Wilson score interval of an error rate, in percent."""
    centre = errors + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(errors * (trials - errors) / trials + _Z_95**2 / 4)
    ends = [100 * (centre + sign * reach) / (trials + _Z_95**2) for sign in (-1, 1)]
    return [0.0 if errors == 0 else ends[0], 100.0 if errors == trials else ends[1]]


@dataclass(frozen=True)
class Outcome:
    """One test image: its (true, found) pairs, where None is an object invented or missed."""

    sample: Sample
    pairs: list[tuple[Detection | None, Detection | None]]

    @property
    def right(self) -> list[tuple[Detection, Detection]]:
        """The pairs that agree on the class."""
        return [(t, f) for t, f in self.pairs if t and f and t.label == f.label]

    @property
    def wrong(self) -> bool:
        """Whether any object was misnamed, missed or invented."""
        return len(self.right) < len(self.pairs)


def judge(sample: Sample, found: Sequence[Detection], several: bool) -> Outcome:
    """Pair a forced choice with the label, or each detection with a true object that it hits."""
    if not several:
        true = sample.truth[0] if sample.truth else Detection(sample.label)
        return Outcome(sample, [(true, found[0] if found else None)])
    missed = list(sample.truth)
    pairs: list[tuple[Detection | None, Detection | None]] = []
    for detection in found:
        hit = next((true for true in missed if hits(detection, true)), None)
        if hit:
            missed.remove(hit)
        pairs.append((hit, detection))
    return Outcome(sample, pairs + [(true, None) for true in missed])


def hits(found: Detection, true: Detection) -> bool:
    """Whether a detection has the class, and lies within a quarter of the object's size."""
    if found.pose is None or true.pose is None:
        return False
    return found.label == true.label and found.pose.distance(true.pose) <= true.pose.size / 4


def summarise(outcomes: Sequence[Outcome], several: bool) -> dict[str, Any]:
    """The figures of result.json; the error is None where nothing was tested."""
    errors, count = sum(outcome.wrong for outcome in outcomes), len(outcomes)
    figures: dict[str, Any] = {
        "error_percent": 100 * errors / count if count else None,
        "errors": errors,
        "n_test": count,
        "interval_95": wilson_interval(errors, count) if count else None,
    }
    right = [pair for outcome in outcomes for pair in outcome.right]
    if offsets := [f.pose.distance(t.pose) for t, f in right if f.pose and t.pose]:
        figures["position_error_px"] = statistics.median(offsets)
    if several:
        pairs = [pair for outcome in outcomes for pair in outcome.pairs]
        empty = [outcome for outcome in outcomes if not outcome.sample.truth]
        figures["precision"] = _percent(len(right), sum(f is not None for _, f in pairs))
        figures["recall"] = _percent(len(right), sum(t is not None for t, _ in pairs))
        figures["empty_rejected"] = _percent(sum(not o.wrong for o in empty), len(empty))
    elif offsets:
        figures["located_percent"] = _percent(sum(hits(f, t) for t, f in right), count)
    return figures


def prediction_rows(outcomes: Sequence[Outcome], localises: bool) -> list[Sequence[object]]:
    """The rows of predictions.csv, header first: one for each pair, or one for an empty scene."""
    rows: list[Sequence[object]] = [("image", "label", *detection_header(localises))]
    for outcome in outcomes:
        for true, found in outcome.pairs or [(None, None)]:
            label = true.label if true else ""
            rows.append((outcome.sample.name, label, *detection_cells(found, localises)))
    return rows


def detection_header(localises: bool) -> tuple[str, ...]:
    """The columns of `detection_cells`."""
    return ("predicted", "score", *(POSE_COLUMNS if localises else ()))


def detection_cells(found: Detection | None, localises: bool) -> list[object]:
    """A detection's CSV cells, empty where there is none."""
    cells: list[object] = [found.label, float(f"{found.score:.6g}")] if found else []
    if found and (pose := found.pose):
        cells += [round(float(v), 1) for v in (pose.x, pose.y, pose.size)]
        cells.append(round(float(pose.angle), 1) % 360)
    return cells + [""] * (len(detection_header(localises)) - len(cells))


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
