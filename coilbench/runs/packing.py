"""Turning cues and fitted models into JSON and arrays, and back, without pickle.

A value that JSON has no type for becomes a dict with one key that starts with `$`. For example, an
array becomes `{"$array": "array0"}`, and is kept under that name beside the JSON.
"""

import inspect
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from coilbench.checks.errors import UserError
from coilbench.checks.settings import check_settings
from coilbench.models.base import Model
from coilbench.models.state import check_state
from coilbench.picture import Array
from coilbench.runs.allowlist import ClassAllowlist, allowed_function, is_component, stored_name
from coilbench.runs.portable_paths import is_existing_path, make_portable, resolve_portable

_CACHE_SETTING = "memory"  # a scikit-learn pipeline reads pickles from the folder that it names


@dataclass
class Packer:
    """Turns values into JSON data, and collects their arrays.

    folder : the run's folder, from which paths are made portable. With None they stay as they are.
    arrays : the arrays packed so far, by the names that the JSON gives them
    class_names : the stored names of the classes packed so far
    """

    folder: Path | None = None
    arrays: dict[str, Array] = field(default_factory=dict)
    class_names: set[str] = field(default_factory=set)

    def component(self, component: Any) -> dict[str, Any]:
        """The entry of a cue or an estimator: its `kind`, `settings` and any fitted `state`."""
        settings, tokens = _settings(component), {}
        for name, value in settings.items():
            if self.folder and is_existing_path(value):
                settings[name], tokens[name] = make_portable(value, self.folder)
        entry = {"kind": stored_name(type(component)), "settings": self.pack(settings)}
        self.class_names.add(entry["kind"])
        if isinstance(component, Model) and (state := _state(component)):
            entry["state"] = self.pack(state)
        return entry | ({"places": tokens} if tokens else {})

    def pack(self, value: Any) -> Any:
        """The JSON data for a value. Raises a `UserError` if it cannot be stored."""
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = f"array{len(self.arrays)}"
            self.arrays[name] = value
            return {"$array": name}
        if isinstance(value, dict):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: self.pack(item) for key, item in value.items()}
            return {"$dict": [self.pack([key, item]) for key, item in value.items()]}
        if isinstance(value, list | range):
            return [self.pack(item) for item in value]
        if isinstance(value, tuple):
            return {"$tuple": self.pack(list(value))}
        if isinstance(value, slice):
            return {"$slice": self.pack([value.start, value.stop, value.step])}
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if is_component(type(value)):
            return {"$component": self.component(value)}
        named = isinstance(value, np.ufunc) or inspect.isfunction(value)
        if named and allowed_function(stored_name(value)) is value:
            return {"$function": stored_name(value)}
        raise UserError(
            f"{value!r:.80} cannot be stored without pickle.\nKeep a component's settings and "
            "state to arrays, numbers, text, lists, dicts, estimators and NumPy's ufuncs."
        )


@dataclass(frozen=True)
class Unpacker:
    """Rebuilds what a `Packer` packed.

    Damaged data raises a `LookupError`, a `TypeError` or a `ValueError`.

    folder : the run's folder, from which portable paths are resolved
    """

    folder: Path
    arrays: dict[str, Array]
    allowlist: ClassAllowlist

    def component(self, entry: dict[str, Any]) -> Any:
        """The cue or the estimator of an entry, with its fitted state if it has one."""
        component = self.unfitted(entry)
        if "state" in entry:
            restore(component, self.unpack(entry["state"]))
        return component

    def unfitted(self, entry: dict[str, Any]) -> Any:
        """The unfitted component of an entry, built from its settings."""
        kind, settings = self.allowlist.find(entry["kind"]), self.unpack(entry["settings"])
        if not issubclass(kind, Model):
            settings.pop(_CACHE_SETTING, None)
        for name, token in entry.get("places", {}).items():
            settings[name] = resolve_portable(settings[name], token, self.folder)
        component = kind(**settings)
        check_settings(component, f"In {self.folder / 'model.json'}, ")
        return component

    def unpack(self, value: Any) -> Any:
        """The value that `Packer.pack` turned into this JSON data."""
        match value:
            case list():
                return [self.unpack(item) for item in value]
            case {"$array": name}:
                return self.arrays[name]
            case {"$dict": pairs}:
                return dict(self.unpack(pairs))
            case {"$tuple": items}:
                return tuple(self.unpack(items))
            case {"$slice": ends}:
                return slice(*ends)
            case {"$float": text}:
                return float(text)
            case {"$component": entry}:
                return self.component(entry)
            case {"$function": name}:
                if function := allowed_function(name):
                    return function
                raise ValueError(f"it names the function {name}")
            case dict():
                return {key: self.unpack(item) for key, item in value.items()}
        return value


def check_storable(model: Model) -> set[str]:
    """Raise a `UserError` unless the model can be stored, with any values from its `param_grid`.

    Returns the stored names of all the classes in it.
    """
    packer = Packer()
    packer.component(model)
    packer.pack([v for key, v in model.get_params().items() if key.endswith("param_grid")])
    return packer.class_names


def restore(model: Any, state: dict[str, Any], lacking: tuple[str, ...] = ()) -> None:
    """Check a stored state against the model's declaration, and set the model's attributes.

    lacking : the declared parts that the state need not have, as its format is older than they are
    """
    if not isinstance(model, Model):
        raise TypeError(f"a {type(model).__name__} has no stored state")
    check_state(state, {n: part for n, part in model.state.items() if n not in lacking}, {})
    for name, value in state.items():
        if name in model.state:
            setattr(model, model.state[name].attribute or f"{name}_", value)
        elif not _declares_its_state(model) and not name.startswith("_"):
            setattr(model, f"{name}_", value)
    model.check_restored()


def _declares_its_state(model: Model) -> bool:
    """Whether only its `state` is stored. Otherwise every attribute that ends in `_` is.

    A `state` that a user's class inherits from one of ours does not list what that class learns.
    """
    kind = type(model)
    declaring = next(each for each in kind.__mro__ if "state" in vars(each))
    is_inherited_from_us = _is_ours(declaring) and not _is_ours(kind)
    return "stored_as" in vars(kind) and bool(model.state) and not is_inherited_from_us


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("coilbench.")


def _state(model: Model) -> dict[str, Any]:
    """The fitted attributes to store, by their stored names."""
    names = {part.attribute or f"{name}_": name for name, part in model.state.items()}
    if not _declares_its_state(model):
        learnt = (key for key in vars(model) if key.endswith("_") and not key.startswith("_"))
        names = {key: key[:-1] for key in learnt} | names
    return {name: vars(model)[key] for key, name in names.items() if key in vars(model)}


def _settings(component: Any) -> dict[str, Any]:
    """The constructor arguments to store."""
    if isinstance(component, Model):
        return dict(component.stored_settings())
    accepted = inspect.signature(type(component)).parameters
    if not hasattr(component, "get_params"):
        return {name: getattr(component, name) for name in accepted if hasattr(component, name)}
    return {  # another library's defaults are left out, as they may not be storable
        name: value
        for name, value in component.get_params(deep=False).items()
        if name not in accepted or value is not accepted[name].default
    }
