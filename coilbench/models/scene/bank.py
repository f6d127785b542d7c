"""The scan: every template against every window of a level, as two matrix products."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coilbench.compute.compiled import f32, fast_exp, fast_log, kernel
from coilbench.picture import Array

RULED_OUT = f32(-1e30)
_WINDOWS, _TEMPLATES = 256, 240  # one block of each, with their product, fits the L2 cache


@dataclass(frozen=True)
class TopWindows:
    """The best windows of a scan, best first within each group of templates.

    scores, groups : (n,)
    points : (n, 2), the windows' centres (x, y) in the level's pixels
    codes : (n, k), the windows in the bank's basis
    """

    scores: Array
    groups: Array
    points: Array
    codes: Array


@dataclass(frozen=True)
class TemplateBank:
    """Linear templates: a window w scores (w @ basis) @ coefficients[t] + bias[t].

    side : the window's, which is even
    basis : float32 (channels × side², k). Rows of zeros cost no time.
    coefficients : float32 (templates, k)
    damping : (p, n); each window's code w @ basis is first divided by (its length + n)ᵖ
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
        """The `keep` best windows for each group of templates.

        channels : float32 (channels, h + side, w + side), a level padded by half a window
        allowed : bool (h + 1, w + 1), the pixel corners at which to centre a window
        groups : (templates,), each one's group; by default there is one
        peaks : keep only windows that beat their eight neighbours
        """
        bias = self._bias(bias)
        groups = np.zeros(len(bias), np.intp) if groups is None else groups
        pixels, basis = self._used
        offsets = np.ravel_multi_index(pixels, channels.shape).astype(np.uint32)
        templates = basis, self.damping, self.coefficients, bias, groups
        return TopWindows(*_scan(channels, allowed, offsets, *templates, keep, peaks))

    def best(self, codes: Array, count: int, bias: Array | None = None) -> tuple[Array, Array]:
        """(n, count) each: the best templates for each code, best first, and their scores."""
        count = min(count, len(self.coefficients))
        return _best(codes, self.coefficients, self._bias(bias), count)

    def best_in_groups(
        self, codes: Array, among: Array, count: int, bias: Array | None, groups: Array
    ) -> tuple[Array, Array]:
        """Like `best`, but each code takes only templates of its row of groups in `among`.

        groups : (templates,), sorted
        """
        starts = np.searchsorted(groups, np.arange(max(groups[-1], among.max(initial=0)) + 2))
        among = np.ascontiguousarray(among)
        return _best_in_groups(codes, among, self.coefficients, self._bias(bias), starts, count)

    @cached_property
    def _used(self) -> tuple[tuple[Array, ...], Array]:
        """The channels, rows and columns of the pixels that count, and their rows of the basis."""
        used = np.flatnonzero(self.basis.any(axis=1))
        shape = len(self.basis) // self.side**2, self.side, self.side
        return np.unravel_index(used, shape), self.basis[used]

    def _bias(self, bias: Array | None) -> Array:
        return np.zeros(len(self.coefficients), f32) if bias is None else bias.astype(f32)


def principal_axes(templates: Array, most: int | None) -> Array:
    """float32 (d, k): at most `most` orthonormal axes that best span templates (n, d)."""
    wide = len(templates) < templates.shape[1]
    gram = templates @ templates.T if wide else templates.T @ templates
    values, vectors = np.linalg.eigh(gram.astype(float))
    kept = np.flatnonzero(values > 1e-6 * values[-1])[::-1][:most]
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
            code, energy = codes[p], f32(0)
            for k in range(len(code)):
                energy += code[k] * code[k]
            factor = fast_exp(f32(-damping[0]) * fast_log(np.sqrt(energy) + f32(damping[1])))
            for k in range(len(code)):
                code[k] *= factor
        for first in range(0, len(coefficients), _TEMPLATES):
            scores = np.dot(coefficients[first : first + _TEMPLATES], codes[start:stop].T)
            for t in range(len(scores)):
                top, offset = best[group_of[first + t], start:stop], bias[first + t]
                for p in range(stop - start):
                    top[p] = max(top[p], scores[t, p] + offset)

    chosen, owners = np.empty(groups * keep, np.intp), np.empty(groups * keep, np.intp)
    found, count = np.empty(groups * keep, f32), 0
    grid = np.full((allowed.shape[0] + 2, allowed.shape[1] + 2), RULED_OUT, f32)
    for group in range(groups):
        for p in _leaders(best[group], rows, columns, grid, keep, peaks):
            chosen[count], owners[count], found[count] = p, group, best[group, p]
            count += 1
    chosen = chosen[:count]
    points = np.column_stack((columns[chosen], rows[chosen]))
    return found[:count], owners[:count], points, codes[chosen]


@kernel
def _gather(channels: Array, rows: Array, columns: Array, offsets: Array, windows: Array) -> None:
    flat = channels.reshape(-1)
    for p in range(len(rows)):
        corner = np.uint64(rows[p] * channels.shape[2] + columns[p])
        for k in range(len(offsets)):
            windows[p, k] = flat[corner + offsets[k]]


@kernel
def _leaders(
    scores: Array, rows: Array, columns: Array, grid: Array, keep: int, peaks: bool
) -> Array:
    """The indices of the `keep` highest scores, or of the highest local maxima."""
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
                top, names = values[start + p], indices[start + p]
                least, better = top[-1], np.int32(0)
                for t in range(len(block)):
                    better |= np.int32(scores[p, t] + offsets[t] > least)
                for t in range(len(block) if better else 0):
                    if scores[p, t] + offsets[t] > top[-1]:
                        insert(top, names, scores[p, t] + offsets[t], first + t)
    return indices, values


@kernel
def _best_in_groups(
    codes: Array, among: Array, coefficients: Array, bias: Array, starts: Array, count: int
) -> tuple[Array, Array]:
    indices = np.zeros((len(codes), count), np.intp)
    values = np.full((len(codes), count), RULED_OUT, f32)
    for p in range(len(codes)):
        for group in among[p]:
            for t in range(starts[group], starts[group + 1]):
                score = f32(0)
                for k in range(codes.shape[1]):
                    score += codes[p, k] * coefficients[t, k]
                if score + bias[t] > values[p, count - 1]:
                    insert(values[p], indices[p], score + bias[t], t)
    return indices, values


@kernel
def insert(top: Array, names: Array, value: float, name: int) -> None:
    """Put a value that beats the last into a falling list."""
    place = len(top) - 1
    while place and value > top[place - 1]:
        top[place], names[place] = top[place - 1], names[place - 1]
        place -= 1
    top[place], names[place] = value, name
