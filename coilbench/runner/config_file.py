"""A run's config.yaml: writing one that can be shared, and reading one without running code."""

import copy
import logging
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.io.files import flatten_keys, is_absolute
from coilbench.io.yaml_files import read_yaml, yaml_text
from coilbench.runner.catalogue import GROUPS
from coilbench.runner.config import Config, public
from coilbench.runner.overrides import Setting, is_path
from coilbench.runs.portable_paths import (
    is_existing_path,
    make_portable,
    recorded_path,
    resolve_each,
)

COMMAND_KEYS = ("source_run", "evaluate", "update")
"""The keys of config.yaml that only record what `evaluate` or `update` was given."""

_OUTPUT_KEYS = ("cache_dir", "output_dir")

log = logging.getLogger(__name__)


def config_yaml(config: Config) -> str:
    """The config as YAML, without classes, `output_dir`, or the presets, whose values it holds."""
    omitted = "output_dir", "experiment"
    return yaml_text({key: v for key, v in public(config).items() if key not in omitted})


def stored_yaml(config: Config, folder: Path) -> str:
    """The text of config.yaml in a run's `folder`: paths are portable, with tokens in `places`."""
    stored = copy.deepcopy(config) | dict.fromkeys(_OUTPUT_KEYS)
    tokens: dict[str, Any] = {}

    def replace_paths(node: dict[str, Any], prefix: str) -> None:
        for name, value in node.items():
            if isinstance(value, dict):
                replace_paths(value, f"{prefix}{name}.")
            elif is_existing_path(value) or (is_path(prefix + name) and is_absolute(value)):
                node[name], tokens[f"{prefix}{name}"] = make_portable(value, folder)
            elif isinstance(value, list) and value and all(map(is_absolute, value)):
                pairs = zip(*(make_portable(each, folder) for each in value), strict=True)
                node[name], tokens[f"{prefix}{name}"] = map(list, pairs)

    replace_paths(stored, "")
    return config_yaml(stored | ({"places": tokens} if tokens else {}))


def from_file(path: Path) -> list[Setting]:
    """The settings in a run's config.yaml, or in a file like it.

    The file may come from anyone. So it can only choose installed components by name, its values
    are not interpolated, and it cannot choose a folder that coilbench writes to.
    """
    content, tokens = _read_with_tokens(path)
    for key in [key for key in COMMAND_KEYS if content.pop(key, None)]:
        log.warning("Ignoring %s in %s: a run trains its model anew, from dataset.train", key, path)
    settings = []
    for key, value in flatten_keys(content):
        if "_target_" in f"{key} {value}":
            raise UserError(
                f"{path} names a _target_ under {key}, and a config file may not run code. "
                "Choose a component with `name:`, and add your own with --config-dir."
            )
        group, _, rest = key.partition(".")
        if key == "data_dir" and (recorded := recorded_path(str(value), str(tokens.get(key)))):
            value = recorded  # a run on this machine used that folder
        elif key == "data_dir" or key.rpartition(".")[2] in _OUTPUT_KEYS:
            if value is not None:
                log.info("Ignoring %s in %s: only the command line chooses that", key, path)
            continue
        elif key in tokens and value is not None:
            value = resolve_each(value, tokens[key], path.parent)
        if group in GROUPS and rest == "name":
            settings.append(Setting(group, value))
        else:  # a model's or dataset's constructor may take keys that its file leaves out
            settings.append(Setting(key, value, new=group in ("model", "dataset"), literal=True))
    return settings


def stored_config(folder: Path) -> Config:
    """The inverse of `stored_yaml`: a run's config, with absolute paths and without `data_dir`."""
    config, tokens = _read_with_tokens(folder / "config.yaml")
    for key, token in tokens.items():
        *parents, name = key.split(".")
        with suppress(KeyError, TypeError):  # the key may have been edited away
            node = reduce(getitem, parents, config)
            node[name] = resolve_each(node[name], token, folder)
    return config | {"data_dir": None}


def _read_with_tokens(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A config file's content without its `places`, and those by dotted key."""
    content = read_yaml(path)
    tokens = content.pop("places", None)
    return content, dict(flatten_keys(tokens)) if isinstance(tokens, dict) else {}
