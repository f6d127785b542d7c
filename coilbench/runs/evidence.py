"""details.json: what a report shows, so that it needs nothing outside the run's folder."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from coilbench.datasets.base import Sample
from coilbench.models.base import Model
from coilbench.picture import Detection, Picture
from coilbench.runner.scoring import Outcome

MOST_MISTAKES = 60
MOST_RIGHT = 12
MOST_REFERENCES = 240


def of_test(outcomes: Sequence[Outcome], train: Sequence[Sample], model: Model) -> dict[str, Any]:
    """Pictures of the mistakes and the boxes of the model that was trained on `train`."""
    localises = model.takes == "images"
    wrong = [outcome for outcome in outcomes if outcome.wrong]
    right = [outcome for outcome in outcomes if localises and not outcome.wrong]
    return {
        "wrong": [index for index, outcome in enumerate(outcomes) if outcome.wrong],
        "mistakes": [_case(o, train, localises) for o in _spread(wrong, MOST_MISTAKES)],
        "successes": [_case(o, train, localises) for o in _spread(right, MOST_RIGHT)],
    }


def of_model(model: Model) -> dict[str, Any]:
    """The model's own details, and pictures of its references."""
    by_class = defaultdict(list)
    for label, picture in model.exhibits():
        by_class[label].append(picture)
    each = max(2, MOST_REFERENCES // max(len(by_class), 1))
    references = [
        {
            "label": label,
            "count": len(pictures),
            "pictures": [_encoded(picture, "PNG") for picture in _spread(pictures, each)],
        }
        for label, pictures in by_class.items()
    ]
    return {**model.details(), "references": references}


def _spread(items: Sequence[Any], most: int) -> list[Any]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _case(outcome: Outcome, train: Sequence[Sample], localises: bool) -> dict[str, Any]:
    picture = outcome.sample.image.read(320 if localises else 128)
    true = [true for true, _ in outcome.pairs if true]
    found = [found for _, found in outcome.pairs if found]
    winner = train[found[0].view] if found and found[0].view is not None else None
    return {
        "image": outcome.sample.name,
        "picture": _encoded(picture, "JPEG"),
        "shape": picture.pixels.shape[:2],
        "true": [_object(item, picture.zoom) for item in true],
        "found": [_object(item, picture.zoom) for item in found],
        "view": winner
        and {"image": winner.name, "picture": _encoded(winner.image.read(128), "JPEG")},
    }


def _object(item: Detection, zoom: float) -> dict[str, Any]:
    corners = np.round(item.pose.scaled(zoom).corners(), 1).tolist() if item.pose else None
    return {"label": item.label, "score": item.score, "corners": corners}


def _encoded(picture: Picture, kind: str) -> str:
    pixels, buffer = picture.pixels, io.BytesIO()
    if picture.alpha is not None and kind == "PNG":
        pixels = np.dstack([pixels, picture.alpha])
    Image.fromarray(pixels).save(buffer, kind)
    return base64.b64encode(buffer.getvalue()).decode()
