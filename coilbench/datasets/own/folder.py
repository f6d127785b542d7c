"""A user's own images as a dataset."""

import logging
from dataclasses import dataclass
from pathlib import Path

from coilbench.datasets.base import Data
from coilbench.datasets.own.sources import KINDS, splits_at
from coilbench.errors import UserError
from coilbench.settings import Bits

log = logging.getLogger(__name__)


@dataclass
class Folder:
    """Class folders, listings or annotations. A `train` that has splits brings its own test set.

    bits : the depth of 16-bit files that do not state theirs
    """

    train: str | None = None
    test: str | None = None
    bits: Bits | None = None

    def load(self, data_dir: Path, seed: int) -> Data:
        if self.train is None:
            raise UserError(f"dataset=folder needs dataset.train=PATH: {KINDS}.")
        own = splits_at(Path(self.train), self.bits)
        train = own.pop("train", None) or own.popitem()[1]
        test = None
        if self.test is not None:
            theirs = splits_at(Path(self.test), self.bits)
            test = theirs.get("test") or theirs.get("valid") or theirs["train"]
        elif own:
            test = own.pop("test" if "test" in own else "valid")
        if own and self.test != self.train:
            log.info("Not used: the %s split of %s", " and the ".join(own), self.train)
        return Data(train(), test() if test else [], parted=False)
