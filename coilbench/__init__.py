"""Few-shot object detection in photos and videos, and an experiment runner."""

# Everything is imported late, so that `coilbench --help` loads no numerical library.
from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coilbench.inference.recogniser import Recogniser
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
) -> Recogniser:
    """Open the model of a finished run, and return it ready to `predict`.

    run : the run's folder, or what `coilbench.run` returned
    config_dirs, classes : where your own components are, if the run used any
    n_jobs : the threads to predict with; None uses all the cores
    """
    from pathlib import Path

    from coilbench.runner.catalogue import Catalogue
    from coilbench.runs.storage import open_recogniser

    return open_recogniser(Path(run), Catalogue(config_dirs).class_allowlist(classes), n_jobs)
