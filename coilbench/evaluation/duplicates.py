"""Finding the near-duplicates among a class's images, in time that grows as n log n."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from coilbench.compute.parallel import one_thread_libraries, progress, thread_map
from coilbench.datasets.base import Sample
from coilbench.evaluation.likeness import SIDE, Thumbnail, same_view
from coilbench.picture import Array

_LEAF = 512  # images whose signatures are all compared
_TREES = 8
_REACH = 0.25  # the furthest that two signatures of one view lie apart
_MOST_TRIES = 3


class Duplicates(NamedTuple):
    """What `find_duplicates` found. A cluster is a chain of near-duplicates, as in a video.

    clusters : for each sample, the index of the first sample of its cluster
    originals : for each of the others, the index of a sample that it repeats, or None
    other_clusters : as `clusters`, among the others
    """

    clusters: list[int]
    originals: list[int | None]
    other_clusters: list[int]


def find_duplicates(
    samples: Sequence[Sample], others: Sequence[Sample] = (), n_jobs: int | None = None
) -> Duplicates:
    """Find the near-duplicates within `samples`, within `others`, and between the two.

    Images are compared within each class. Scenes are compared with each other, and with the images
    of their objects' classes. `others`, such as a test set, never join two clusters of `samples`.
    """
    everything, count = [*samples, *others], len(samples)
    clusters, originals = DisjointSet(range(len(everything))), dict[int, int]()
    of_scenes: dict[str, Thumbnail] = {}  # which may come up in several albums

    def thumbnail(sample: Sample) -> Thumbnail:
        made = of_scenes.get(sample.image.digest) or Thumbnail.of(sample.image.read(4 * SIDE))
        return made if sample.label else of_scenes.setdefault(sample.image.digest, made)

    def search(members: list[int]) -> None:
        digests = [everything[index].image.digest for index in members]
        distinct = {digest: everything[i] for digest, i in zip(digests, members, strict=True)}
        made = thread_map(thumbnail, list(distinct.values()), n_jobs)
        thumbnails = list(map(dict(zip(distinct, made, strict=True)).__getitem__, digests))
        own = sum(index < count for index in members)
        album = _Album(digests, thumbnails, own)
        of_others = _Album(digests[own:], thumbnails[own:], len(members) - own)
        firsts = [*album.groups(), *(own + first for first in of_others.groups())]
        for index, first in zip(members, firsts, strict=True):
            clusters.merge(index, members[first])
        for index, match in zip(members[own:], album.originals(), strict=True):
            if match < own:
                originals.setdefault(index, members[match])

    albums = _albums(everything)
    with progress("Looking for duplicates", sum(map(len, albums))) as bar, one_thread_libraries():
        for members in albums:
            if len(members) > 1:
                search(members)
            bar.update(len(members))
    seen: dict[int, int] = {}
    firsts = [seen.setdefault(clusters[index], index) for index in range(len(everything))]
    return Duplicates(
        firsts[:count],
        [originals.get(index) for index in range(count, len(everything))],
        [first - count for first in firsts[count:]],
    )


def _albums(samples: Sequence[Sample]) -> list[list[int]]:
    albums: dict[str, list[int]] = {sample.label: [] for sample in samples}
    for index, sample in enumerate(samples):
        for label in {sample.label, *sample.labels} & albums.keys():
            albums[label].append(index)
    return list(albums.values())


class _Album:
    """The images of one class: the first `own` form groups, and the rest are held against them."""

    def __init__(self, digests: Sequence[str], thumbnails: Sequence[Thumbnail], own: int) -> None:
        self.digests, self.thumbnails, self.own = digests, thumbnails, own
        self.signatures = np.array([image.signature() for image in self.thumbnails])
        self.misses: list[dict[int, float]] = [{} for _ in digests]  # distances, by group
        self.firsts = np.arange(own)  # of each one's group, once `groups` has found them

    def groups(self) -> list[int]:
        """For each of the first `own` images, the first of its group."""
        own = self.own
        groups, copies = DisjointSet(range(own)), dict(zip(self.digests, range(own), strict=False))
        for index in range(own):
            groups.merge(index, copies[self.digests[index]])
        for leaf in self._leaves(own) if own > 1 else ():
            names = np.array([groups[index] for index in leaf])
            for row, index in enumerate(leaf):
                while (match := self._match(index, leaf[names != names[row]])) is not None:
                    groups.merge(index, match)
                    names[names == names[leaf == match]] = names[row]
        firsts: dict[int, int] = {}
        self.firsts = np.array([firsts.setdefault(groups[index], index) for index in range(own)])
        return self.firsts.tolist()

    def originals(self) -> list[int]:
        """For each image after the first `own`, one of those that it repeats, or else itself."""
        own = self.own
        found = {index: index for index in range(own, len(self.digests))}
        for leaf in self._leaves(len(self.digests)) if found and own else ():
            for index in leaf[leaf >= own]:
                if found[index] == index:
                    match = self._match(index, leaf[leaf < own])
                    found[index] = index if match is None else match
        return list(found.values())

    def _leaves(self, count: int) -> Iterator[Array]:
        by_content = sorted(range(count), key=self.digests.__getitem__)  # names must not matter
        return _neighbourhoods(self.signatures, np.array(by_content))

    def _match(self, index: int, candidates: Array) -> int | None:
        """One of the few candidates with the closest signatures that shows the same view.

        A group gets one try, so that its copies do not crowd out the others.
        """
        distances = np.linalg.norm(self.signatures[candidates] - self.signatures[index], axis=1)
        misses = self.misses[index]
        rows = np.argsort(distances, kind="stable")
        nearest_of_each = np.unique(self.firsts[candidates[rows]], return_index=True)[1]
        for row in rows[np.sort(nearest_of_each)[:_MOST_TRIES]]:
            other, distance = int(candidates[row]), float(distances[row])
            closer = [each for each in misses.values() if each <= distance]
            reach = min(_REACH, 1.5 * min(closer, default=distance) + 0.02)
            if distance > reach or len(closer) >= _MOST_TRIES:
                break
            if (group := int(self.firsts[other])) not in misses:
                if same_view(self.thumbnails[index], self.thumbnails[other]):
                    return other
                misses[group] = distance
                if index < self.own:
                    self.misses[other][index] = distance
        return None


def _neighbourhoods(signatures: Array, members: Array) -> Iterator[Array]:
    """Small sets of members, such that close signatures very likely share one.

    They are the leaves of several trees, each of which halves the set along random directions.
    """
    rng = np.random.default_rng(0)
    pending = [members] * (1 if len(members) <= _LEAF else _TREES)
    while pending:
        part = pending.pop()
        if len(part) <= _LEAF:
            yield part
        else:
            ends = signatures[rng.choice(part, 2, replace=False)]
            order = np.argsort(signatures[part] @ (ends[0] - ends[1]), kind="stable")
            pending += np.array_split(part[order], 2)
