"""Finding the near-duplicates among a class's images, in time that grows as n log n."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from coilbench.datasets.base import Sample
from coilbench.evaluation.likeness import SIDE, Thumbnail, same_view
from coilbench.parallel import one_thread_libraries, progress, thread_map
from coilbench.picture import Array

_LEAF = 512  # images whose signatures are all compared
_TREES = 8
_REACH = 0.25  # the furthest that two signatures of one view lie apart
_MOST_TRIES = 3


def find_duplicates(
    samples: Sequence[Sample], others: Sequence[Sample] = (), n_jobs: int | None = None
) -> tuple[list[int], list[int | None]]:
    """The first of each sample's group, and for each of `others` a sample that it repeats, if any.

    A group is a chain of near-duplicates in one class, as the frames of a video are. Scenes are
    held against each other, and against the images of their objects' classes. `others` have no
    effect on the groups.
    """
    everything, count = [*samples, *others], len(samples)
    groups, originals = DisjointSet(range(count)), dict[int, int]()
    of_scenes: dict[str, Thumbnail] = {}  # which may come up in several albums

    def thumbnail(sample: Sample) -> Thumbnail:
        made = of_scenes.get(sample.image.digest) or Thumbnail.of(sample.image.read(4 * SIDE))
        return made if sample.label else of_scenes.setdefault(sample.image.digest, made)

    albums = _albums(everything)
    with progress("Looking for duplicates", sum(map(len, albums))) as bar, one_thread_libraries():
        for members in albums:
            own = sum(index < count for index in members)
            if own and len(members) > 1:
                album = _Album([everything[index] for index in members], own, thumbnail, n_jobs)
                for index, match in zip(members, album.groups() + album.originals(), strict=True):
                    if index < count:
                        groups.merge(index, members[match])
                    elif match < own:
                        originals.setdefault(index, members[match])
            bar.update(len(members))
    firsts: dict[int, int] = {}
    return (
        [firsts.setdefault(groups[index], index) for index in range(count)],
        [originals.get(index) for index in range(count, len(everything))],
    )


def _albums(samples: Sequence[Sample]) -> list[list[int]]:
    albums: dict[str, list[int]] = {sample.label: [] for sample in samples}
    for index, sample in enumerate(samples):
        for label in {sample.label, *sample.labels} & albums.keys():
            albums[label].append(index)
    return list(albums.values())


class _Album:
    """The images of one class: the first `own` form groups, and the rest are held against them."""

    def __init__(
        self,
        samples: Sequence[Sample],
        own: int,
        thumbnail: Callable[[Sample], Thumbnail],
        n_jobs: int | None,
    ) -> None:
        self.own = own
        self.digests = [sample.image.digest for sample in samples]
        distinct = dict(zip(self.digests, samples, strict=True))
        made = dict(
            zip(distinct, thread_map(thumbnail, list(distinct.values()), n_jobs), strict=True)
        )
        self.thumbnails = [made[digest] for digest in self.digests]
        self.signatures = np.array([image.signature() for image in self.thumbnails])
        self.misses: list[dict[int, float]] = [{} for _ in samples]  # distances, by group
        self.firsts = np.arange(own)  # of each one's group, once `groups` has found them

    def groups(self) -> list[int]:
        """For each of the first `own` images, the first of its group."""
        own = self.own
        groups, copies = DisjointSet(range(own)), dict(zip(self.digests, range(own), strict=False))
        for index in range(own):
            groups.merge(index, copies[self.digests[index]])
        for leaf in self._leaves(own):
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
        for leaf in self._leaves(len(self.digests)) if found else ():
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
