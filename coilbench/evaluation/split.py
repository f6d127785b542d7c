"""Parting samples into training and test sets that give nothing away."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.checks.settings import Between, check_settings
from coilbench.datasets.base import Data, Sample
from coilbench.datasets.checks import checked, classes_of
from coilbench.evaluation.groups import DUPLICATES, check_copies, grouped
from coilbench.evaluation.parts import Fold, Partition
from coilbench.vision.segmentation.masks import BackgroundKind, background_kind, object_mask

Group = list[Sample]

_GROUND_SIDE = 320
_SEVERAL = "\0"  # the stratum of groups that are not of one class

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """Turns a dataset's samples into training and test parts, and keeps each group on one side.

    The parts are those that the dataset gives, or else `test_share` of each class's groups is held
    out, or else each group is tested once in `folds` folds. It knows nothing of models.

    group_by : "duplicates", or a tag of the samples. Under any, a near-duplicate of a training
        image is never tested.
    """

    test_share: Annotated[float, Between(0, 0.9)] = 0.25
    folds: Annotated[int, Between(2, 1000)] | None = None
    group_by: str = DUPLICATES

    def parts(self, data: Data, seed: int, n_jobs: int | None = None) -> Partition:
        check_settings(self, "dataset.")
        if self.folds and data.test:
            raise UserError(
                "dataset.folds tests every training image in turn, and this dataset has a test set "
                "too.\nLeave out dataset.test, and give dataset.train a set without splits."
            )
        if data.parted and not self.folds:
            return Partition([Fold(data.train, data.test)], data.caveat)
        parts = self._given(checked(data), n_jobs) if data.test else self._drawn(data, seed, n_jobs)
        return parts if data.parted else replace(parts, pool=data.train + data.test)

    def _drawn(self, data: Data, seed: int, n_jobs: int | None) -> Partition:
        """A seeded hold-out, or seeded folds."""
        check_copies(data.train)
        samples, _, clusters, _ = grouped(data.train, (), self.group_by, n_jobs)
        strata, rng = _strata(samples), np.random.default_rng(seed)
        if shared := len(samples) - len({sample.group for sample in samples}):
            log.info("%d images share a group with others, and stay on its side", shared)
        if self.folds:
            folds = [_fold(samples, held) for held in _dealt(samples, strata, self.folds, rng)]
            return _without_duplicates(Partition(folds, data.caveat, samples), clusters)
        fold = _fold(samples, _held_out(samples, strata, self.test_share, rng))
        if self.test_share and not fold.test and self.group_by != DUPLICATES:
            raise UserError(
                f"With dataset.group_by={self.group_by}, no group can be held out without taking a "
                "class's last images.\nEach class needs images in at least two groups."
            )
        held = {sample.group for sample in fold.test}
        refit = fold.train + [sample for sample in samples if sample.group in held]
        return _without_duplicates(
            Partition([fold], data.caveat, refit if held else None), clusters
        )

    def _given(self, data: Data, n_jobs: int | None) -> Partition:
        """The user's own split, less the test images that belong with a training image."""
        train, test, _, relatives = grouped(data.train, data.test, self.group_by, n_jobs)
        kept, left_out = _unrelated(test, relatives)
        return Partition([Fold(train, kept)], data.caveat, left_out=left_out)


def _without_duplicates(parts: Partition, clusters: list[list[Sample]]) -> Partition:
    """Leave out each test image that has a near-duplicate in a group that its fold trains on."""
    folds = []
    left_out: dict[str, str] = {}
    for train, test in parts.folds:
        trained = {sample.group for sample in train}
        originals: dict[int, Sample | None] = {}
        for cluster in clusters:
            original = next((sample for sample in cluster if sample.group in trained), None)
            originals |= {id(sample): original for sample in cluster}
        kept, names = _unrelated(test, [originals.get(id(sample)) for sample in test])
        folds.append(Fold(train, kept))
        left_out |= names
    return replace(parts, folds=folds, left_out=left_out)


def _unrelated(
    test: list[Sample], relatives: list[Sample | None]
) -> tuple[list[Sample], dict[str, str]]:
    """The test images with no relative in training; and by name, the others and their relatives."""
    pairs = list(zip(test, relatives, strict=True))
    left_out = {sample.name: relative.name for sample, relative in pairs if relative}
    kept = [sample for sample, relative in pairs if relative is None]
    if left_out and not kept:
        listed = short_list((f"{name} (like {original})" for name, original in left_out.items()), 3)
        raise UserError(
            "Every test image is a near-duplicate of a training image, or in its group: "
            f"{listed}.\nTest on photos that were taken separately."
        )
    return kept, left_out


