"""Reducing any dataset to a random subset of its classes and images."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from coilbench.checks.settings import Count
from coilbench.datasets.base import Sample
from coilbench.datasets.checks import classes_of
from coilbench.evaluation.partition import Fold, Partition


@dataclass
class Subsample:
    """Keeps at most `classes` classes, and at most `train` and `test` images of each.

    For the limits on images, all annotated scenes count as one class, and empty images as another.
    In a scene, the objects of a dropped class lose their annotations and become clutter.
    """

    classes: Count | None = None
    train: Count | None = None
    test: Count | None = None

    def apply(self, partition: Partition, seed: int) -> Partition:
        """Return the reduced partition. Classes that have test images are kept first."""
        if self == Subsample():
            return partition
        rng = np.random.default_rng([seed, 1])
        labels = sorted(classes_of(sample for fold in partition.folds for sample in fold.train))
        tested = {sample.label for fold in partition.folds for sample in fold.test}
        shuffled = [labels[index] for index in rng.permutation(len(labels))]
        classes = set(sorted(shuffled, key=lambda label: label not in tested)[: self.classes])

        def reduced(samples: list[Sample], limit: int | None) -> list[Sample]:
            kept = [_restrict(s, classes) for s in samples if s.labels & classes or not s.labels]
            return _limit_per_class(kept, limit, rng)

        folds = [
            Fold(reduced(train, self.train), reduced(test, self.test))
            for train, test in partition.folds
        ]
        by_name = {sample.name: sample for fold in folds for sample in fold.train + fold.test}
        refit = list(by_name.values()) if partition.refit else None
        caveat = partition.caveat_with("a subsample")
        return replace(partition, folds=folds, refit=refit, caveat=caveat)


def _restrict(sample: Sample, classes: set[str]) -> Sample:
    """The sample with only these classes annotated. An ignored region without a class stays."""
    kept = (each for each in sample.annotations if each.label in classes or not each.label)
    return replace(sample, annotations=tuple(kept))


def _limit_per_class(
    samples: list[Sample], limit: int | None, rng: np.random.Generator
) -> list[Sample]:
    """At most `limit` samples of each class, taken group by group in a random order of groups."""
    classes: dict[object, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, sample in enumerate(samples):
        classes[sample.label, not sample.objects][sample.group or index].append(index)
    kept: list[int] = []
    for by_group in classes.values():
        groups = list(by_group.values())
        kept += [index for n in rng.permutation(len(groups)) for index in groups[n]][:limit]
    return [samples[index] for index in sorted(kept)]
