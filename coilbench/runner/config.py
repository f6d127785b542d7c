"""Composing a run's config with Hydra, into plain data."""

import copy
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from coilbench.checks.errors import UserError, unknown_name
from coilbench.checks.settings import Between, Count, check_settings
from coilbench.io.files import flatten_keys
from coilbench.runner.catalogue import GROUPS, Catalogue, package_configs
from coilbench.runner.overrides import Setting, is_path
from coilbench.runs.allowlist import import_target, targets_in

Config = dict[str, Any]
COMPONENTS = ("dataset", "features", "model")
PROTOCOL = (*COMPONENTS, "subsample", "corrupt", "decision")
"""The keys that, together with `seed`, decide a run's result."""

_INTERNAL_KEYS = (  # a user can neither see nor set these
    *("_target_", "_convert_", "_recursive_"),
    *("facts", "from_facts", "suggests", "published", "published_in"),
)


@dataclass
class _TopLevelSettings:
    seed: Annotated[int, Between(0, 2**32 - 1)]
    n_jobs: Count | None


def is_detector(target: str) -> bool:
    """Whether a model's `_target_` is a class that takes whole images. This imports its module."""
    with suppress(Exception, SystemExit):  # the run reports it when it builds the model
        return import_target(target).takes == "images"
    return False


def make_config(
    settings: Sequence[Setting],
    catalogue: Catalogue,
    detector_test: Callable[[str], bool] = is_detector,
) -> Config:
    """Compose the files that the settings choose, apply the other settings in order, and resolve.

    Returns plain data, in which each component also has its `name`. A user's detector gets
    `features=pixels`, unless a setting or a file of the user's provides the features.

    detector_test : tells from the `_target_` of a user's model whether it is a detector
    """
    choices, user_dirs = _group_choices(settings, catalogue), tuple(catalogue.user_dirs)
    composed, names = _compose(tuple(choices.items()), user_dirs)
    from_user = {group for group, name in names.items() if catalogue.is_from_user(group, name)}
    if "model" in from_user and "features" not in from_user and "features" not in choices:
        target = str(composed.model.get("_target_"))
        if not target.startswith("sklearn.") and detector_test(target):
            composed, names = _compose((*choices.items(), ("features", ("pixels",))), user_dirs)
    config = _resolve(composed, [setting for setting in settings if setting.key not in GROUPS])
    for group in COMPONENTS:
        config[group]["name"] = names[group]
        for key in ("from_facts", "suggests"):  # only interpolations read these
            config[group].pop(key, None)
    config["experiment"] = ",".join(choices.get("experiment", ())) or None
    config["n_jobs"] = None if config["n_jobs"] == -1 else config["n_jobs"]
    check_settings(_TopLevelSettings(config["seed"], config["n_jobs"]), "")
    return config


def _group_choices(settings: Sequence[Setting], catalogue: Catalogue) -> dict[str, tuple[str, ...]]:
    """The chosen files by group. Experiments add up; in the other groups the last one counts."""
    choices: dict[str, tuple[str, ...]] = {}
    for setting in settings:
        group, value = setting.key, setting.value
        if group in COMPONENTS:
            choices[group] = (catalogue.file(group, str(value)).stem,)
        elif group == "experiment" and value is not None:
            for name in value if isinstance(value, list) else [value]:
                stem = catalogue.file(group, str(name)).stem
                choices[group] = tuple(dict.fromkeys([*choices.get(group, ()), stem]))
    return choices


@cache
def _compose(
    choices: tuple[tuple[str, tuple[str, ...]], ...], user_dirs: tuple[Path, ...]
) -> tuple[DictConfig, dict[str, str]]:
    """Hydra's config for each group's chosen files, and the name of each component in it."""
    overrides = [
        f"{group}={names[0] if len(names) == 1 else '[' + ','.join(names) + ']'}"
        for group, names in choices
    ]
    folders = [quoted(f"file://{folder}") for folder in user_dirs]
    search = [f"hydra.searchpath=[{','.join(folders)}]"] if folders else []
    try:
        with initialize_config_dir(str(package_configs()), version_base="1.3"):
            config = compose("config", [*overrides, *search], return_hydra_config=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(f"Cannot compose the config: {error}") from error
    names = {group: config.hydra.runtime.choices[group] for group in COMPONENTS}
    with open_dict(config):
        del config["hydra"]
    return config, names


def _resolve(composed: DictConfig, settings: Sequence[Setting]) -> Any:
    """A plain copy of a composed config, with the settings applied and `${...}` resolved."""
    config = copy.deepcopy(composed)
    try:
        for setting in settings:
            _apply(config, setting)
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(f"The config is incomplete: {str(error).splitlines()[0]}") from error


def _apply(config: DictConfig, setting: Setting) -> None:
    """Set one value. An unknown key is refused, and a path is made absolute."""
    key, value = setting.key, setting.value
    valid = keys_of(OmegaConf.to_container(config))
    group = key.partition(".")[0]
    is_internal = any(part in _INTERNAL_KEYS for part in key.split("."))
    if key not in valid and not (setting.new and group in COMPONENTS and not is_internal):
        in_group = [name for name in valid if name.startswith(f"{group}.")]
        elsewhere = [name for name in valid if name.endswith(f".{key}")]
        general = [name for name in valid if name.partition(".")[0] not in COMPONENTS]
        raise unknown_name("key", key, in_group or [*elsewhere, *GROUPS, *general])
    if is_path(key) and isinstance(value, list):
        value = [_absolute_path(setting, each) for each in value]
    elif is_path(key) and value is not None:
        value = _absolute_path(setting, value)
    elif setting.literal:
        value = _escaped(value)
    OmegaConf.update(config, key, value, merge=False, force_add=True)


def _absolute_path(setting: Setting, value: Any) -> str:
    expanded = os.path.expanduser(str(value))  # noqa: PTH111 (keeps an unknown ~name)
    path = Path(str(value) if setting.literal else expanded)
    is_hub_name = setting.key.endswith(".source") and not path.exists()
    return _escaped(str(value) if is_hub_name else str(path.absolute()))


def quoted(text: str) -> str:
    """Quote a text so that Hydra's override grammar reads it unchanged."""
    return QuotedString(_escaped(text), Quote.single).with_quotes()


def _escaped(value: Any) -> Any:
    """The value with each `${` escaped, so that OmegaConf does not interpolate it."""
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", value)
    return value


def holds_component(node: Any) -> bool:
    """Whether a config node has a `_target_` at any depth."""
    return any(targets_in(node))


def public(node: Any) -> Any:
    """The part of a config node that a user can set, with `name` first and no `_target_`.

    A list that holds components becomes a dict by position, so that their settings have keys.
    """
    if isinstance(node, list) and holds_component(node):
        node = dict(enumerate(node))
    if not isinstance(node, dict):
        return node
    shown = {key: public(node[key]) for key in sorted(node, key=lambda key: key != "name")}
    return {
        key: value
        for key, value in shown.items()
        if key not in _INTERNAL_KEYS and not (value == {} and holds_component(node[key]))
    }


def keys_of(node: Any) -> list[str]:
    """The dotted keys that a user can set in a config node."""
    return [key for key, _ in flatten_keys(public(node))]
