"""Which samples belong together, and so must stay on one side of a split."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from coilbench.datasets.base import Sample
from coilbench.errors import UserError, some, unknown
from coilbench.evaluation.duplicates import find_duplicates

DUPLICATES = "duplicates"

log = logging.getLogger(__name__)


def grouped(
    samples: Sequence[Sample], others: Sequence[Sample], by: str, n_jobs: int | None
) -> tuple[list[Sample], list[Sample | None]]:
    """The samples with their groups, and for each of `others` a sample of its group, if any.

    A group takes in near-duplicates, the groups that the samples had, and those that share the
    tag `by`. It is named by content, so that renaming files changes nothing.
    """
    _check_tag(samples, by)
    firsts, originals = find_duplicates(samples, others, n_jobs)
    groups = DisjointSet(range(len(samples)))
    holders: dict[tuple[str, str], int] = {}
    for index, sample in enumerate(samples):
        for key in _keys(sample, by):
            groups.merge(index, holders.setdefault(key, index))
    joins = [(samples[a], samples[b]) for b, a in enumerate(firsts) if groups.merge(a, b)]
    if pairs := [f"{b.name} (like {a.name})" for a, b in joins if _tag(a, by) and _tag(b, by)]:
        log.warning("Near-duplicates join groups of dataset.group_by=%s: %s", by, some(pairs, 3))
    names = {groups[min(m)]: min(samples[i].image.digest for i in m) for m in groups.subsets()}

    def relative(other: Sample, original: int | None) -> Sample | None:
        found = [original, *(holders.get(key) for key in _keys(other, by))]
        return next((samples[index] for index in found if index is not None), None)

    return (
        [replace(sample, group=names[groups[index]]) for index, sample in enumerate(samples)],
        list(map(relative, others, originals)),
    )


def check_copies(samples: Sequence[Sample]) -> None:
    """Refuse one file under two labels."""
    first: dict[str, Sample] = {}
    for sample in samples:
        original = first.setdefault(sample.image.digest, sample)
        if original.label != sample.label:
            raise UserError(
                f"The same file is in two classes: {original.name} and {sample.name}. Remove one."
            )


def _keys(sample: Sample, by: str) -> Iterator[tuple[str, str]]:
    if sample.group:
        yield "group", sample.group
    if tag := _tag(sample, by):
        yield "tag", tag


def _tag(sample: Sample, by: str) -> str | None:
    return None if by == DUPLICATES else sample.tags.get(by.lower())


def _check_tag(samples: Sequence[Sample], by: str) -> None:
    tags = dict.fromkeys(tag for sample in samples for tag in sample.tags if tag)
    if by != DUPLICATES and by.lower() not in tags:
        raise unknown("dataset.group_by", by, [DUPLICATES, *tags])
