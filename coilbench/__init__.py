"""Few-shot object detection in photos and videos, and an experiment runner."""

# Everything is imported late, so that `coilbench --help` loads no numerical library.
from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import supervision

    from coilbench.inference.images import AnyImage
    from coilbench.inference.recogniser import Recogniser
    from coilbench.picture import Detection
    from coilbench.runner.stored_model import AnyPath, Sources
    from coilbench.runs.run import Run

# These libraries read their switch when they are imported, and ONNX Runtime otherwise stores a
# device id right then. So it is set before any of our modules, and a sweep's jobs inherit it.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def run(
    overrides: Mapping[str, Any] | None = None,
    *,
    config_dirs: Sequence[str | os.PathLike[str]] = (),
    **keys: Any,
) -> Run:
    """Do what `coilbench run` does, and return the finished run.

    overrides : config values by dotted key, such as `{"dataset.train_views": 6}`
    config_dirs : folders with your own components, as for `--config-dir`
    keys : further config values. `model` is a name, or a scikit-learn classifier.
    """
    from coilbench.runner import api
    from coilbench.runner.catalogue import Catalogue

    return api.run({**(overrides or {}), **keys}, Catalogue(config_dirs))


def load(
    run: str | os.PathLike[str],
    config_dirs: Sequence[str | os.PathLike[str]] = (),
    n_jobs: int | None = None,
    classes: Sequence[type] = (),
    settings: Mapping[str, Any] | None = None,
) -> Recogniser:
    """Open the model of a finished run, and return it ready to `predict`.

    run : the run's folder, or what `coilbench.run` returned
    config_dirs, classes : where your own components are, if the run used any
    n_jobs : the threads to predict with; None uses all the cores
    settings : config values that need no training, such as `{"model.tokens": 4000}`
    """
    from pathlib import Path

    from coilbench.inference.settings import with_settings
    from coilbench.runner.catalogue import Catalogue
    from coilbench.runs.storage import open_recogniser

    recogniser = open_recogniser(Path(run), Catalogue(config_dirs).class_allowlist(classes), n_jobs)
    return with_settings(recogniser, settings or {})


def evaluate(
    run: AnyPath | None = None,
    data: Sources | None = None,
    output: AnyPath | None = None,
    *,
    predictions: AnyPath | None = None,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    config_dirs: Sequence[AnyPath] = (),
    n_jobs: int | None = None,
    **decision: Any,
) -> Run:
    """Do what `coilbench evaluate` does, and return the new run.

    run, predictions : give one: a run whose model is scored, or a file of any detector's answers
    data : the path of the labelled images, or a list of paths
    name : what reports call the detector of `predictions`
    settings : as for `load`, and `dataset` keys that say how to read `data`
    decision : `min_confidence`, `class_confidence`, `classes`, `min_objects` and `max_objects`
    """
    from coilbench.inference.decision import Decision
    from coilbench.runner import evaluating
    from coilbench.runner.stored_model import Context

    context = Context.of(settings, config_dirs, n_jobs)
    return evaluating.evaluate(run, predictions, data, output, Decision(**decision), name, context)


def update(
    run: AnyPath,
    output: AnyPath | None = None,
    *,
    add: Sources = (),
    remove: str | Sequence[str] = (),
    negatives: Sources = (),
    calibrate: Sources = (),
    precision: float | None = None,
    settings: Mapping[str, Any] | None = None,
    config_dirs: Sequence[AnyPath] = (),
    n_jobs: int | None = None,
) -> Run:
    """Do what `coilbench update` does, and return the new run. The keywords are its options."""
    from coilbench.runner import updating
    from coilbench.runner.stored_model import Context

    changes = updating.Changes.of(add, remove, negatives, calibrate, precision)
    return updating.update(run, changes, output, Context.of(settings, config_dirs, n_jobs))


def export(
    run: AnyPath,
    output: AnyPath | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    config_dirs: Sequence[AnyPath] = (),
) -> Run:
    """Do what `coilbench export` does, and return the new run."""
    from coilbench.runner import exporting
    from coilbench.runner.stored_model import Context

    return exporting.export(run, output, Context.of(settings, config_dirs, None))


def draw(
    image: AnyImage, detections: Sequence[Detection], *, bgr: bool = False, rotated: bool = False
) -> Any:
    """Return a copy of an image with its detections: an array for an array, or else a PIL image.

    bgr : whether the array, and so the result, is in OpenCV's order of channels
    rotated : whether to draw each object's pose in place of its axis-aligned box
    """
    import numpy as np

    from coilbench.inference.images import as_picture
    from coilbench.reports.draw import draw_detections

    drawing = draw_detections(as_picture(image, None, None, bgr), list(detections), rotated)
    if not isinstance(image, np.ndarray):
        return drawing
    return np.asarray(drawing)[..., :: -1 if bgr else 1].copy()


def to_supervision(detections: Sequence[Detection]) -> supervision.Detections:
    """Convert one image's detections, with their masks and tracks if they have any."""
    from coilbench.reports.to_supervision import to_supervision

    return to_supervision(list(detections))
