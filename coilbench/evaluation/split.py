"""Parting a user's images into a training and a test set that do not overlap."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from natsort import natsorted

from coilbench.datasets.base import Data, Sample
from coilbench.errors import UserError, some
from coilbench.evaluation.duplicates import find_duplicates
from coilbench.segment import Ground, ground_of, object_mask

Burst = list[Sample]

_GROUND_SIDE = 320

log = logging.getLogger(__name__)


def checked(data: Data) -> Data:
    """`data`, unless its test set has a class that training lacks, or a training file."""
    known = {sample.label for sample in data.train}
    tested = {s.label for s in data.test} | {o.label for s in data.test for o in s.truth}
    if strangers := natsorted(tested - known - {""}):
        raise UserError(
            f"Test classes are missing from training: {some(map(repr, strangers))}.\n"
            f"The training classes are {some(map(repr, natsorted(known)), 12)}."
        )
    trained = {sample.image.digest: sample.name for sample in data.train}
    shared = [s for s in data.test if s.image.digest in trained]
    if shared:
        pairs = [f"{s.name} (in training as {trained[s.image.digest]})" for s in shared]
        raise UserError(
            f"The same file is in both the training and the test set: {some(pairs, 3)}.\n"
            "Remove it from one, or the error rate means nothing."
        )
    return data


def given(train: list[Sample], test: list[Sample], n_jobs: int | None) -> Data:
    """The user's own split, less the test images that nearly repeat a training image."""
    checked(Data(train, test))
    firsts, originals = find_duplicates(train, test, n_jobs)
    matches = list(zip(test, originals, strict=True))
    left_out = {sample.name: train[index].name for sample, index in matches if index is not None}
    kept = [sample for sample, index in matches if index is None]
    pairs = some((f"{name} (like {original})" for name, original in left_out.items()), 3)
    if not kept:
        raise UserError(
            f"Every test image is a near-duplicate of a training image: {pairs}.\n"
            "Test on photos that were taken separately."
        )
    return Data(_grouped(train, firsts), kept, left_out=left_out)


def held_out(samples: list[Sample], share: float, seed: int, n_jobs: int | None) -> Data:
    """Hold out `share` of each class's distinct views, but never its last one."""
    _check_copies(samples)
    samples = _grouped(samples, find_duplicates(samples, (), n_jobs)[0])
    by_class: dict[str, dict[str, Burst]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        by_class[sample.label][str(sample.group)].append(sample)
    rng = np.random.default_rng(seed)
    held = set()
    for label in natsorted(by_class):
        names = sorted(by_class[label])
        bursts = [by_class[label][names[index]] for index in rng.permutation(len(names))]
        count = min(max(round(share * len(bursts)), int(share > 0)), len(bursts) - 1)
        held |= {burst[0].group for burst in _sparing_the_plainest(bursts, count)}
    if repeats := len(samples) - sum(map(len, by_class.values())):
        log.info("%d images nearly repeat others, and stay on their side of the split", repeats)
    return Data(
        [sample for sample in samples if sample.group not in held],
        [sample for sample in samples if sample.group in held],
        refit=bool(held),
    )


def _check_copies(samples: Sequence[Sample]) -> None:
    first: dict[str, Sample] = {}
    for sample in samples:
        original = first.setdefault(sample.image.digest, sample)
        if original.label != sample.label:
            raise UserError(
                f"The same file is in two classes: {original.name} and {sample.name}. Remove one."
            )


def _grouped(samples: Sequence[Sample], firsts: Sequence[int]) -> list[Sample]:
    """The samples in groups that are named by content, so that renaming files changes nothing."""
    names: dict[int, str] = {}
    for sample, first in zip(samples, firsts, strict=True):
        names[first] = min(names.get(first, sample.image.digest), sample.image.digest)
    return [replace(s, group=names[first]) for s, first in zip(samples, firsts, strict=True)]


def _sparing_the_plainest(bursts: list[Burst], count: int) -> list[Burst]:
    """The first `count`, unless training would lose its best view of the object alone.

    The scene models learn otherwise from such a view, so the figure would be another model's.
    """

    def ground(burst: Burst) -> Ground:
        picture = min(burst, key=lambda s: s.image.digest).image.read(_GROUND_SIDE)
        return ground_of(picture, object_mask(picture))

    grounds = [ground(burst) for burst in bursts[:count]]
    best = max(grounds, default=Ground.CLUTTER)
    if best == Ground.CLUTTER or any(ground(burst) >= best for burst in bursts[count:]):
        return bursts[:count]
    return [
        burst for index, burst in enumerate(bursts[: count + 1]) if index != grounds.index(best)
    ]
