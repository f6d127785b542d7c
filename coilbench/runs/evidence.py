"""details.json: what a report shows, so that it needs nothing outside the run's folder."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from natsort import natsorted
from PIL import Image

from coilbench.annotation import Annotation
from coilbench.compute.parallel import evenly_spaced, thread_map
from coilbench.evaluation.average_precision import tallies
from coilbench.evaluation.evaluate import Evaluation
from coilbench.evaluation.faults import Fault, faults_of
from coilbench.evaluation.outcome import Outcome, group_names
from coilbench.evaluation.ranking import Ranking
from coilbench.models.base import Model
from coilbench.picture import Box, Detection, Picture

MOST_MISTAKES = 60
MOST_SCENES = 12
MOST_FAULTS = 24
MOST_REFERENCES = 240

_CLOSE_UP_SIDE, _CLOSE_UP_MARGIN = 160, 0.35  # pixels, and a share of the box
_SCENE_SIDE = 1280  # at which a close-up is cut


def details_of(evaluation: Evaluation) -> dict[str, Any]:
    model, outcomes = evaluation.recogniser.model, evaluation.outcomes
    localises, by_box = model.takes == "images", evaluation.figures["objective"] == "detection"
    wrong = [outcome for outcome in outcomes if outcome.wrong]
    right = [outcome for outcome in outcomes if localises and not outcome.wrong]
    most = MOST_SCENES if by_box else MOST_MISTAKES
    return {
        **model.details(),
        "references": _references(model),
        "wrong": [index for index, outcome in enumerate(outcomes) if outcome.wrong],
        "groups": group_names(outcomes),
        "mistakes": [_case(outcome, localises) for outcome in evenly_spaced(wrong, most)],
        "successes": [_case(outcome, localises) for outcome in evenly_spaced(right, MOST_SCENES)],
        **(_of_boxes(outcomes, evaluation.recogniser.encoder.n_jobs) if by_box else {}),
    }


def _references(model: Model) -> list[dict[str, Any]]:
    by_class = defaultdict(list)
    for label, picture in model.exhibits():
        by_class[label].append(picture)
    each = max(2, MOST_REFERENCES // max(len(by_class), 1))
    return [
        {
            "label": label,
            "count": len(pictures),
            "pictures": [_encoded(picture, "PNG") for picture in evenly_spaced(pictures, each)],
        }
        for label, pictures in by_class.items()
    ]


def _of_boxes(outcomes: Sequence[Outcome], n_jobs: int | None) -> dict[str, Any]:
    """Each class's precision at IoU 0.5, by recall; and each kind of fault, counted and shown."""
    by_class = tallies(outcomes)
    curves = {c: t.curves()[0].round(4).tolist() for c, t in by_class.items() if t.objects}
    faults = defaultdict(list)
    for fault in (fault for outcome in outcomes for fault in faults_of(outcome)):
        faults[fault.kind].append(fault)
    for of_kind in faults.values():  # the surest do most harm
        of_kind.sort(key=lambda fault: -fault.found.confidence if fault.found else 0)
    return {
        "curves": {label: curves[label] for label in natsorted(curves)},
        "ranking": Ranking.of(by_class).as_json(),
        "confused": [
            (f.true.label, f.found.label) for f in faults["confusion"] if f.true and f.found
        ],
        "faults": {
            kind: {
                "count": len(of_kind),
                "causes": Counter(fault.cause for fault in of_kind),
                "cases": thread_map(_close_up, evenly_spaced(of_kind, MOST_FAULTS), n_jobs),
            }
            for kind, of_kind in faults.items()
        },
    }


def _case(outcome: Outcome, localises: bool) -> dict[str, Any]:
    picture = outcome.sample.image.read(320 if localises else 128)
    true, found = ([pair[side] for pair in outcome.pairs if pair[side]] for side in (0, 1))
    won = outcome.view if not outcome.sample.boxed else None
    view = won and {"image": won.name, "picture": _encoded(won.image.read(128), "JPEG")}
    return {**_shown(outcome.sample.name, picture, (0, 0), true, found), "view": view}


def _close_up(fault: Fault) -> dict[str, Any]:
    scene = fault.sample.image.read(_SCENE_SIDE)
    true, found = ([each] if each else [] for each in (fault.true, fault.found))
    box = Box.around(np.reshape([each.box for each in (*true, *found)], (-1, 2))).scaled(scene.zoom)
    reach = max(box.width, box.height) * (0.5 + _CLOSE_UP_MARGIN)
    square = Box.around([(box.pose().x, box.pose().y)]).grown(reach)
    rows, columns = square.slices(scene.pixels.shape)
    part = scene.part(rows, columns).resized(_CLOSE_UP_SIDE)
    origin = columns.start / scene.zoom, rows.start / scene.zoom
    return {**_shown(fault.sample.name, part, origin, true, found), "cause": fault.cause}


def _shown(
    name: str, picture: Picture, origin: tuple[float, float], true: list[Any], found: list[Any]
) -> dict[str, Any]:
    """A picture that starts at `origin` in its image, with objects in its own pixels."""

    def drawn(each: Annotation | Detection) -> dict[str, Any]:
        pose = each.box.pose() if each.box else each.pose
        corners = pose and np.round((pose.corners() - origin) * picture.zoom, 1).tolist()
        return {"label": each.label, "confidence": vars(each).get("confidence"), "corners": corners}

    return {
        "image": name,
        "picture": _encoded(picture, "JPEG"),
        "shape": picture.pixels.shape[:2],
        "true": list(map(drawn, true)),
        "found": list(map(drawn, found)),
    }


def _encoded(picture: Picture, kind: str) -> str:
    pixels, buffer = picture.pixels, io.BytesIO()
    if picture.alpha is not None and kind == "PNG":
        pixels = np.dstack([pixels, picture.alpha])
    Image.fromarray(pixels).save(buffer, kind)
    return base64.b64encode(buffer.getvalue()).decode()
