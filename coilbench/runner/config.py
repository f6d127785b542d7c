"""Composing a run's config with Hydra, into plain data."""

import copy
import os
import re
from collections.abc import Sequence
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
from coilbench.io.files import flattened
from coilbench.runner.catalogue import GROUPS, Catalogue, package_configs
from coilbench.runner.overrides import Setting, is_path
from coilbench.runs.trust import targets_in

Config = dict[str, Any]
COMPONENTS = ("dataset", "features", "model")
PROTOCOL = (*COMPONENTS, "subsample", "corrupt", "decision")
"""With `seed`, the keys that decide a run's result."""

HIDDEN = (
    *("_target_", "_convert_", "_recursive_"),
    *("facts", "from_facts", "suggests", "published", "published_in"),
)


@dataclass
class _General:
    seed: Annotated[int, Between(0, 2**32 - 1)]
    n_jobs: Count | None


def make_config(settings: Sequence[Setting], catalogue: Catalogue) -> Config:
    """The resolved config: the chosen files, then each value in turn.

    Each component gains its `name`. Several `experiment` settings all apply, in order.
    """
    choices: dict[str, list[str]] = {}
    for setting in settings:
        if setting.key in GROUPS and not (setting.key == "experiment" and setting.value is None):
            stacks = setting.key == "experiment"
            names = setting.value if stacks and isinstance(setting.value, list) else [setting.value]
            stems = [catalogue.file(setting.key, str(name)).stem for name in names]
            choices[setting.key] = choices.get(setting.key, []) + stems if stacks else stems
    overrides = [
        f"{group}={names[0] if len(names) == 1 else '[' + ','.join(dict.fromkeys(names)) + ']'}"
        for group, names in choices.items()
    ]
    composed, names_of = _compose(tuple(overrides), tuple(catalogue.user_dirs))
    config = copy.deepcopy(composed)
    try:
        for setting in settings:
            if setting.key not in GROUPS:
                _apply(config, setting)
        plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(f"The config is incomplete: {str(error).splitlines()[0]}") from error
    for group in COMPONENTS:
        plain[group] = {**plain[group], "name": names_of[group]}
        for table in ("from_facts", "suggests"):  # which only interpolations read
            plain[group].pop(table, None)
    plain["experiment"] = ",".join(dict.fromkeys(choices.get("experiment", ()))) or None
    plain["n_jobs"] = None if plain["n_jobs"] == -1 else plain["n_jobs"]
    check_settings(_General(plain["seed"], plain["n_jobs"]), "")
    return plain


@cache
def _compose(
    overrides: tuple[str, ...], user_dirs: tuple[Path, ...]
) -> tuple[DictConfig, dict[str, str]]:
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


def _apply(config: DictConfig, setting: Setting) -> None:
    key, value = setting.key, setting.value
    valid = keys_of(OmegaConf.to_container(config))
    group = key.partition(".")[0]
    extends = setting.new and group in COMPONENTS and not set(key.split(".")) & set(HIDDEN)
    if key not in valid and not extends:
        near = [name for name in valid if name.startswith(f"{group}.")]
        elsewhere = [name for name in valid if name.endswith(f".{key}")]
        general = [name for name in valid if name.partition(".")[0] not in COMPONENTS]
        raise unknown_name("key", key, near or [*elsewhere, *GROUPS, *general])
    if is_path(key) and value is not None:
        expanded = os.path.expanduser(str(value))  # noqa: PTH111 (keeps an unknown ~name)
        path = Path(str(value) if setting.literal else expanded)
        by_name = key.endswith(".source") and not path.exists()
        value = _literal(str(value) if by_name else str(path.absolute()))
    elif setting.literal:
        value = _literal(value)
    OmegaConf.update(config, key, value, merge=False, force_add=True)


def quoted(text: str) -> str:
    """Any text as a value in Hydra's grammar."""
    return QuotedString(_literal(text), Quote.single).with_quotes()


def _literal(value: Any) -> Any:
    """`value`, safe from OmegaConf's interpolation."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_literal(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", value)
    return value


def holds_component(node: Any) -> bool:
    """Whether a `_target_` stands anywhere in it."""
    return bool(list(targets_in(node)))


def public(node: Any) -> Any:
    """What a user can set. A list of components becomes a dict by position, and names no class."""
    if isinstance(node, list) and holds_component(node):
        node = dict(enumerate(node))
    if not isinstance(node, dict):
        return node
    shown = {key: public(node[key]) for key in sorted(node, key=lambda key: key != "name")}
    return {
        key: value
        for key, value in shown.items()
        if key not in HIDDEN and not (value == {} and holds_component(node[key]))
    }


def keys_of(node: Any) -> list[str]:
    """The dotted keys that a user can set."""
    return [key for key, _ in flattened(public(node))]
