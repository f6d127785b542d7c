"""Corrupting the test images of any dataset, to measure a model's robustness."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from coilbench.checks.settings import Between, UnitInterval
from coilbench.datasets.base import ImageSource, Sample
from coilbench.evaluation.partition import Fold, Partition
from coilbench.picture import Picture


@dataclass(frozen=True)
class Corruption:
    """A change of brightness, then an occluding patch, then Gaussian noise.

    noise : the standard deviation in grey levels. The noise is independent in each channel, and is
        added at the size at which the image is read.
    occlusion : the fraction of the image's area that a patch of one random grey covers. The patch
        has the image's aspect ratio, and lies anywhere inside it.
    brightness : the factor by which all pixel values are multiplied
    """

    noise: Annotated[float, Between(0, 255)] = 0
    occlusion: UnitInterval = 0
    brightness: Annotated[float, Between(0, 10)] = 1

    def apply(self, partition: Partition, seed: int) -> Partition:
        """Return the partition with test images that are corrupted whenever they are read."""
        if self == Corruption():
            return partition

        def corrupted(sample: Sample) -> Sample:
            return replace(sample, image=_CorruptedSource(sample.image, self, seed))

        folds = [Fold(train, list(map(corrupted, test))) for train, test in partition.folds]
        caveat = partition.caveat_with("corrupted test images")
        return replace(partition, folds=folds, caveat=caveat)

    def corrupt(self, picture: Picture, rng: np.random.Generator) -> Picture:
        """Return a corrupted copy of one picture."""
        pixels = picture.pixels * np.float32(self.brightness)
        shape = np.array(pixels.shape[:2])
        height, width = np.round(shape * math.sqrt(self.occlusion)).astype(int)
        top, left = rng.integers(0, shape - (height, width) + 1)
        pixels[top : top + height, left : left + width] = rng.integers(256)
        if self.noise:
            pixels += self.noise * rng.standard_normal(pixels.shape, np.float32)
        return replace(picture, pixels=np.clip(np.rint(pixels), 0, 255).astype(np.uint8))


@dataclass(frozen=True)
class _CorruptedSource:
    """An `ImageSource` whose corruption depends only on the seed and the image's content."""

    source: ImageSource
    corruption: Corruption
    seed: int

    @property
    def digest(self) -> str:
        return f"{self.source.digest} {self.corruption} {self.seed}"

    def read(self, side: int | None = None) -> Picture:
        rng = np.random.default_rng([self.seed, *self.source.digest.encode()])
        return self.corruption.corrupt(self.source.read(side), rng)
