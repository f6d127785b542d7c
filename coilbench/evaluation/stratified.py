"""Drawing a stratified hold-out or cross-validation folds from grouped samples.

Whole groups are drawn, so every sample must have its `group` set. Unlike scikit-learn's splitters,
these handle scenes with several classes, and never test a class that is missing from training.
"""

from collections import Counter, defaultdict

import numpy as np
from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.checks import classes_of
from coilbench.evaluation.partition import Fold
from coilbench.vision.segmentation.masks import BackgroundKind, background_kind, object_mask

Group = list[Sample]

_BACKGROUND_CHECK_SIDE = 320  # pixels at which an image is read to classify its background
_MIXED = "\0"  # the name of the stratum that is not of one class


def hold_out(samples: list[Sample], share: float, rng: np.random.Generator) -> Fold:
    """Hold out `share` of each stratum's groups for testing, and train on the rest.

    A positive share holds out at least one group of a stratum. The last group of a stratum or of a
    class is always used for training.
    """
    remaining, held_out = _group_counts(samples), list[Group]()
    for name, stratum in _strata(samples).items():
        groups = [stratum[index] for index in rng.permutation(len(stratum))]
        count = min(max(round(share * len(groups)), int(share > 0)), len(groups) - 1)
        if name and all(sample.label == name for group in groups for sample in group):
            groups = _sparing_best_reference(groups, count)
        target = len(held_out) + count
        for group in groups:
            labels = classes_of(group)
            if len(held_out) < target and all(remaining[label] > 1 for label in labels):
                held_out.append(group)
                remaining.subtract(labels)
    return _fold(samples, held_out)


def cross_validation_folds(
    samples: list[Sample], count: int, rng: np.random.Generator
) -> list[Fold]:
    """Make `count` folds, which test each group once.

    The groups of the rarest classes are assigned first. Each goes to the fold with the fewest
    groups of its rarest class, and among those to the one with the fewest images.
    """
    groups = [group for stratum in _strata(samples).values() for group in stratum]
    if len(groups) < count:
        raise UserError(
            f"dataset.folds={count} needs that many groups of images, and there are {len(groups)}. "
            "Use fewer folds."
        )
    totals = _group_counts(samples)

    def rarest_class(group: Group) -> tuple[int, str]:
        return min(((totals[label], label) for label in classes_of(group)), default=(0, ""))

    tested: list[list[Group]] = [[] for _ in range(count)]
    class_counts, sizes = [Counter[str]() for _ in tested], [0] * count
    for group in sorted((groups[i] for i in rng.permutation(len(groups))), key=rarest_class):
        _, rarest = rarest_class(group)
        fold = min(range(count), key=lambda n: (class_counts[n][rarest], sizes[n]))
        tested[fold].append(group)
        class_counts[fold].update(classes_of(group) or [""])
        sizes[fold] += len(group)
    if untrained := [c for c in natsorted(totals) if any(n[c] == totals[c] for n in class_counts)]:
        raise UserError(
            f"All images of {short_list(map(repr, untrained))} fall into one fold, which would "
            "test a class that it has not learnt.\nAdd a group of it, or leave out dataset.folds."
        )
    return [_fold(samples, each) for each in tested]


def _fold(samples: list[Sample], held_out: list[Group]) -> Fold:
    names = {group[0].group for group in held_out}
    test = [sample for sample in _testable(samples) if sample.group in names]
    return Fold([sample for sample in samples if sample.group not in names], test)


def _testable(samples: list[Sample]) -> list[Sample]:
    """If any scene has boxes, the task is detection, which a label alone cannot test."""
    boxed = any(sample.boxed for sample in samples)
    return [sample for sample in samples if not boxed or sample.boxed or not sample.objects]


def _strata(samples: list[Sample]) -> dict[str, list[Group]]:
    """The groups that have an image to test, by class. Groups of empty images are under "".

    Groups with several classes form the stratum _MIXED. If there are any, the groups with scenes of
    a single class belong to it too.
    """
    by_name = defaultdict(list)
    for sample in samples:
        by_name[sample.group].append(sample)
    groups = [by_name[name] for name in sorted({str(s.group) for s in _testable(samples)})]
    any_mixed = any(len(classes_of(group)) > 1 for group in groups)
    strata = defaultdict(list)
    for group in groups:
        labels = classes_of(group)
        mixed = len(labels) > 1 or (labels and any_mixed and not all(s.label for s in group))
        strata[_MIXED if mixed else min(labels, default="")].append(group)
    return {name: strata[name] for name in natsorted(strata)}


def _group_counts(samples: list[Sample]) -> Counter[str]:
    """The number of groups in which each class occurs."""
    return Counter(label for label, _ in {(c, s.group) for s in samples for c in s.labels})


def _sparing_best_reference(groups: list[Group], count: int) -> list[Group]:
    """Pick `count` of a class's groups to hold out, but leave training its cleanest background.

    A detector learns differently from a cut-out or a plain view than from cluttered ones. Holding
    out the only such view would test a model that is unlike the one that is refitted and stored.
    """

    def background(group: Group) -> BackgroundKind:
        picture = min(group, key=lambda s: s.image.digest).image.read(_BACKGROUND_CHECK_SIDE)
        return background_kind(picture, object_mask(picture))

    kinds = [background(group) for group in groups[:count]]
    best = max(kinds, default=BackgroundKind.CLUTTER)
    if best == BackgroundKind.CLUTTER or any(background(g) >= best for g in groups[count:]):
        return groups[:count]
    return [group for index, group in enumerate(groups[: count + 1]) if index != kinds.index(best)]
