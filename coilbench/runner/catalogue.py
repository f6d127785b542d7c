"""What the config folders offer: the groups' choices, the tables, and the classes they name."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from natsort import natsorted

from coilbench.checks.errors import UserError, unknown_name
from coilbench.io.yaml_files import read_yaml
from coilbench.runs.trust import ClassAllowlist, targets_in

GROUPS = ("dataset", "features", "model", "experiment")


def package_configs() -> Path:
    """The configs that come with coilbench: inside an installed package, and beside a clone's.

    Python that starts in a clone imports the clone's package, whatever is installed.
    """
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


class Catalogue:
    """The package's configs, and those in the user's folders, whose Python files become importable.

    These files are the only ones whose `_target_` is ever imported.
    """

    def __init__(self, user_dirs: Sequence[str | os.PathLike[str]] = ()) -> None:
        self.user_dirs = [Path(folder).expanduser().resolve() for folder in user_dirs]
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
            raise unknown_name("table" if group == "tables" else group, name, files)
        if files[name].parent.parent in self.user_dirs and files[name].stat().st_size:
            read_yaml(files[name])  # Hydra's reader has no limits
        return files[name]

    def trust(self, classes: Sequence[type] = ()) -> ClassAllowlist:
        """In what the files of cues and models name, and in `classes`."""
        targets = {
            f"{group}/{name}": list(targets_in(read_yaml(path)))
            for group in ("features", "model")
            for name, path in self.files(group).items()
        }
        return ClassAllowlist(targets, classes)
