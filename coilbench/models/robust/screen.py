"""Finding a level's best windows without trying every template on every one.

A level is scanned as a chessboard: one colour first, and the other only beside the best of that.
A high peak lifts its neighbours, so few are lost.
"""

from dataclasses import replace

import cv2
import numpy as np

from coilbench.compute.compiled import f32, kernel
from coilbench.models.robust.scan_level import ScanLevel
from coilbench.models.robust.settings import Settings
from coilbench.models.scene.bank import RULED_OUT, TemplateBank, TopWindows, insert
from coilbench.picture import Array

_CHESSBOARD_WINDOWS, _ROUGH_WINDOWS = 400, 2000  # from which a level is worth a first pass
_WINDOWS_PER_FOLLOWED = 20  # so that a tenth of one colour is followed up
_FOLLOWED_PER_PLACE = 3  # at the least
_FEWEST_PASSING, _WINDOWS_PER_PASSING, _WINDOWS_PER_ROUGH = 200, 3, 24
_BLOCK = 128  # codes
_ROUGH_COMPONENTS, _ROUGH_CENTROIDS = 48, 256


def best_peaks(bank: TemplateBank, level: ScanLevel, bias: Array, keep: int) -> TopWindows:
    """A level's `keep` best local maxima."""
    count = int(level.allowed.sum())
    if count < _CHESSBOARD_WINDOWS:
        return bank.scan(level.channels, level.allowed, keep, bias)
    most = max(count // _WINDOWS_PER_FOLLOWED, _FOLLOWED_PER_PLACE * keep)
    white = _white_squares(level.allowed.shape)
    first = bank.scan(level.channels, level.allowed & white, most, bias, peaks=False)
    black = ~white & _beside(first.points, white.shape)
    second = bank.scan(level.channels, level.allowed & black, most, bias, peaks=False)
    return _peaks_of_both(first, second, keep)


class Screen:
    """A large bank in clusters. Their centroids pick the windows, and then the clusters to try.

    rough : fewer centroids in fewer components, for the first colour of the chessboard
    """

    def __init__(self, bank: TemplateBank, settings: Settings) -> None:
        self.settings = settings
        count = settings.screen
        self.centroids, nearest = _clustered(bank, count)
        self.order = np.argsort(nearest, kind="stable")
        self.starts = np.searchsorted(nearest[self.order], np.arange(count + 1))
        self.members = bank.coefficients[self.order]
        basis, vectors = (each[:, :_ROUGH_COMPONENTS] for each in (bank.basis, bank.coefficients))
        short = replace(bank, basis=np.ascontiguousarray(basis), coefficients=unit(vectors))
        self.rough, _ = _clustered(short, min(count, _ROUGH_CENTROIDS))

    def passing(self, level: ScanLevel, count: int) -> TopWindows:
        """The windows to try the members on, where `count` places are wanted."""
        settings, allowed, windows = self.settings, level.allowed, int(level.allowed.sum())
        keep = min(settings.screened_places, _FEWEST_PASSING + windows // _WINDOWS_PER_PASSING)
        keep = max(1, keep * count // settings.places)
        if windows >= _ROUGH_WINDOWS:
            white = allowed & _white_squares(allowed.shape)
            most = max(windows // _WINDOWS_PER_ROUGH, keep // 2)
            first = self.rough.scan(level.channels, white, most, peaks=False)
            allowed = allowed & _beside(first.points, allowed.shape)
        return self.centroids.scan(level.channels, allowed, keep, peaks=False)

    def probes(self, codes: Array) -> Array:
        """(n, probes): the clusters to try for each code."""
        count = min(self.settings.probes, len(self.starts) - 1)
        return _nearest(codes, self.centroids.coefficients, count)

    def top(self, codes: Array, probes: Array, girths: Array, ranges: Array) -> Array:
        """(n,): the first of the scores that `best` gives, in half of its time."""
        return _top_members(codes, probes, *self._members(girths, ranges))

    def best(
        self, codes: Array, probes: Array, girths: Array, ranges: Array, turns: int
    ) -> tuple[Array, Array]:
        """(n, count) each: the best templates for each code, best first, and their scores.

        girths : (n,), of each code's level
        ranges : (templates, 2), the girths at which each may be tried
        turns : so many templates in a row are one reference, which is named once. A round one
            would else take every place.
        """
        owners, count = self.order // turns, self.settings.references_per_place + 1
        found, scores = _best_members(codes, probes, *self._members(girths, ranges), owners, count)
        return self.order[found], scores

    def _members(self, girths: Array, ranges: Array) -> tuple[Array, Array, Array, Array]:
        """The templates by cluster, and the girths that decide which may be tried."""
        return self.members, self.starts, girths.astype(f32), ranges[self.order].astype(f32)


def _clustered(bank: TemplateBank, count: int) -> tuple[TemplateBank, Array]:
    """A bank of centroids by spherical k-means, and each template's."""
    vectors = bank.coefficients
    centroids = vectors[np.random.default_rng(0).permutation(len(vectors))[:count]]
    for _ in range(5):
        nearest = replace(bank, coefficients=centroids).best(vectors, 1)[0][:, 0]
        sums = 1e-3 * centroids
        _add_at(sums, nearest, vectors)
        centroids = unit(sums)
    return replace(bank, coefficients=centroids), nearest


@kernel
def _add_at(sums: Array, rows: Array, vectors: Array) -> None:
    """np.add.at, which takes a hundred times as long."""
    for n, row in enumerate(rows):
        for k in range(sums.shape[1]):
            sums[row, k] += vectors[n, k]


@kernel
def _nearest(codes: Array, centroids: Array, count: int) -> Array:
    """(n, count): each code's best centroids, in no order. Bisection spares a sort."""
    among = np.empty((len(codes), count), np.intp)
    for start in range(0, len(codes), _BLOCK):
        block = np.dot(codes[start : start + _BLOCK], centroids.T)
        for p in range(len(block)):
            scores, code = block[p], codes[start + p]
            least, filled = _cut_off(scores, f32(1.01) * np.sqrt(np.dot(code, code)), count), 0
            for t in range(len(scores)):
                if scores[t] >= least:
                    among[start + p, filled] = t
                    filled += 1
                    if filled == count:
                        break
    return among


@kernel
def _cut_off(scores: Array, bound: float, count: int) -> float:
    """A value that `count` of the scores reach, and hardly more. None lies beyond ± `bound`."""
    low, high = -bound, bound
    for _ in range(16):
        middle, above = f32(0.5) * (low + high), f32(0)
        for t in range(len(scores)):
            above += f32(1) if scores[t] >= middle else f32(0)
        if above == count:
            return middle
        low, high = (middle, high) if above > count else (low, middle)
    return low


@kernel
def _top_members(
    codes: Array, among: Array, members: Array, starts: Array, girths: Array, ranges: Array
) -> Array:
    """Cluster by cluster, so that all the codes that ask for one meet it in one product."""
    askers, ends = _by_cluster(among, len(starts) - 1)
    values = np.full(len(codes), RULED_OUT, f32)
    for cluster in range(len(starts) - 1):
        rows, first = askers[ends[cluster] : ends[cluster + 1]], starts[cluster]
        if not len(rows) or first == starts[cluster + 1]:
            continue
        scores = np.dot(members[first : starts[cluster + 1]], _rows(codes, rows).T)
        top, own = values[rows], girths[rows]
        for t in range(len(scores)):
            low, high = ranges[first + t]
            for n in range(len(rows)):
                top[n] = max(top[n], scores[t, n] if low <= own[n] <= high else RULED_OUT)
        values[rows] = top
    return values


@kernel
def _rows(matrix: Array, rows: Array) -> Array:
    """matrix[rows], which Numba copies one value at a time."""
    taken = np.empty((len(rows), matrix.shape[1]), f32)
    for n, row in enumerate(rows):
        source, target = matrix[row], taken[n]
        for k in range(len(source)):
            target[k] = source[k]
    return taken


@kernel
def _best_members(
    codes: Array,
    among: Array,
    members: Array,
    starts: Array,
    girths: Array,
    ranges: Array,
    owners: Array,
    count: int,
) -> tuple[Array, Array]:
    askers, ends = _by_cluster(among, len(starts) - 1)
    names = np.zeros((len(codes), count), np.intp)
    values = np.full((len(codes), count), RULED_OUT, f32)
    for cluster in range(len(starts) - 1):
        rows, first = askers[ends[cluster] : ends[cluster + 1]], starts[cluster]
        if not len(rows) or first == starts[cluster + 1]:
            continue
        scores = np.dot(_rows(codes, rows), members[first : starts[cluster + 1]].T)
        for n, p in enumerate(rows):
            least = values[p, count - 1]
            for t in range(scores.shape[1]):
                if (
                    scores[n, t] > least
                    and ranges[first + t, 0] <= girths[p] <= ranges[first + t, 1]
                ):
                    _insert_once(values[p], names[p], scores[n, t], first + t, owners)
                    least = values[p, count - 1]
    return names, values


@kernel
def _insert_once(top: Array, names: Array, value: float, name: int, owners: Array) -> None:
    """Like `insert`, but of two templates with one owner the better stays."""
    for place in range(len(top)):
        if top[place] > RULED_OUT / 2 and owners[names[place]] == owners[name]:
            if value > top[place]:
                insert(top[: place + 1], names[: place + 1], value, name)
            return
    insert(top, names, value, name)


@kernel
def _by_cluster(among: Array, clusters: int) -> tuple[Array, Array]:
    """The rows that name each cluster, one cluster after another, and where each one's begin."""
    ends = np.zeros(clusters + 1, np.intp)
    for cluster in among.ravel():
        ends[cluster + 1] += 1
    ends = np.cumsum(ends)
    askers, free = np.empty(among.size, np.intp), ends.copy()
    for p in range(len(among)):
        for cluster in among[p]:
            askers[free[cluster]] = p
            free[cluster] += 1
    return askers, ends


def _white_squares(shape: tuple[int, ...]) -> Array:
    white = np.zeros(shape, bool)
    white[::2, ::2] = white[1::2, 1::2] = True
    return white


def _beside(points: Array, shape: tuple[int, ...]) -> Array:
    """bool of `shape`: the points (x, y) and their eight neighbours."""
    marked = np.zeros(shape, np.uint8)
    marked[points[:, 1], points[:, 0]] = 1
    return cv2.dilate(marked, np.ones((3, 3), np.uint8)) > 0


def _peaks_of_both(first: TopWindows, second: TopWindows, keep: int) -> TopWindows:
    """The `keep` best local maxima among the windows of two scans."""
    scores = np.concatenate([first.scores, second.scores])
    groups = np.concatenate([first.groups, second.groups])
    points = np.concatenate([first.points, second.points])
    codes = np.concatenate([first.codes, second.codes])
    best = peaks_among(points, scores)[:keep]
    return TopWindows(scores[best], groups[best], points[best], codes[best])


@kernel
def peaks_among(points: Array, scores: Array) -> Array:
    """The indices, best first, of the points that have no better neighbour among them."""
    order = np.argsort(-scores, kind="mergesort")
    if not len(order):
        return order
    seen = np.zeros((points[:, 0].max() + 3, points[:, 1].max() + 3), np.bool_)
    alone = np.empty(len(order), np.bool_)
    for rank, p in enumerate(order):
        x, y = points[p]
        alone[rank] = not seen[x + 1, y + 1]
        seen[x : x + 3, y : y + 3] = True
    return order[alone]


def unit(vectors: Array) -> Array:
    """The rows at unit length."""
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + f32(1e-9))
