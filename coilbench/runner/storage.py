"""A fitted model on disk: model.json, with its arrays in model.npz.

Nothing is pickled. The file names classes, but one is used only if a trusted config names it too.
"""

import inspect
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from coilbench.errors import UserError
from coilbench.features.base import Pipeline
from coilbench.files import FORMAT_VERSION, atomic, read_versioned, write_json
from coilbench.models.base import Model
from coilbench.models.foreign import Foreign
from coilbench.picture import Array
from coilbench.runner.catalogue import Catalogue

_DAMAGED = (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)


def save_model(folder: Path, pipeline: Pipeline, model: Model) -> None:
    """Write the arrays, then the JSON that refers to them."""
    arrays: dict[str, Any] = {}
    inner = model.estimator if isinstance(model, Foreign) else model
    learnt = {k: v for k, v in vars(model).items() if k.endswith("_") and not k.startswith("_")}
    content = {
        "format_version": FORMAT_VERSION,
        "size": pipeline.size,
        "cues": {name: _describe(cue, arrays) for name, cue in pipeline.cues.items()},
        "model": _describe(inner, arrays),
        "learnt": _pack(learnt, arrays),
    }
    with atomic(folder / "model.npz") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
    write_json(folder / "model.json", content, indent=None)


def load_model(folder: Path, catalogue: Catalogue) -> tuple[Pipeline, Model]:
    """Read what `save_model` wrote."""
    content = read_versioned(folder / "model.json")
    try:
        with np.load(folder / "model.npz", allow_pickle=False) as file:
            arrays = dict(file)

        def revive(group: str, entry: dict[str, Any]) -> Any:
            kind = catalogue.trusted_class(group, entry["class"])
            return kind(**_unpack(entry["settings"], arrays))

        cues = {name: revive("features", entry) for name, entry in content["cues"].items()}
        inner = revive("model", content["model"])
        model = inner if isinstance(inner, Model) else Foreign(inner)
        for key, value in _unpack(content["learnt"], arrays).items():
            if key.endswith("_") and not key.startswith("_"):
                setattr(model, key, value)
        return Pipeline(cues, content["size"]), model
    except UserError:
        raise
    except _DAMAGED as error:
        raise UserError(
            f"The model in {folder} is damaged ({error}). Copy the run's folder again."
        ) from error


def _describe(component: Any, arrays: dict[str, Array]) -> dict[str, Any]:
    names = inspect.signature(type(component)).parameters
    settings = {name: getattr(component, name) for name in names if hasattr(component, name)}
    if isinstance(component, BaseEstimator) and not isinstance(component, Model):
        # Another library's defaults need not be plain values.
        settings = {k: v for k, v in settings.items() if v is not names[k].default}
    return {"class": type(component).__name__, "settings": _pack(settings, arrays)}


def _pack(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"$array": name}
    if isinstance(value, dict):
        return {key: _pack(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise UserError(
        f"A {type(value).__name__} cannot be saved without pickle. Keep a component's settings "
        "and fitted attributes to arrays, numbers, text, lists and dicts."
    )


def _unpack(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("$array"), str):
        return arrays[value["$array"]]
    return {key: _unpack(item, arrays) for key, item in value.items()}
