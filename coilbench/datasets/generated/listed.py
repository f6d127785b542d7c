"""Generated datasets whose images the user may replace with listings."""

from dataclasses import dataclass, replace
from pathlib import Path

from coilbench.datasets.base import Data
from coilbench.datasets.checks import checked
from coilbench.datasets.coil.collections import COIL20_PROCESSED, PHOTOS, Collection
from coilbench.datasets.own.sources import read_samples


@dataclass(kw_only=True)
class Replaceable:
    """A generated dataset. `train` and `test` name listings to use in place of its own parts.

    photos : a folder of background photos to use in place of BSDS500
    """

    train: str | None = None
    test: str | None = None
    photos: str | None = None

    @property
    def needs(self) -> tuple[Collection, ...]:
        return (COIL20_PROCESSED,) if self.photos else (COIL20_PROCESSED, PHOTOS)

    def generate(self, data_dir: Path, seed: int) -> Data:
        """The dataset as coilbench makes it."""
        raise NotImplementedError

    def load(self, data_dir: Path, seed: int) -> Data:
        listed = "images from the given listing"
        if self.train and self.test:
            train, test = read_samples(self.train), read_samples(self.test)
            return checked(Data(train, test, listed))
        data = self.generate(data_dir, seed)
        if self.train:
            data = replace(data, train=read_samples(self.train))
        elif self.test:
            data = replace(data, test=read_samples(self.test))
        else:
            return data
        part = "training" if self.train else "test"
        return checked(replace(data, caveat=f"{part} {listed}; the rest {data.caveat}"))
