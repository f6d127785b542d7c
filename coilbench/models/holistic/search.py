"""The search of eq. 4 for the hypothesis that best explains a whole scene.

A hypothesis scores log p(X | hypothesis) - log p(X | background alone). Pixels outside the
region I₁ cancel, which leaves

    Σ over I₁ of [g(x) + (x·μ - μ²/2) / σ₁²],   g(x) = -log p(x | μ₀) - ½ log 2πσ₁² - x² / 2σ₁².

That is linear in the two images x and g, so it is exact on their means over the reference's
cells, times a cell's area. Where a region overhangs the scene, it meets the background's mean
and gains nothing.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import block_diag

from coilbench.compute.compiled import f32, kernel
from coilbench.models.holistic.background import GREYS, Background
from coilbench.models.holistic.references import References
from coilbench.models.scene.bank import RULED_OUT, TemplateBank, principal_axes
from coilbench.models.scene.pyramid import Pyramid, geometric_scales
from coilbench.picture import Array, Picture
from coilbench.vision.warping import bilinear_sample, bilinear_weights, rotate_templates


@dataclass(frozen=True)
class Effort:
    """How hard to search; see `Holistic`."""

    coarse_side: int
    components: int | None
    scale_step: float
    angles: int
    beam: float
    candidates: int


@dataclass(frozen=True)
class Hypothesis:
    """A reference, its square's pose (x, y, span, angle), and the score."""

    reference: int
    pose: Array
    score: float


class Scene:
    """A picture as the channels x, g and the most that a pixel can gain."""

    def __init__(self, picture: Picture, background: Background, variance: float) -> None:
        most = background.costs - 0.5 * math.log(2 * math.pi * variance)
        table = np.column_stack([GREYS, most - GREYS**2 / (2 * variance), most])
        self.variance, shade = variance, background.mean
        beyond = min(most[round(shade)], 0)
        self.outside = (shade, beyond - shade**2 / (2 * variance), beyond)
        self.channels = cv2.LUT(cv2.merge([picture.grey] * 3), table.astype(f32)[None])
        if picture.visible is not None:
            self.channels[~picture.visible] = self.outside
        self._pyramid = Pyramid(self.channels)
        self._levels: dict[float, Array] = {}

    def fine_level(self, cell: float) -> tuple[Array, float]:
        """A level, framed by the outside, with pixels just under `cell` wide; and their width."""
        width = max(1.0, 2 ** (math.floor(4 * math.log2(cell) + 1e-9) / 4))
        if width not in self._levels:
            self._levels[width] = self.framed(self._pyramid.level(width), 1)
        return self._levels[width], width

    def turned_by(self, angle: float) -> Pyramid:
        """The pyramid in which an object at this angle stands upright."""
        return Pyramid(self.channels, angle, self.outside) if angle else self._pyramid

    def framed(self, level: Array, depth: int) -> Array:
        """The level with `depth` pixels of the outside around it."""
        return cv2.copyMakeBorder(level, *[depth] * 4, cv2.BORDER_CONSTANT, value=self.outside)

    def cells(self, pose: Array, side: int) -> Array:
        """(2, side, side): x and g in the cells of a square."""
        level, width = self.fine_level(pose[2] / side)
        cells = np.empty((2, side, side), f32)
        _sample(level, width, pose, cells)
        return cells

    def mean_square(self, pose: Array, side: int) -> float:
        """The mean of x² in a square, from the same cells that its score is summed over."""
        level, width = self.fine_level(pose[2] / side)
        g, most = cells = np.empty((2, side, side), f32)
        _sample(np.ascontiguousarray(level[..., 1:]), width, pose, cells)
        return 2 * self.variance * float(np.mean(most - g, dtype=float))


