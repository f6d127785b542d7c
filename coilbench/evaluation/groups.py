"""Groups: the images that belong together, such as a burst of shots or the photos of one session.

A group stays on one side of a split, and counts as one observation in intervals and tests.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from coilbench.checks.errors import UserError, unknown_name
from coilbench.datasets.base import Sample
from coilbench.evaluation.duplicates import find_duplicates

DUPLICATES = "duplicates"


class Grouping(NamedTuple):
    """What `grouped` found.

    samples, others : the two sets, with `Sample.group` filled in
    clusters : the sets of near-duplicates among `samples` that lie in more than one group
    relatives : for each of `others`, a sample that it repeats or shares a group with, or None
    """

    samples: list[Sample]
    others: list[Sample]
    clusters: list[list[Sample]]
    relatives: list[Sample | None]


def grouped(
    samples: Sequence[Sample], others: Sequence[Sample], by: str, n_jobs: int | None
) -> Grouping:
    """Put each of the `samples`, and each of the `others` of a given test set, into a group.

    The user states groups through `Sample.group` and through the tag `by`. Near-duplicates form a
    group or join a stated one, but never merge two stated groups.
    """
    _check_tag(samples, by)
    duplicates = find_duplicates(samples, others, n_jobs)
    own = _with_groups(samples, duplicates.clusters, by)
    clusters = [[own[index] for index in members] for members in _members(duplicates.clusters)]
    holders = {key: sample for sample in samples[::-1] for key in _keys(sample, by)}

    def relative(other: Sample, original: int | None) -> Sample | None:
        in_its_group = (holders[key] for key in _keys(other, by) if key in holders)
        return next(in_its_group, None) if original is None else samples[original]

    return Grouping(
        own,
        _with_groups(others, duplicates.other_clusters, by),
        [cluster for cluster in clusters if len({sample.group for sample in cluster}) > 1],
        list(map(relative, others, duplicates.originals)),
    )


def _with_groups(samples: Sequence[Sample], clusters: Sequence[int], by: str) -> list[Sample]:
    """Groups are named by their images' content, so that renaming files changes nothing."""
    groups = DisjointSet(range(len(samples)))
    holders: dict[tuple[str, str], int] = {}
    stated = set()
    for index, sample in enumerate(samples):
        for key in _keys(sample, by):
            groups.merge(index, holders.setdefault(key, index))
            stated.add(index)
    for members in _members(clusters):
        anchor = min(members, key=lambda i: (i not in stated, samples[i].image.digest))
        for index in set(members) - stated:
            groups.merge(index, anchor)
    digests = {
        groups[min(members)]: sorted(samples[index].image.digest for index in members)
        for members in groups.subsets()
    }
    # Two stated groups can hold copies of one file, so the least digest alone may name both.
    shared = Counter(each[0] for each in digests.values())
    names = {root: d[0] if shared[d[0]] == 1 else f"{d[0]} {root}" for root, d in digests.items()}
    return [replace(sample, group=names[groups[index]]) for index, sample in enumerate(samples)]


def _members(clusters: Sequence[int]) -> list[list[int]]:
    """The indices in each cluster, from the cluster of each index."""
    members = defaultdict(list)
    for index, cluster in enumerate(clusters):
        members[cluster].append(index)
    return list(members.values())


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
        raise unknown_name("dataset.group_by", by, [DUPLICATES, *tags])
