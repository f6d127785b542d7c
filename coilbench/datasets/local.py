"""Collections that have no download, so the user puts them under `data_dir`.

Each is a folder with `train/<class>/`, `scenes/`, and `truth.json` or `truth.csv`.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from coilbench.checks.errors import UserError, unknown_name
from coilbench.datasets.base import Data
from coilbench.datasets.own.folder import Folder


@dataclass
class BenchParts:
    """Rendered flat parts on a bench. Each case tests one failure mode of template matching.

    case : the name of a folder in `parts/`
    """

    case: str = "plain"

    own_copy = "parts"

    def load(self, data_dir: Path, seed: int) -> Data:
        data = load_collection(data_dir / self.own_copy, self.case, "parts", seed)
        return replace(data, caveat="rendered parts, not photos", parted=True)


def load_collection(root: Path, name: str, description: str, seed: int) -> Data:
    """Load the collection `root/name`. Errors call the collections under `root` `description`."""
    if not root.is_dir():
        raise UserError(
            f"There is no folder {root}. The {description} are not downloaded: docs/datasets.md "
            f"gives their layout and sources.\nSet data_dir to the folder that holds {root.name}/."
        )
    truth_files = {path.parent.name: path for path in sorted(root.glob("*/truth.*"))}
    if name not in truth_files:
        raise unknown_name("collection", name, truth_files)
    return Folder(str(root / name / "train"), str(truth_files[name])).load(root, seed)