class Search:
    """Coarse to fine: a scan of the reduced scene, then a climb from each survivor."""

    def __init__(
        self, references: References, shade: float, variance: float, turns: bool, effort: Effort
    ) -> None:
        self.references, self.variance, self.effort = references, variance, effort
        means, regions = references.on(shade), references.regions
        self.side = means.shape[1]
        self.weights = np.stack([regions * means / variance, regions], axis=1).astype(f32)
        self.offsets = (regions * means**2).sum(axis=(1, 2)) / (2 * variance)
        self.angles = np.arange(effort.angles) * 360 / effort.angles if turns else np.zeros(1)
        self._make_bank(variance)

    def _make_bank(self, variance: float) -> None:
        coarse, turns = self.effort.coarse_side, len(self.angles) > 1
        side = 2 * math.ceil(coarse * (math.sqrt(2) if turns else 1) / 2)
        cross, region = (
            rotate_templates(self.weights[:, n], self.angles, side, self.side / coarse).reshape(
                -1, side**2
            )
            for n in range(2)
        )
        # The regions' own axes are kept whole: a small error in a region's edge would outweigh
        # the differences between references.
        outline, most = principal_axes(region, None), self.effort.components
        pattern = principal_axes(cross - cross @ outline @ outline.T, most and most * (1 + turns))
        axes = [np.linalg.qr(np.hstack([outline, pattern]))[0], outline]
        codes = [cross @ axes[0], region @ axes[1]]
        self.bank = TemplateBank(side, block_diag(*axes).astype(f32), np.hstack(codes))
        # A coarse reference is what the axes keep of it, so its ‖μ‖² loses the rest.
        lost = (cross**2).sum(axis=1) - (codes[0] ** 2).sum(axis=1)
        self.bias = variance / 2 * (lost - (cross**2 / np.maximum(region, 1e-3)).sum(axis=1))

    def find(self, scene: Scene, angle: float | None, spans: Array) -> Hypothesis:
        """The best hypothesis. `spans` (n, 2) holds each reference's least and greatest span."""
        starts = self._scan(scene, angle or 0.0, spans)
        return self.improve(scene, starts, angle is None, spans)

    def improve(
        self, scene: Scene, starts: list[tuple[int, Array]], turns: bool, spans: Array
    ) -> Hypothesis:
        """Climb from each (reference, pose); then try every reference at the best poses."""
        found = [self.climb(scene, *start, turns, spans) for start in starts]
        found.sort(key=lambda hypothesis: -hypothesis.score)
        width = max(1, self.effort.candidates // 16)
        tried = {hypothesis.reference for hypothesis in found[:width]}
        for leader in found[:width]:
            scores = self.scores(scene, leader.pose)
            scores[(leader.pose[2] < spans[:, 0] / 1.1) | (leader.pose[2] > spans[:, 1] * 1.1)] = (
                RULED_OUT
            )
            for index in np.argsort(-scores, kind="stable")[:width].tolist():
                if index not in tried:
                    tried.add(index)
                    found.append(self.climb(scene, index, leader.pose, turns, spans))
        return max(found, key=lambda hypothesis: hypothesis.score)

    def scores(self, scene: Scene, pose: Array) -> Array:
        """(n,): the score of every reference at one pose."""
        sums = self.weights.reshape(len(self.weights), -1) @ scene.cells(pose, self.side).ravel()
        return (pose[2] / self.side) ** 2 * (sums - self.offsets) + self.references.log_priors

    def climb(self, scene: Scene, index: int, pose: Array, turns: bool, spans: Array) -> Hypothesis:
        """The nearest local maximum for one reference."""
        pose = pose.copy()
        pose[2] = min(max(pose[2], spans[index, 0]), spans[index, 1])
        level, width = scene.fine_level(pose[2] / self.side)
        shift = pose[2] / self.effort.coarse_side / 2
        steps = np.array([shift, shift, pose[2] * 0.04, 120 / self.effort.angles * turns])
        offset = float(self.offsets[index])
        weights = self.weights[index]
        start = pose.copy()
        _climb(level, width, weights, offset, pose, steps, spans[index])

        def judged(at: Array) -> Hypothesis:
            """On the level of its own span, so that the score depends on the pose alone."""
            own = scene.fine_level(at[2] / self.side)
            score = _score(*own, weights, offset, at, np.empty_like(weights))
            return Hypothesis(index, at, score + float(self.references.log_priors[index]))

        # A climb that ends on another level may turn out to have gone down.
        return max(judged(pose), judged(start), key=lambda hypothesis: hypothesis.score)

    def _scan(self, scene: Scene, angle: float, spans: Array) -> list[tuple[int, Array]]:
        """The best coarse (reference, pose) pairs, no class taking more than a quarter."""
        effort, turns = self.effort, len(self.angles)
        pyramid = scene.turned_by(angle)
        slack = math.sqrt(effort.scale_step) * 1.001
        owners = np.repeat(self.references.codes - self.references.codes[0], turns)
        each = max(1, effort.candidates // 12)  # references at each place
        best, rows = 0.0, []
        for span in geometric_scales(spans.min(), spans.max(), effort.scale_step):
            fits = (spans[:, 0] <= span * slack) & (span <= spans[:, 1] * slack)
            bias = np.where(np.repeat(fits, turns), self.bias, RULED_OUT)
            cell = span / effort.coarse_side
            level = pyramid.level(cell)
            allowed = pyramid.inside(level, cell, span / 4)
            padded = scene.framed(level, self.bank.side // 2)
            grey, most = padded[..., 0], padded[..., 2]
            if best > 0:
                bounds = cell**2 * _window_sums(np.maximum(most, 0), self.bank.side)
                allowed &= bounds > effort.beam * best
            if not allowed.any():
                continue
            # A coarse cell is judged by its mean, as the fine cells may explain its detail.
            channels = np.array([grey, most - grey * grey / f32(2 * self.variance)])
            places = self.bank.scan(channels, allowed, 1 + each // 4, bias, owners)
            templates, scores = self.bank.best_in_groups(
                places.codes, places.groups[:, None], each, bias, owners
            )
            scores = cell**2 * scores.ravel().astype(float)
            points = np.repeat(pyramid.to_scene(places.points * cell), templates.shape[1], axis=0)
            rows.append(
                np.column_stack([scores, templates.ravel(), points, np.full(len(scores), span)])
            )
            best = max(best, scores.max(initial=0))
        return self._survivors(np.concatenate(rows), angle)

    def _survivors(self, table: Array, angle: float) -> list[tuple[int, Array]]:
        """From rows of score, template, x, y and span: each template's best, within the quotas."""
        table = table[np.argsort(-table[:, 0], kind="stable")]
        table = table[np.sort(np.unique(table[:, 1], return_index=True)[1])]
        codes, wanted = self.references.codes, self.effort.candidates
        room = np.full(codes.max() + 1, max(wanted // 4, wanted // len(np.unique(codes))))
        starts: list[tuple[int, Array]] = []
        for score, template, x, y, span in table:
            if len(starts) == wanted or score < RULED_OUT / 1e6:
                break
            index, turn = divmod(int(template), len(self.angles))
            if room[codes[index]]:
                room[codes[index]] -= 1
                starts.append((index, np.array([x, y, span, angle + self.angles[turn]])))
        return starts


def _window_sums(image: Array, side: int) -> Array:
    """The sum in every side × side window, from the integral image."""
    table = cv2.integral(np.ascontiguousarray(image), sdepth=cv2.CV_64F)
    return table[side:, side:] - table[:-side, side:] - table[side:, :-side] + table[:-side, :-side]


@kernel
def _sample(level: Array, width: float, pose: Array, cells: Array) -> None:
    side = cells.shape[1]
    step, radians = pose[2] / side / width, math.radians(pose[3])
    cos, sin = f32(step * math.cos(radians)), f32(step * math.sin(radians))
    x, y = f32(pose[0] / width + 0.5), f32(pose[1] / width + 0.5)  # the frame, less half a pixel
    middle = f32((side - 1) / 2)
    for i in range(side):
        for j in range(side):
            u, v = f32(j) - middle, f32(i) - middle
            row, column, right, down = bilinear_weights(
                x + cos * u + sin * v, y - sin * u + cos * v, level.shape[0], level.shape[1]
            )
            cells[0, i, j] = bilinear_sample(level, row, column, right, down, 0)
            cells[1, i, j] = bilinear_sample(level, row, column, right, down, 1)


@kernel
def _score(
    level: Array, width: float, weights: Array, offset: float, pose: Array, cells: Array
) -> float:
    _sample(level, width, pose, cells)
    total, values, factors = 0.0, cells.reshape(-1), weights.reshape(-1)
    for n in range(len(values)):
        total += values[n] * factors[n]
    return (pose[2] / weights.shape[1]) ** 2 * (total - offset)


@kernel
def _climb(
    level: Array,
    width: float,
    weights: Array,
    offset: float,
    pose: Array,
    steps: Array,
    spans: Array,
) -> None:
    """Move `pose` uphill along one axis at a time, halving the steps three times."""
    cells = np.empty(weights.shape, f32)
    best = _score(level, width, weights, offset, pose, cells)
    for _ in range(4):
        for _ in range(8):
            before = best
            for axis in range(4):
                for step in (steps[axis], -steps[axis]):
                    old = pose[axis]
                    pose[axis] += step
                    pose[2] = min(max(pose[2], spans[0]), spans[1])
                    if pose[axis] != old:
                        score = _score(level, width, weights, offset, pose, cells)
                        if score > best:
                            best, steps[axis] = score, step
                            break
                    pose[axis] = old
            if best == before:
                break
        steps /= 2
