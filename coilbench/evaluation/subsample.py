"""A seeded part of any dataset."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from coilbench.checks.settings import Count
from coilbench.datasets.base import Sample
from coilbench.datasets.checks import classes_of
from coilbench.evaluation.parts import Fold, Partition


@dataclass
class Subsample:
    """Keeps at most `classes` classes, and at most `train` and `test` images of each.

    Annotated scenes count as one class, and empty images as another. In a scene, an object of a
    class that is not kept is clutter.
    """

    classes: Count | None = None
    train: Count | None = None
    test: Count | None = None

    def apply(self, parts: Partition, seed: int) -> Partition:
        if self == Subsample():
            return parts
        rng = np.random.default_rng([seed, 1])
        labels = sorted(classes_of(s for fold in parts.folds for s in fold.train))
        tested = {sample.label for fold in parts.folds for sample in fold.test}
        shuffled = [labels[index] for index in rng.permutation(len(labels))]
        kept = set(sorted(shuffled, key=lambda label: label not in tested)[: self.classes])

        def thinned(samples: list[Sample], most: int | None) -> list[Sample]:
            return _thin(
                [_within(s, kept) for s in samples if s.labels & kept or not s.labels], most, rng
            )

        folds = [
            Fold(thinned(f.train, self.train), thinned(f.test, self.test)) for f in parts.folds
        ]
        left = {sample.name: sample for fold in folds for sample in fold.train + fold.test}
        refit = list(left.values()) if parts.refit else None
        return replace(parts, folds=folds, refit=refit, caveat=parts.caveat_with("a subsample"))


def _within(sample: Sample, classes: set[str]) -> Sample:
    """An ignored region has no class, and stays."""
    kept = (each for each in sample.annotations if each.label in classes or not each.label)
    return replace(sample, annotations=tuple(kept))


def _thin(samples: list[Sample], most: int | None, rng: np.random.Generator) -> list[Sample]:
    groups: dict[object, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, sample in enumerate(samples):
        groups[sample.label, not sample.objects][sample.group or index].append(index)
    kept: list[int] = []
    for by_group in groups.values():
        members = list(by_group.values())
        kept += [i for group in rng.permutation(len(members)) for i in members[group]][:most]
    return [samples[index] for index in sorted(kept)]
