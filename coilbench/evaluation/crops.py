"""Boxed objects as images of their own, for a model that names what fills an image."""

import logging
from dataclasses import dataclass, field, replace
from functools import lru_cache

from coilbench.datasets.base import Sample, Source
from coilbench.evaluation.parts import Fold, Partition
from coilbench.picture import Box, Picture

_LONGEST_SIDE = 4096  # at which an image is read to be cut up

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Crop:
    """The part of an image that a box covers."""

    source: Source
    box: Box

    @property
    def digest(self) -> str:
        return f"{self.source.digest} {tuple(self.box)}"

    def read(self, side: int | None = None) -> Picture:
        whole = _decoded(_Scene(self.source.digest, self.source))
        return whole.part(*self.box.scaled(whole.zoom).slices(whole.pixels.shape)).shrunk(side)


def as_crops(parts: Partition) -> Partition:
    """Each boxed object as a sample. An image of nothing has no crop, and teaches no class."""

    def learnt(samples: list[Sample]) -> list[Sample]:
        return [crop for sample in samples if sample.labels for crop in _crops(sample)]

    boxed = any(sample.boxed for fold in parts.folds for sample in fold.test)
    if empty := sum(not sample.labels for sample in parts.refit or parts.folds[0].train):
        log.info(
            "%d images without an object are not learnt, as this model takes no background", empty
        )
    folds = [Fold(learnt(train), learnt(test) if boxed else test) for train, test in parts.folds]
    return replace(parts, folds=folds, refit=parts.refit and learnt(parts.refit))


def _crops(sample: Sample) -> list[Sample]:
    if not sample.boxed:
        return [sample]
    group = sample.group or sample.image.digest
    return [
        Sample(sample.name, each.label, Crop(sample.image, each.box), group=group)
        for each in sample.annotations
        if each.box and not each.ignored
    ]


@dataclass(frozen=True)
class _Scene:
    digest: str
    source: Source = field(compare=False)


@lru_cache(4)  # an image's crops are read one after another
def _decoded(scene: _Scene) -> Picture:
    return scene.source.read(_LONGEST_SIDE)
