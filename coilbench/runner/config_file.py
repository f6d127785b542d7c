"""A run's config.yaml: writing one that can be shared, and reading one as mere data."""

import copy
import logging
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.io.files import flattened, is_absolute
from coilbench.io.yaml_files import read_yaml, yaml_text
from coilbench.runner.catalogue import GROUPS
from coilbench.runner.config import Config, public
from coilbench.runner.overrides import Setting, is_path
from coilbench.runs import places

_WRITTEN_TO = ("cache_dir", "output_dir")

log = logging.getLogger(__name__)


def config_yaml(config: Config) -> str:
    """The config as text. It names no class, no output folder, and no preset that it holds."""
    unsaid = "output_dir", "experiment"
    return yaml_text({key: v for key, v in public(config).items() if key not in unsaid})


def stored_yaml(config: Config, folder: Path) -> str:
    """The text of `folder`/config.yaml, with no absolute path. `places` holds their tokens."""
    stored, tokens = copy.deepcopy(config) | dict.fromkeys(_WRITTEN_TO), {}

    def make_portable(node: dict[str, Any], prefix: str) -> None:
        for name, value in node.items():
            if isinstance(value, dict):
                make_portable(value, f"{prefix}{name}.")
            elif places.is_place(value) or (is_path(prefix + name) and is_absolute(value)):
                node[name], tokens[f"{prefix}{name}"] = places.portable(value, folder)

    make_portable(stored, "")
    return config_yaml(stored | ({"places": tokens} if tokens else {}))


def from_file(path: Path) -> list[Setting]:
    """The settings in a run's config.yaml, or in a file like it.

    The file may be a stranger's. It only picks among the catalogue's components, by name; its
    values are taken as they stand; and it chooses no place to write.
    """
    content = read_yaml(path)
    tokens = content.pop("places", None)
    tokens = {str(k): str(v) for k, v in flattened(tokens)} if isinstance(tokens, dict) else {}
    settings = []
    for key, value in flattened(content):
        if "_target_" in f"{key} {value}":
            raise UserError(
                f"{path} names a _target_ under {key}, and a config file may not run code. "
                "Choose a component with `name:`, and add your own with --config-dir."
            )
        group, _, rest = key.partition(".")
        if key == "data_dir" and (own := places.remembered(str(value), tokens.get(key, ""))):
            value = own
        elif key == "data_dir" or key.rpartition(".")[2] in _WRITTEN_TO:
            if value is not None:
                log.info("Ignoring %s in %s: only the command line chooses that", key, path)
            continue
        elif key in tokens and value is not None:
            value = places.located(str(value), tokens[key], path.parent)
        if group in GROUPS and rest == "name":
            settings.append(Setting(group, value))
        else:  # a model's or dataset's constructor may take keys that its file leaves out
            settings.append(Setting(key, value, new=group in ("model", "dataset"), literal=True))
    return settings
