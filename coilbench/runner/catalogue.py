"""What the config folders offer: the groups' choices, the tables, and the classes they name."""

import sys
from collections.abc import Sequence
from importlib import import_module, resources
from pathlib import Path

from natsort import natsorted

from coilbench.errors import UserError, unknown
from coilbench.files import flattened
from coilbench.yaml_files import read_yaml

GROUPS = ("dataset", "features", "model", "experiment")


def package_configs() -> Path:
    """The folder of the configs that come with coilbench."""
    return Path(str(resources.files("coilbench.configs")))


def import_class(target: str) -> type:
    """The class at a dotted path that a trusted config file gave."""
    module, _, name = target.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {target}: {error}.\nYour own Python files belong in the folder that "
            "--config-dir names."
        ) from error


class Catalogue:
    """The package's configs, and those in the user's folders, whose Python files become importable.

    These files are the only ones whose `_target_` is ever imported.
    """

    def __init__(self, user_dirs: Sequence[Path] = ()) -> None:
        self.user_dirs = [folder.expanduser().resolve() for folder in user_dirs]
        for folder in self.user_dirs:
            if not folder.is_dir():
                raise UserError(f"--config-dir {folder} is not a folder.")
            if str(folder) not in sys.path:
                sys.path.append(str(folder))

    def files(self, group: str) -> dict[str, Path]:
        """A group's choices by name. Files that start with `_` are parts of others."""
        folders = [*self.user_dirs, package_configs()]
        found = {path.stem: path for folder in folders for path in (folder / group).glob("*.yaml")}
        return {name: found[name] for name in natsorted(found) if not name.startswith("_")}

    def file(self, group: str, name: str) -> Path:
        """The file of one choice."""
        files = self.files(group)
        if name not in files:
            raise unknown("table" if group == "tables" else group, name, files)
        if files[name].parent.parent in self.user_dirs and files[name].stat().st_size:
            read_yaml(files[name])  # Hydra's reader has no limits
        return files[name]

    def trusted_class(self, group: str, name: str) -> type:
        """The class called `name` among those that the group's files name."""
        for path in self.files(group).values():
            for key, value in flattened(read_yaml(path)):
                if key.endswith("_target_") and value.rpartition(".")[2] == name:
                    return import_class(value)
        raise UserError(
            f"The run needs the class '{name}', which no {group} config names. If it is your own "
            "and you trust it, give its folder with --config-dir."
        )