def _testable(samples: list[Sample]) -> list[Sample]:
    """Where scenes have boxes, those are the test, and images with a label alone are not."""
    boxed = any(sample.boxed for sample in samples)
    return [sample for sample in samples if not boxed or sample.boxed or not sample.objects]


def _fold(samples: list[Sample], held: list[Group]) -> Fold:
    names = {group[0].group for group in held}
    test = [sample for sample in _testable(samples) if sample.group in names]
    return Fold([sample for sample in samples if sample.group not in names], test)


def _strata(samples: list[Sample]) -> dict[str, list[Group]]:
    """The groups that have anything to test, by class."""
    by_name = defaultdict(list)
    for sample in samples:
        by_name[sample.group].append(sample)
    groups = [by_name[name] for name in sorted({str(s.group) for s in _testable(samples)})]
    mixed = any(len(classes_of(group)) > 1 for group in groups)
    strata = defaultdict(list)
    for group in groups:
        labels = classes_of(group)
        together = len(labels) > 1 or (labels and mixed and not all(s.label for s in group))
        strata[_SEVERAL if together else min(labels, default="")].append(group)
    return {name: strata[name] for name in natsorted(strata)}


def _groups_of_each_class(samples: list[Sample]) -> Counter[str]:
    return Counter(label for label, _ in {(c, s.group) for s in samples for c in s.labels})


def _held_out(
    samples: list[Sample], strata: dict[str, list[Group]], share: float, rng: np.random.Generator
) -> list[Group]:
    """`share` of each stratum's groups, but never a class's last one."""
    left, held = _groups_of_each_class(samples), list[Group]()
    for name, stratum in strata.items():
        groups = [stratum[index] for index in rng.permutation(len(stratum))]
        count = min(max(round(share * len(groups)), int(share > 0)), len(groups) - 1)
        enough = len(held) + count
        of_views = all(sample.label == name != "" for group in groups for sample in group)
        for group in _sparing_the_plainest(groups, count) if of_views else groups:
            labels = classes_of(group)
            if len(held) < enough and all(left[label] > 1 for label in labels):
                held.append(group)
                left.subtract(labels)
    return held


def _dealt(
    samples: list[Sample], strata: dict[str, list[Group]], count: int, rng: np.random.Generator
) -> list[list[Group]]:
    """The groups in `count` folds. Each goes where there is least of its rarest class."""
    groups = [group for stratum in strata.values() for group in stratum]
    if len(groups) < count:
        raise UserError(
            f"dataset.folds={count} needs that many groups of images, and there are {len(groups)}. "
            "Use fewer folds."
        )
    spread = _groups_of_each_class(samples)
    shuffled = [groups[index] for index in rng.permutation(len(groups))]
    ranked = [(min(((spread[c], c) for c in classes_of(g)), default=(0, "")), g) for g in shuffled]
    folds: list[list[Group]] = [[] for _ in range(count)]
    seen, images = [Counter[str]() for _ in folds], [0] * count
    for (_, rarest), group in sorted(ranked, key=lambda item: item[0]):
        fold = min(range(count), key=lambda n: (seen[n][rarest], images[n]))
        folds[fold].append(group)
        seen[fold].update(classes_of(group) or [""])
        images[fold] += len(group)
    if stranded := [c for c in natsorted(spread) if any(each[c] == spread[c] for each in seen)]:
        raise UserError(
            f"All images of {short_list(map(repr, stranded))} fall into one fold, which would "
            "test a "
            "class that it has not learnt.\nAdd a group of it, or leave out dataset.folds."
        )
    return folds


def _sparing_the_plainest(groups: list[Group], count: int) -> list[Group]:
    """The first `count`, unless training would lose its best view of the object alone.

    The scene models learn otherwise from such a view, so the figure would be another model's.
    """

    def ground(group: Group) -> BackgroundKind:
        picture = min(group, key=lambda s: s.image.digest).image.read(_GROUND_SIDE)
        return background_kind(picture, object_mask(picture))

    grounds = [ground(group) for group in groups[:count]]
    best = max(grounds, default=BackgroundKind.CLUTTER)
    if best == BackgroundKind.CLUTTER or any(ground(group) >= best for group in groups[count:]):
        return groups[:count]
    return [
        group for index, group in enumerate(groups[: count + 1]) if index != grounds.index(best)
    ]
