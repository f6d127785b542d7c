"""Seeded damage to the test images of any dataset."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from coilbench.checks.settings import Between, UnitInterval
from coilbench.datasets.base import Sample, Source
from coilbench.evaluation.parts import Fold, Partition
from coilbench.picture import Picture


@dataclass(frozen=True)
class Corruption:
    """A gain, then a patch of one random grey over a share of the image, then Gaussian noise.

    The patch has the image's proportions and lies anywhere inside it. Noise is in greys, is
    independent in each channel, and is added at the size at which the image is read.
    """

    noise: Annotated[float, Between(0, 255)] = 0
    occlusion: UnitInterval = 0
    brightness: Annotated[float, Between(0, 10)] = 1

    def apply(self, parts: Partition, seed: int) -> Partition:
        if self == Corruption():
            return parts

        def damaged(test: list[Sample]) -> list[Sample]:
            return [replace(s, image=_Corrupted(s.image, self, seed)) for s in test]

        folds = [Fold(train, damaged(test)) for train, test in parts.folds]
        return replace(parts, folds=folds, caveat=parts.caveat_with("corrupted test images"))

    def damage(self, picture: Picture, rng: np.random.Generator) -> Picture:
        """The damaged copy of one picture."""
        pixels = picture.pixels * np.float32(self.brightness)
        whole = np.array(pixels.shape[:2])
        height, width = np.round(whole * math.sqrt(self.occlusion)).astype(int)
        top, left = rng.integers(0, whole - (height, width) + 1)
        pixels[top : top + height, left : left + width] = rng.integers(256)
        if self.noise:
            pixels += self.noise * rng.standard_normal(pixels.shape, np.float32)
        return replace(picture, pixels=np.clip(np.rint(pixels), 0, 255).astype(np.uint8))


@dataclass(frozen=True)
class _Corrupted:
    source: Source
    corruption: Corruption
    seed: int

    @property
    def digest(self) -> str:
        return f"{self.source.digest} {self.corruption} {self.seed}"

    def read(self, side: int | None = None) -> Picture:
        rng = np.random.default_rng([self.seed, *self.source.digest.encode()])
        return self.corruption.damage(self.source.read(side), rng)
