"""COIL-100: 100 objects on a turntable, seen every 5°."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from coilbench.checks.settings import Between
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data, Sample
from coilbench.datasets.coil.collections import COIL100, obtain
from coilbench.datasets.images import ImageFile


@dataclass
class Coil100:
    """Trains on `train_views` evenly spaced views of each object, and tests on all the others."""

    train_views: Annotated[int, Between(1, 71)] = 12

    needs = (COIL100,)

    def load(self, data_dir: Path, seed: int) -> Data:
        views = len(COIL100.poses)
        train_views = evenly_spaced(range(views), self.train_views)
        data = Data([], [])
        for index, path in enumerate(obtain(COIL100, data_dir)):
            sample = Sample(path.name, f"obj{index // views + 1}", ImageFile(path))
            (data.train if index % views in train_views else data.test).append(sample)
        return data
