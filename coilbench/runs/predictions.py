"""Detections as rows of CSV, for predictions.csv and for `predict`."""

from collections.abc import Sequence

from coilbench.evaluation.crops import Crop
from coilbench.evaluation.outcome import Outcome
from coilbench.picture import Box, Detection

_POSE_COLUMNS = ("x", "y", "size", "angle")


def detection_columns(localises: bool) -> list[str]:
    if not localises:
        return ["predicted", "score", "confidence"]
    return ["predicted", "score", *_POSE_COLUMNS, "confidence", *Box._fields]


def detection_cells(found: Detection | None) -> dict[str, object]:
    """By column; there are none for no detection."""
    if found is None:
        return {}
    cells: dict[str, object] = {"predicted": found.label, "score": float(f"{found.score:.6g}")}
    if found.pose:
        cells |= {name: round(float(getattr(found.pose, name)), 1) for name in _POSE_COLUMNS}
        cells["angle"] = round(float(found.pose.angle), 1) % 360
    return cells | {"confidence": found.confidence} | (found.box._asdict() if found.box else {})


def prediction_rows(outcomes: Sequence[Outcome], localises: bool) -> list[Sequence[object]]:
    """The rows of predictions.csv, header first: one for each pair, or one for an empty scene."""
    columns = ["image", "label", *detection_columns(localises)]
    if any(isinstance(outcome.sample.image, Crop) for outcome in outcomes):
        columns += Box._fields
    if any(outcome.fold > 1 for outcome in outcomes):
        columns.append("fold")
    rows: list[Sequence[object]] = [columns]
    for outcome in outcomes:
        image = outcome.sample.image
        shared = {"image": outcome.sample.name, "fold": outcome.fold}
        shared |= image.box._asdict() if isinstance(image, Crop) else {}
        for true, found in outcome.pairs or [(None, None)]:
            cells = {**shared, "label": true.label if true else "", **detection_cells(found)}
            rows.append([cells.get(column, "") for column in columns])
    return rows
