"""COIL-20: 20 objects on a turntable, in 72 poses that are 5° apart.

The "processed" views are cropped and normalised in size. Five objects also come "unprocessed".
"""

from dataclasses import dataclass
from pathlib import Path

from coilbench.datasets.base import Data, Sample
from coilbench.datasets.coil.collections import COIL20_PROCESSED, COIL20_UNPROCESSED, obtain
from coilbench.datasets.images import ImageFile

POSES = 72
ODD, EVEN = range(1, POSES, 2), range(0, POSES, 2)
UNPROCESSED_OBJECTS = (13, 5, 3, 10, 7)
"""The number that each of the five unprocessed objects has in the processed set."""


def views(data_dir: Path, processed: bool, poses: range) -> list[Sample]:
    """List views of COIL-20, and download it if it is missing.

    processed : whether to take the processed set or the unprocessed one
    poses : the pose indices to keep, from 0 to 71

    Returns samples at angle 0, object by object, labelled with the processed set's numbers.
    """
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
