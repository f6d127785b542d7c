"""Formatting detections as CSV rows, for a run's predictions.csv and for `coilbench predict`."""

from collections.abc import Sequence

from coilbench.evaluation.crops import Crop
from coilbench.evaluation.outcome import Outcome
from coilbench.picture import Box, Detection

_POSE_COLUMNS = ("x", "y", "size", "angle")


def detection_columns(localises: bool) -> list[str]:
    """The columns that describe a detection. A model that `localises` adds a pose and a box."""
    if not localises:
        return ["predicted", "score", "confidence"]
    return ["predicted", "score", *_POSE_COLUMNS, "confidence", *Box._fields]


def detection_cells(detection: Detection | None) -> dict[str, object]:
    """A detection's rounded values by column, or an empty dict for None."""
    if detection is None:
        return {}
    label, pose, box = detection.label, detection.pose, detection.box
    cells: dict[str, object] = {"predicted": label, "score": float(f"{detection.score:.6g}")}
    if pose:
        cells |= {name: round(float(getattr(pose, name)), 1) for name in _POSE_COLUMNS}
        cells["angle"] = round(float(pose.angle), 1) % 360
    return cells | {"confidence": detection.confidence} | (box._asdict() if box else {})


def prediction_rows(outcomes: Sequence[Outcome], localises: bool) -> list[Sequence[object]]:
    """The rows of predictions.csv, the header first.

    Each of an outcome's `pairs` is a row, and an image without any has one row with its name. If a
    classifier was tested on crops, the box columns hold the crop's box. A cross-validation adds the
    column `fold`.
    """
    columns = ["image", "label", *detection_columns(localises)]
    if any(isinstance(outcome.sample.image, Crop) for outcome in outcomes):
        columns += Box._fields
    if any(outcome.fold > 1 for outcome in outcomes):
        columns.append("fold")
    rows: list[Sequence[object]] = [columns]
    for outcome in outcomes:
        image = outcome.sample.image
        image_cells = {"image": outcome.sample.name, "fold": outcome.fold}
        image_cells |= image.box._asdict() if isinstance(image, Crop) else {}
        for true, answer in outcome.pairs or [(None, None)]:
            cells = {**image_cells, "label": true.label if true else "", **detection_cells(answer)}
            rows.append([cells.get(column, "") for column in columns])
    return rows
