"""COIL-20: processed views to train, unprocessed ones to test."""

from dataclasses import dataclass
from pathlib import Path

from coilbench.datasets.base import Data, Sample
from coilbench.datasets.coil.collections import COIL20_PROCESSED, COIL20_UNPROCESSED, obtain
from coilbench.datasets.images import ImageFile

POSES = 72
ODD, EVEN = range(1, POSES, 2), range(0, POSES, 2)
UNPROCESSED_OBJECTS = (13, 5, 3, 10, 7)
"""The processed number of each of the five unprocessed objects."""


def views(data_dir: Path, processed: bool, poses: range) -> list[Sample]:
    """The upright views at the given pose indices, labelled by their processed number."""
    files = obtain(COIL20_PROCESSED if processed else COIL20_UNPROCESSED, data_dir)
    numbers = range(1, COIL20_PROCESSED.objects + 1) if processed else UNPROCESSED_OBJECTS
    return [
        Sample(f"{path.parent.name}/{path.name}", f"obj{numbers[n // POSES]}", ImageFile(path), 0.0)
        for n, path in enumerate(files)
        if n % POSES in poses
    ]


@dataclass
class Coil20:
    """Trains on the 720 odd processed poses, and tests on the 180 even unprocessed ones."""

    needs = (COIL20_PROCESSED, COIL20_UNPROCESSED)

    def load(self, data_dir: Path, seed: int) -> Data:
        return Data(views(data_dir, True, ODD), views(data_dir, False, EVEN))
