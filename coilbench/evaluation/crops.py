"""Cropping annotated boxes into images of their own, for models that only classify."""

import logging
from dataclasses import dataclass, field, replace
from functools import lru_cache

from coilbench.annotation import Annotation
from coilbench.datasets.base import ImageSource, Sample
from coilbench.evaluation.partition import Fold, Partition
from coilbench.picture import Box, Picture

_MAX_SCENE_SIDE = 4096  # pixels; a larger image is reduced before it is cropped
_CACHED_SCENES = 4  # a few suffice, as the crops of one image are read one after another

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Crop:
    """An `ImageSource` for the part of an image that a box, in original pixels, covers."""

    source: ImageSource
    box: Box

    @property
    def digest(self) -> str:
        return f"{self.source.digest} {tuple(self.box)}"

    def read(self, side: int | None = None) -> Picture:
        scene = _read_scene(_SourceByDigest(self.source.digest, self.source))
        return scene.part(*self.box.scaled(scene.zoom).slices(scene.pixels.shape)).shrunk(side)


def as_crops(partition: Partition) -> Partition:
    """Return the partition with each boxed object as a sample, and labelled images as they are.

    Images without objects are dropped from training. They are dropped from the test sets too if
    those have boxes.
    """
    folds, refit = partition.folds, partition.refit
    if empty := sum(not sample.labels for sample in refit or folds[0].train):
        log.info(
            "%d images without an object are not learnt, as this model takes no background", empty
        )
    boxed = any(sample.boxed for fold in folds for sample in fold.test)
    folds = [Fold(crops_of(train), crops_of(test) if boxed else test) for train, test in folds]
    return replace(partition, folds=folds, refit=refit and crops_of(refit))


def crops_of(samples: list[Sample]) -> list[Sample]:
    """A sample for each boxed object and each labelled image. A distractor's crop has no label."""
    crops = []
    for sample in samples:
        group = sample.group or sample.image.digest  # one image's crops belong together
        if sample.boxed:
            crops += [
                Sample(sample.name, each.label, Crop(sample.image, each.box), group=group)
                for each in sample.annotations
                if each.box and not each.ignored
            ]
        elif sample.labels:
            crops.append(sample)
        for each in sample.distractors:
            if each.box:
                image, whole = Crop(sample.image, each.box), (Annotation(each.label),)
                crops.append(Sample(sample.name, "", image, group=group, distractors=whole))
    return crops


@dataclass(frozen=True)
class _SourceByDigest:
    """A cache key that compares images by content, as an `ImageSource` need not be hashable."""

    digest: str
    source: ImageSource = field(compare=False)


@lru_cache(_CACHED_SCENES)
def _read_scene(key: _SourceByDigest) -> Picture:
    return key.source.read(_MAX_SCENE_SIDE)
