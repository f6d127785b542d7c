"""An inverted-file index over a large template bank. The settings call it the screen.

The templates are clustered by spherical k-means. A scan with the centroids shortlists the windows.
Each of those then probes its nearest clusters, and is scored against only their templates.

A window's **code** is its vector in the bank's PCA basis.
"""

from dataclasses import replace

import numpy as np

from coilbench.compute.compiled import f32, kernel
from coilbench.models.robust.proposals.peaks import neighbourhood, white_squares
from coilbench.models.robust.proposals.scan_level import ScanLevel
from coilbench.models.robust.settings import RobustSettings
from coilbench.models.scene.bank import RULED_OUT, TemplateBank, TopWindows, insert_sorted
from coilbench.picture import Array

_KMEANS_ITERATIONS = 5
_BLOCK = 128  # codes in one matrix product
_MIN_SHORTLIST, _WINDOWS_PER_SHORTLISTED = 200, 3  # 200 windows and a third of the level's pass

# On a large level, a smaller bank of centroids first scans the white squares (see peaks.py).
_PREFILTER_MIN_WINDOWS = 2000
_PREFILTER_CENTROIDS, _PREFILTER_COMPONENTS = 256, 48
_WINDOWS_PER_PREFILTERED = 24  # it keeps one window in so many, and that window's neighbours


