"""`coilbench.run`: Python values in place of a command line."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from coilbench.checks.errors import UserError
from coilbench.runner import experiment
from coilbench.runner.catalogue import GROUPS, Catalogue
from coilbench.runner.config import make_config
from coilbench.runner.overrides import Setting
from coilbench.runs.run import Run


def run(keys: Mapping[str, Any], catalogue: Catalogue) -> Run:
    """`keys` are dotted or nested. An estimator as the model takes the place of a config's."""
    settings = list(_settings(keys, ""))
    objects = [each for each in settings if each.key == "model" and not isinstance(each.value, str)]
    if not objects:
        return experiment.run(make_config(settings, catalogue), catalogue)
    if stray := next((each for each in settings if each.key.startswith("model.")), None):
        raise UserError(f"The model is given as an object, so set {stray.key} on that object.")
    estimator = objects[-1].value
    whole_images = getattr(estimator, "takes", None) == "images"
    rest = [Setting("features", "pixels")] * whole_images + [
        s for s in settings if s.key != "model"
    ]
    config = make_config(rest, catalogue) | {"model": {"name": type(estimator).__name__}}
    return experiment.run(config, catalogue, estimator)


def _settings(keys: Mapping[str, Any], prefix: str) -> Iterator[Setting]:
    for marked, value in keys.items():
        key = prefix + marked.lstrip("+")
        if isinstance(value, Mapping) and not marked.startswith("+"):
            yield from _settings(value, f"{key}.")
        else:
            group, _, rest = key.partition(".")
            key = group if group in GROUPS and rest == "name" else key
            yield Setting(key, _plain(value), new=marked.startswith("+"))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple | list | range):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
