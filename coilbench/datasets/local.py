"""Collections that are not downloaded: the user puts them under `data_dir`, in one layout."""

from dataclasses import dataclass, replace
from pathlib import Path

from coilbench.checks.errors import UserError, unknown_name
from coilbench.datasets.base import Data
from coilbench.datasets.own.folder import Folder


@dataclass
class BenchParts:
    """`parts/CASE`: rendered flat parts, with one fault of template matchers in each case."""

    case: str = "plain"

    own_copy = "parts"

    def load(self, data_dir: Path, seed: int) -> Data:
        data = collection_in(data_dir / self.own_copy, self.case, "parts", seed)
        return replace(data, caveat="rendered parts, not photos", parted=True)


def collection_in(root: Path, name: str, what: str, seed: int) -> Data:
    """`root/name` holds `train/<class>/`, `scenes/`, and `truth.json` or `truth.csv`."""
    if not root.is_dir():
        raise UserError(
            f"There is no folder {root}. The {what} are not downloaded: docs/datasets.md gives "
            f"their layout and sources.\nSet data_dir to the folder that holds {root.name}/."
        )
    truths = {path.parent.name: path for path in sorted(root.glob("*/truth.*"))}
    if name not in truths:
        raise unknown_name("collection", name, truths)
    return Folder(str(root / name / "train"), str(truths[name])).load(root, seed)
