"""A user's own images as a dataset."""

import logging
from dataclasses import dataclass
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.checks.settings import Bits
from coilbench.datasets.base import Data
from coilbench.datasets.own.reading import Reading
from coilbench.datasets.own.sources import KINDS, Reader, splits_at

log = logging.getLogger(__name__)


@dataclass
class Folder:
    """Class folders, listings or annotations. A `train` that has splits brings its own test set.

    bits, label_depth, exclude : as for `Reading`; one pattern needs no list
    """

    train: str | None = None
    test: str | None = None
    bits: Bits | None = None
    label_depth: int = 1
    exclude: str | list[str] | None = None

    def load(self, data_dir: Path, seed: int) -> Data:
        if self.train is None:
            raise UserError(f"dataset=folder needs dataset.train=PATH: {KINDS}.")
        if self.label_depth == 0:
            raise UserError("dataset.label_depth counts folders from 1, or from -1 for the last.")
        listed = self.exclude if isinstance(self.exclude, list | tuple) else [self.exclude]
        patterns = [str(each) for each in listed if each not in (None, "")]
        matched: set[str] = set()

        def splits(path: Path) -> dict[str, Reader]:
            root = path.parent if path.is_file() else path
            return splits_at(path, Reading(root, self.bits, self.label_depth, patterns, matched))

        own = splits(Path(self.train))
        if "train" not in own and len(own) > 1:
            raise UserError(f"{self.train} has a valid and a test split, but no train. Add one.")
        train = own.pop("train", None) or own.popitem()[1]
        test = None
        if self.test is not None:
            theirs = splits(Path(self.test))
            test = theirs.get("test") or theirs.get("valid") or theirs["train"]
        elif own:
            test = own.pop("test" if "test" in own else "valid")
        if own and self.test != self.train:
            log.info("Not used: the %s split of %s", " and the ".join(own), self.train)
        data = Data(train(), test() if test else [], parted=False)
        if idle := [pattern for pattern in patterns if pattern not in matched]:
            log.warning(
                "In dataset.exclude, nothing below the given folder matches %s", short_list(idle)
            )
        return data