class ClusterIndex:
    """The templates of a bank, grouped into `settings.screen` clusters.

    order : (templates,), the templates' ids, sorted by cluster
    starts : (clusters + 1,), where each cluster begins in that order
    members : (templates, k), the templates' coefficients in that order
    """

    def __init__(self, bank: TemplateBank, settings: RobustSettings) -> None:
        self.settings = settings
        self.centroids, clusters = _kmeans(bank, settings.screen)
        self.order = np.argsort(clusters, kind="stable")
        self.starts = np.searchsorted(clusters[self.order], np.arange(settings.screen + 1))
        self.members = bank.coefficients[self.order]
        basis = np.ascontiguousarray(bank.basis[:, :_PREFILTER_COMPONENTS])
        vectors = l2_normalise(bank.coefficients[:, :_PREFILTER_COMPONENTS])
        truncated = replace(bank, basis=basis, coefficients=vectors)
        self.prefilter, _ = _kmeans(truncated, min(settings.screen, _PREFILTER_CENTROIDS))

    def shortlist(self, level: ScanLevel, count: int) -> TopWindows:
        """The windows that match a centroid best, on a level where `count` locations are wanted."""
        settings, allowed, windows = self.settings, level.allowed, int(level.allowed.sum())
        keep = min(settings.screened_places, _MIN_SHORTLIST + windows // _WINDOWS_PER_SHORTLISTED)
        keep = max(1, keep * count // settings.places)
        if windows >= _PREFILTER_MIN_WINDOWS:
            white = allowed & white_squares(allowed.shape)
            keep_white = max(windows // _WINDOWS_PER_PREFILTERED, keep // 2)
            best_white = self.prefilter.scan(level.contrast, white, keep_white, peaks=False)
            allowed = allowed & neighbourhood(best_white.points, allowed.shape)
        return self.centroids.scan(level.contrast, allowed, keep, peaks=False)

    def probes(self, codes: Array) -> Array:
        """(n, probes): the nearest clusters of each of the codes (n, k), in no order."""
        count = min(self.settings.probes, len(self.starts) - 1)
        return _nearest_centroids(codes, self.centroids.coefficients, count)

    def best_templates(
        self, codes: Array, probes: Array, sqrt_areas: Array, ranges: Array, angles: int
    ) -> tuple[Array, Array]:
        """The best templates in each code's probed clusters, with at most one for each variant.

        A round object matches at every angle, and would otherwise fill the whole list.

        sqrt_areas : (n,), of each code's level
        ranges : (templates, 2), the √areas between which each template may be tried
        angles : how many consecutive templates are rotations of one variant

        Returns the templates' ids and their scores, (n, count) each, best first.
        """
        variant_ids, count = self.order // angles, self.settings.references_per_place + 1
        arrays = self._kernel_arrays(sqrt_areas, ranges)
        found, scores = _best_members(codes, probes, *arrays, variant_ids, count)
        return self.order[found], scores

    def best_scores(self, codes: Array, probes: Array, sqrt_areas: Array, ranges: Array) -> Array:
        """(n,): the first score that `best_templates` gives for each code, in half the time."""
        return _best_scores(codes, probes, *self._kernel_arrays(sqrt_areas, ranges))

    def _kernel_arrays(self, sqrt_areas: Array, ranges: Array) -> tuple[Array, Array, Array, Array]:
        return self.members, self.starts, sqrt_areas.astype(f32), ranges[self.order].astype(f32)


def l2_normalise(vectors: Array) -> Array:
    """The rows of (n, k), scaled to unit length."""
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + f32(1e-9))


def _kmeans(bank: TemplateBank, count: int) -> tuple[TemplateBank, Array]:
    """Spherical k-means. Returns a bank of the centroids, and each template's cluster."""
    vectors = bank.coefficients
    centroids = vectors[np.random.default_rng(0).permutation(len(vectors))[:count]]
    for _ in range(_KMEANS_ITERATIONS):
        clusters = replace(bank, coefficients=centroids).best(vectors, 1)[0][:, 0]
        sums = 1e-3 * centroids  # so that an empty cluster keeps its centroid
        _add_at(sums, clusters, vectors)
        centroids = l2_normalise(sums)
    return replace(bank, coefficients=centroids), clusters


@kernel
def _add_at(sums: Array, rows: Array, vectors: Array) -> None:
    """The same as `np.add.at`, which takes a hundred times as long."""
    for n, row in enumerate(rows):
        for k in range(sums.shape[1]):
            sums[row, k] += vectors[n, k]


@kernel
def _nearest_centroids(codes: Array, centroids: Array, count: int) -> Array:
    nearest = np.empty((len(codes), count), np.intp)
    for start in range(0, len(codes), _BLOCK):
        block = np.dot(codes[start : start + _BLOCK], centroids.T)
        for p in range(len(block)):
            scores, code = block[p], codes[start + p]
            cutoff, filled = _cutoff(scores, f32(1.01) * np.sqrt(np.dot(code, code)), count), 0
            for t in range(len(scores)):
                if scores[t] >= cutoff:
                    nearest[start + p, filled] = t
                    filled += 1
                    if filled == count:
                        break
    return nearest


@kernel
def _cutoff(scores: Array, bound: float, count: int) -> float:
    """A value that `count` scores reach, or barely more. Bisection in ±`bound` avoids a sort."""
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
def _best_scores(
    codes: Array, probes: Array, members: Array, starts: Array, sqrt_areas: Array, ranges: Array
) -> Array:
    """Works cluster by cluster, so that all the codes that probe one share a matrix product."""
    code_rows, bounds = _invert_probes(probes, len(starts) - 1)
    result = np.full(len(codes), RULED_OUT, f32)
    for cluster in range(len(starts) - 1):
        rows, first = code_rows[bounds[cluster] : bounds[cluster + 1]], starts[cluster]
        if not len(rows) or first == starts[cluster + 1]:
            continue
        scores = np.dot(members[first : starts[cluster + 1]], _take_rows(codes, rows).T)
        best, sizes = result[rows], sqrt_areas[rows]
        for t in range(len(scores)):
            low, high = ranges[first + t]
            for n in range(len(rows)):
                best[n] = max(best[n], scores[t, n] if low <= sizes[n] <= high else RULED_OUT)
        result[rows] = best
    return result


@kernel
def _best_members(
    codes: Array,
    probes: Array,
    members: Array,
    starts: Array,
    sqrt_areas: Array,
    ranges: Array,
    variant_ids: Array,
    count: int,
) -> tuple[Array, Array]:
    code_rows, bounds = _invert_probes(probes, len(starts) - 1)
    ids = np.zeros((len(codes), count), np.intp)
    best = np.full((len(codes), count), RULED_OUT, f32)
    for cluster in range(len(starts) - 1):
        rows, first = code_rows[bounds[cluster] : bounds[cluster + 1]], starts[cluster]
        if not len(rows) or first == starts[cluster + 1]:
            continue
        scores = np.dot(_take_rows(codes, rows), members[first : starts[cluster + 1]].T)
        for n, p in enumerate(rows):
            worst = best[p, count - 1]
            for t in range(scores.shape[1]):
                member = first + t
                if scores[n, t] > worst and ranges[member, 0] <= sqrt_areas[p] <= ranges[member, 1]:
                    _insert_once(best[p], ids[p], scores[n, t], member, variant_ids)
                    worst = best[p, count - 1]
    return ids, best


@kernel
def _take_rows(matrix: Array, rows: Array) -> Array:
    """The same as `matrix[rows]`, which Numba copies one value at a time."""
    taken = np.empty((len(rows), matrix.shape[1]), f32)
    for n, row in enumerate(rows):
        source, target = matrix[row], taken[n]
        for k in range(len(source)):
            target[k] = source[k]
    return taken


@kernel
def _insert_once(best: Array, ids: Array, score: float, member: int, variant_ids: Array) -> None:
    """Like `insert_sorted`, but the list keeps only the best template of each variant."""
    for rank in range(len(best)):
        if best[rank] > RULED_OUT / 2 and variant_ids[ids[rank]] == variant_ids[member]:
            if score > best[rank]:
                insert_sorted(best[: rank + 1], ids[: rank + 1], score, member)
            return
    insert_sorted(best, ids, score, member)


@kernel
def _invert_probes(probes: Array, clusters: int) -> tuple[Array, Array]:
    """A counting sort: the rows that probe cluster c are `rows[bounds[c] : bounds[c + 1]]`."""
    bounds = np.zeros(clusters + 1, np.intp)
    for cluster in probes.ravel():
        bounds[cluster + 1] += 1
    bounds = np.cumsum(bounds)
    rows, free = np.empty(probes.size, np.intp), bounds.copy()
    for p in range(len(probes)):
        for cluster in probes[p]:
            rows[free[cluster]] = p
            free[cluster] += 1
    return rows, bounds
