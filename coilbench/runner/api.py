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
    """Run one experiment, and return the finished run.

    keys : config values, by dotted key or in nested mappings. `model` may be an estimator object.
    """
    settings = list(_settings(keys, ""))
    estimators = [s.value for s in settings if s.key == "model" and not isinstance(s.value, str)]
    if not estimators:
        return experiment.run(make_config(settings, catalogue), catalogue)
    if stray := next((each for each in settings if each.key.startswith("model.")), None):
        raise UserError(f"The model is given as an object, so set {stray.key} on that object.")
    estimator, others = estimators[-1], [each for each in settings if each.key != "model"]
    if getattr(estimator, "takes", None) == "images":
        others.insert(0, Setting("features", "pixels"))
    config = make_config(others, catalogue) | {"model": {"name": type(estimator).__name__}}
    return experiment.run(config, catalogue, estimator)


def _settings(keys: Mapping[str, Any], prefix: str) -> Iterator[Setting]:
    """Flatten nested values into settings. A key with a leading `+` keeps its mapping whole."""
    for name, value in keys.items():
        key, is_new = prefix + name.lstrip("+"), name.startswith("+")
        if isinstance(value, Mapping) and not is_new:
            yield from _settings(value, f"{key}.")
        else:
            group, _, rest = key.partition(".")
            key = group if group in GROUPS and rest == "name" else key
            yield Setting(key, _plain(value), new=is_new)


def _plain(value: Any) -> Any:
    """The value in the types that OmegaConf accepts."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple | list | range):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
