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
from coilbench.models.baselines.foreign import Foreign
from coilbench.picture import Array
from coilbench.runner.catalogue import Catalogue
from coilbench.runs import places
from coilbench.settings import check_settings

INCONSISTENT = (AttributeError, LookupError, TypeError, ValueError)
"""What a model raises whose stored state lacks a part."""

_DAMAGED = (*INCONSISTENT, OSError, EOFError, zipfile.BadZipFile, zlib.error)


def save_model(folder: Path, pipeline: Pipeline, model: Model) -> None:
    """Write the arrays, then the JSON that refers to them."""
    arrays: dict[str, Any] = {}
    inner = model.estimator if isinstance(model, Foreign) else model
    learnt = {k: v for k, v in vars(model).items() if k.endswith("_") and not k.startswith("_")}
    content = {
        "format_version": FORMAT_VERSION,
        "size": pipeline.size,
        "cues": {name: _describe(cue, arrays, folder) for name, cue in pipeline.cues.items()},
        "model": _describe(inner, arrays, folder),
        "learnt": _pack(learnt, arrays),
    }
    with atomic(folder / "model.npz") as file:
        np.savez_compressed(file, **arrays)
    write_json(folder / "model.json", content, indent=None)


def load_model(folder: Path, catalogue: Catalogue) -> tuple[Pipeline, Model]:
    """Read what `save_model` wrote."""
    content = read_versioned(folder / "model.json")
    try:
        with np.load(folder / "model.npz", allow_pickle=False) as file:
            arrays = dict(file)

        def revive(group: str, entry: dict[str, Any]) -> Any:
            kind = catalogue.trusted_class(group, entry["class"])
            settings = _unpack(entry["settings"], arrays)
            for name, token in entry.get("places", {}).items():
                settings[name] = places.located(settings[name], token, folder)
            component = kind(**settings)
            check_settings(component, f"In {folder / 'model.json'}, ")
            return component

        cues = {name: revive("features", entry) for name, entry in content["cues"].items()}
        inner = revive("model", content["model"])
        model = inner if isinstance(inner, Model) else Foreign(inner)
        for key, value in _unpack(content["learnt"], arrays).items():
            if key.endswith("_") and not key.startswith("_"):
                setattr(model, key, value)
        pipeline = Pipeline(cues, content["size"])
        check_settings(pipeline, f"In {folder / 'model.json'}, ")
        return pipeline, model
    except UserError:
        raise
    except _DAMAGED as error:
        raise damaged(folder, f"{type(error).__name__}: {error}") from error


def damaged(folder: Path, cause: str) -> UserError:
    """The error for a model that cannot be used."""
    return UserError(f"The model in {folder} is damaged ({cause}). Copy the run's folder again.")


def _describe(component: Any, arrays: dict[str, Array], folder: Path) -> dict[str, Any]:
    names = inspect.signature(type(component)).parameters
    settings = {name: getattr(component, name) for name in names if hasattr(component, name)}
    if isinstance(component, BaseEstimator) and not isinstance(component, Model):
        # Another library's defaults need not be plain values.
        settings = {k: v for k, v in settings.items() if v is not names[k].default}
    tokens = {}
    for name in [name for name, value in settings.items() if places.is_place(value)]:
        settings[name], tokens[name] = places.portable(settings[name], folder)
    entry = {"class": type(component).__name__, "settings": _pack(settings, arrays)}
    return entry | ({"places": tokens} if tokens else {})


def _pack(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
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
