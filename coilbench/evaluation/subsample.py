"""A seeded part of any dataset."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from coilbench.datasets.base import Data, Sample
from coilbench.settings import Count


@dataclass
class Subsample:
    """Keeps at most `classes` classes, and at most `train` and `test` images of each."""

    classes: Count | None = None
    train: Count | None = None
    test: Count | None = None

    def apply(self, data: Data, seed: int) -> Data:
        if self == Subsample():
            return data
        rng = np.random.default_rng([seed, 1])
        labels = sorted({sample.label for sample in data.train})
        tested = {sample.label for sample in data.test}
        shuffled = [labels[index] for index in rng.permutation(len(labels))]
        kept = set(sorted(shuffled, key=lambda label: label not in tested)[: self.classes])

        def wanted(sample: Sample) -> bool:
            return {o.label for o in sample.truth} <= kept if data.several else sample.label in kept

        return replace(
            data,
            train=_thin([sample for sample in data.train if sample.label in kept], self.train, rng),
            test=_thin([sample for sample in data.test if wanted(sample)], self.test, rng),
            caveat="; ".join(filter(None, [data.caveat, "a subsample"])),
        )


def _thin(samples: list[Sample], most: int | None, rng: np.random.Generator) -> list[Sample]:
    groups: dict[str, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, sample in enumerate(samples):
        groups[sample.label][sample.group or index].append(index)
    kept: list[int] = []
    for by_group in groups.values():
        members = list(by_group.values())
        kept += [i for group in rng.permutation(len(members)) for i in members[group]][:most]
    return [samples[index] for index in sorted(kept)]
