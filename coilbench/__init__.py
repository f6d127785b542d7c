"""An experiment runner for appearance-based object recognition."""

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

    Any config key is a keyword, or a dotted key of `overrides`. `model` may also be a
    scikit-learn classifier. `config_dirs` holds your own components.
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
    """Open the model of a finished run, given as its folder or as `run` returned it.

    Your own components, where the run used any, are in `config_dirs` or among `classes`.
    """
    from pathlib import Path

    from coilbench.runner.catalogue import Catalogue
    from coilbench.runs.storage import open_recogniser

    return open_recogniser(Path(run), Catalogue(config_dirs).trust(classes), n_jobs)
