"""Sliding-window matching of many linear templates at once.

The templates are compressed to k principal components. A scan is then two matrix products: one
projects each window onto the k axes, which gives its code, and one multiplies the codes by the
templates' coefficients.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coilbench.compute.compiled import f32, fast_exp, fast_log, kernel
from coilbench.picture import Array

RULED_OUT = f32(-1e30)
"""A score or bias that can never win. It is finite, because the compiled loops assume that."""

_WINDOWS, _TEMPLATES = 256, 240  # block sizes; two blocks and their product fit the L2 cache


@dataclass(frozen=True)
class TopWindows:
    """The best windows of a scan, best first within each group of templates.

    scores, groups : (n,), the best score of any template in the group, and that group
    points : (n, 2), the windows' centres (x, y) in the scanned image's pixels
    codes : (n, k), the windows projected onto the bank's basis
    """

    scores: Array
    groups: Array
    points: Array
    codes: Array


@dataclass(frozen=True)
class TemplateBank:
    """Linear templates. A window w scores (w @ basis) @ coefficients[t] + bias[t] for template t.

    side : the window's side, which must be even
    basis : float32 (channels × side², k). Pixels whose row is all zero are skipped.
    coefficients : float32 (templates, k)
    damping : (p, c) for contrast normalisation. Each code w @ basis is first divided by
        (its norm + c)ᵖ, so p = 0 turns it off, and p = 1 is close to cosine similarity.
    """

    side: int
    basis: Array
    coefficients: Array
    damping: tuple[float, float] = (0.0, 1.0)

    def scan(
        self,
        channels: Array,
        allowed: Array,
        keep: int,
        bias: Array | None = None,
        groups: Array | None = None,
        peaks: bool = True,
    ) -> TopWindows:
        """Score the windows of an image, and return the `keep` best for each group of templates.

        channels : float32 (channels, h + side, w + side), the image padded by half a window
        allowed : bool (h + 1, w + 1), the pixel corners at which a window may be centred
        bias : (templates,); by default 0. `RULED_OUT` excludes a template.
        groups : (templates,), each template's group, such as its class; by default there is one
        peaks : apply non-maximum suppression among each window's eight neighbours
        """
        bias = self._bias(bias)
        groups = np.zeros(len(bias), np.intp) if groups is None else groups
        pixels, basis = self._used
        offsets = np.ravel_multi_index(pixels, channels.shape).astype(np.uint32)
        templates = basis, self.damping, self.coefficients, bias, groups
        return TopWindows(*_scan(channels, allowed, offsets, *templates, keep, peaks))

    def best(self, codes: Array, count: int, bias: Array | None = None) -> tuple[Array, Array]:
        """The `count` best templates for each code (n, k), and their scores: both (n, count)."""
        count = min(count, len(self.coefficients))
        return _best(codes, self.coefficients, self._bias(bias), count)

    def best_in_groups(
        self, windows: TopWindows, count: int, groups: Array, bias: Array | None = None
    ) -> tuple[Array, Array]:
        """Like `best`, but each window is compared only with the templates of its own group.

        groups : (templates,), each template's group as in `scan`, in rising order
        """
        spans = np.searchsorted(groups, windows.groups[:, None] + (0, 1))
        return _best_in_spans(windows.codes, spans, self.coefficients, self._bias(bias), count)

    @cached_property
    def _used(self) -> tuple[tuple[Array, ...], Array]:
        """The (channel, row, column) indices of the non-zero rows of `basis`, and those rows."""
        used = np.flatnonzero(self.basis.any(axis=1))
        shape = len(self.basis) // self.side**2, self.side, self.side
        return np.unravel_index(used, shape), self.basis[used]

    def _bias(self, bias: Array | None) -> Array:
        return np.zeros(len(self.coefficients), f32) if bias is None else bias.astype(f32)


def principal_axes(templates: Array, max_axes: int | None) -> Array:
    """float32 (d, k): the principal axes of templates (n, d), by PCA without centring.

    max_axes : the limit on k, or None to keep every axis along which the templates vary
    """
    wide = len(templates) < templates.shape[1]
    gram = templates @ templates.T if wide else templates.T @ templates
    values, vectors = np.linalg.eigh(gram.astype(float))
    kept = np.flatnonzero(values > 1e-6 * values[-1])[::-1][:max_axes]
    if not len(kept):
        return np.eye(templates.shape[1], 1, dtype=f32)
    axes = templates.T @ (vectors[:, kept] / np.sqrt(values[kept])) if wide else vectors[:, kept]
    return np.ascontiguousarray(axes, f32)


@kernel
def _scan(
    channels: Array,
    allowed: Array,
    offsets: Array,
    basis: Array,
    damping: tuple[float, float],
    coefficients: Array,
    bias: Array,
    group_of: Array,
    keep: int,
    peaks: bool,
) -> tuple[Array, Array, Array, Array]:
    """The fields of `TopWindows`. `offsets` locates a window's pixels in the flat `channels`."""
    rows, columns = np.nonzero(allowed)
    groups = group_of.max() + 1
    codes = np.empty((len(rows), basis.shape[1]), f32)
    best = np.full((groups, len(rows)), RULED_OUT, f32)
    windows = np.empty((_WINDOWS, len(basis)), f32)
    for start in range(0, len(rows), _WINDOWS):
        stop = min(start + _WINDOWS, len(rows))
        _gather(channels, rows[start:stop], columns[start:stop], offsets, windows)
        np.dot(windows[: stop - start], basis, codes[start:stop])
        for p in range(start, stop if damping[0] else start):
            code, squared_norm = codes[p], f32(0)
            for k in range(len(code)):
                squared_norm += code[k] * code[k]
            factor = fast_exp(f32(-damping[0]) * fast_log(np.sqrt(squared_norm) + f32(damping[1])))
            for k in range(len(code)):
                code[k] *= factor
        for first in range(0, len(coefficients), _TEMPLATES):
            scores = np.dot(coefficients[first : first + _TEMPLATES], codes[start:stop].T)
            for t in range(len(scores)):
                top, offset = best[group_of[first + t], start:stop], bias[first + t]
                for p in range(stop - start):
                    top[p] = max(top[p], scores[t, p] + offset)

    chosen, chosen_groups = np.empty(groups * keep, np.intp), np.empty(groups * keep, np.intp)
    found, count = np.empty(groups * keep, f32), 0
    grid = np.full((allowed.shape[0] + 2, allowed.shape[1] + 2), RULED_OUT, f32)
    for group in range(groups):
        for p in _top_indices(best[group], rows, columns, grid, keep, peaks):
            chosen[count], chosen_groups[count], found[count] = p, group, best[group, p]
            count += 1
    chosen = chosen[:count]
    points = np.column_stack((columns[chosen], rows[chosen]))
    return found[:count], chosen_groups[:count], points, codes[chosen]


