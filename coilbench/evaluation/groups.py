"""Groups: the images that belong together, such as a burst of shots or the photos of one session.

A group stays on one side of a split, and counts as one observation in confidence intervals and
significance tests. The user states groups through `Sample.group` and through a tag of the samples.
Near-duplicates form a group or join a stated one, but never merge two stated groups.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from coilbench.checks.errors import unknown_name
from coilbench.datasets.base import Sample

BY_DUPLICATES = "duplicates"
"""The value of `group_by` that names no tag."""


def check_group_by(samples: Sequence[Sample], group_by: str) -> None:
    """Refuse a `group_by` that is not a tag of any sample."""
    tags = dict.fromkeys(tag for sample in samples for tag in sample.tags if tag)
    if group_by != BY_DUPLICATES and group_by.lower() not in tags:
        raise unknown_name("dataset.group_by", group_by, [BY_DUPLICATES, *tags])


def assign_groups(
    samples: Sequence[Sample], clusters: Sequence[int], group_by: str
) -> list[Sample]:
    """Return the samples with `Sample.group` set on every one.

    A group is named after its images' content, so that renaming files does not change a split.

    clusters : each sample's cluster of near-duplicates, from `find_duplicates`
    group_by : the tag whose values state groups, or BY_DUPLICATES
    """
    groups = DisjointSet(range(len(samples)))
    first_with_key: dict[tuple[str, str], int] = {}
    stated = set()
    for index, sample in enumerate(samples):
        for key in stated_groups(sample, group_by):
            groups.merge(index, first_with_key.setdefault(key, index))
            stated.add(index)
    by_cluster = defaultdict(list)
    for index, cluster in enumerate(clusters):
        by_cluster[cluster].append(index)
    for members in by_cluster.values():
        anchor = min(members, key=lambda i: (i not in stated, samples[i].image.digest))
        for index in set(members) - stated:
            groups.merge(index, anchor)
    digests = {
        groups[min(members)]: min(samples[index].image.digest for index in members)
        for members in groups.subsets()
    }
    # Two stated groups can hold copies of one file, so the smallest digest alone may name both.
    uses = Counter(digests.values())
    names = {root: name if uses[name] == 1 else f"{name} {root}" for root, name in digests.items()}
    return [replace(sample, group=names[groups[index]]) for index, sample in enumerate(samples)]


def stated_groups(sample: Sample, group_by: str) -> Iterator[tuple[str, str]]:
    """A key for each group that the user has put the sample in."""
    if sample.group:
        yield "group", sample.group
    if group_by != BY_DUPLICATES and (tag := sample.tags.get(group_by.lower())):
        yield "tag", tag