@kernel
def _gather(channels: Array, rows: Array, columns: Array, offsets: Array, windows: Array) -> None:
    """Copy the window at each (row, column) into a row of `windows`, as im2col does."""
    flat = channels.reshape(-1)
    for p in range(len(rows)):
        corner = np.uint64(rows[p] * channels.shape[2] + columns[p])
        for k in range(len(offsets)):
            windows[p, k] = flat[corner + offsets[k]]


@kernel
def _top_indices(
    scores: Array, rows: Array, columns: Array, grid: Array, keep: int, peaks: bool
) -> Array:
    """The indices of the `keep` highest scores or local maxima. `grid` is scratch space."""
    if not len(scores):
        return np.empty(0, np.intp)
    if keep == 1:
        return np.full(int(scores.max() > RULED_OUT / 2), scores.argmax())
    eligible = scores > RULED_OUT / 2
    if peaks:
        for p in range(len(scores)):
            grid[rows[p] + 1, columns[p] + 1] = scores[p]
        for p in range(len(scores)):
            for i in range(3):
                for j in range(3):
                    eligible[p] &= scores[p] >= grid[rows[p] + i, columns[p] + j]
    indices = np.flatnonzero(eligible)
    return indices[np.argsort(-scores[indices], kind="mergesort")[:keep]]


@kernel
def _best(codes: Array, coefficients: Array, bias: Array, count: int) -> tuple[Array, Array]:
    indices = np.zeros((len(codes), count), np.intp)
    values = np.full((len(codes), count), RULED_OUT, f32)
    for start in range(0, len(codes), _WINDOWS):
        for first in range(0, len(coefficients), _TEMPLATES):
            block = coefficients[first : first + _TEMPLATES]
            scores, offsets = np.dot(codes[start : start + _WINDOWS], block.T), bias[first:]
            for p in range(len(scores)):
                top, ids = values[start + p], indices[start + p]
                # A vectorised test first, as most blocks hold nothing that enters the list.
                worst, better = top[-1], np.int32(0)
                for t in range(len(block)):
                    better |= np.int32(scores[p, t] + offsets[t] > worst)
                for t in range(len(block) if better else 0):
                    if scores[p, t] + offsets[t] > top[-1]:
                        insert_sorted(top, ids, scores[p, t] + offsets[t], first + t)
    return indices, values


@kernel
def _best_in_spans(
    codes: Array, spans: Array, coefficients: Array, bias: Array, count: int
) -> tuple[Array, Array]:
    indices = np.zeros((len(codes), count), np.intp)
    values = np.full((len(codes), count), RULED_OUT, f32)
    for p in range(len(codes)):
        for t in range(spans[p, 0], spans[p, 1]):
            score = f32(0)
            for k in range(codes.shape[1]):
                score += codes[p, k] * coefficients[t, k]
            if score + bias[t] > values[p, count - 1]:
                insert_sorted(values[p], indices[p], score + bias[t], t)
    return indices, values


@kernel
def insert_sorted(top: Array, ids: Array, value: float, index: int) -> None:
    """Insert `value` into the descending list `top`, and `index` at the same position of `ids`.

    The last entry is dropped, so the caller must check that `value` beats it.
    """
    slot = len(top) - 1
    while slot and value > top[slot - 1]:
        top[slot], ids[slot] = top[slot - 1], ids[slot - 1]
        slot -= 1
    top[slot], ids[slot] = value, index
