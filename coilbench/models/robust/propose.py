"""Step 1: where might each reference be? Whitened templates are scanned over local contrast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coilbench.compiled import f32, kernel
from coilbench.models.robust.features import CONTRAST, SceneFeatures, local_contrast
from coilbench.models.robust.references import (
    FRAME,
    UNIT,
    Reference,
    angles_of,
    girths_of,
    poses_at,
)
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import Rendering
from coilbench.models.scene.bank import RULED_OUT, Bank, Places, principal_axes
from coilbench.models.scene.sampling import reduced, turned, window
from coilbench.picture import Array, turn

Starts = tuple[Array, Array]
"""References (n,) and poses (n, 6) to align from."""

_BORDER = 0.3  # of its girth: how far inside the scene an object's centre must lie
_CALM = 0.2  # of clutter's contrast: below it, a window is damped no further
_CHESSBOARD_WINDOWS = 3000
_MOST_SAMPLED = 6000  # templates that the principal axes are found from


def window_side(settings: Settings) -> int:
    """The scan window's side in pixels, which is even."""
    return 2 * round(settings.scan_window * settings.scan_resolution / 2)


def window_covariance(scenes: Sequence[Array], settings: Settings) -> Array:
    """(side², side²): the covariance of scan windows in grey scenes."""
    side, windows = window_side(settings), []
    for number, grey in enumerate(scenes):
        contrast = local_contrast(reduced(grey.astype(f32), 2.5 + number % 3), settings)
        windows.append(sliding_window_view(contrast, (side, side))[::3, ::3].reshape(-1, side**2))
    samples = np.concatenate(windows)
    return samples.T @ samples / len(samples)


@dataclass(frozen=True)
class ScanLevel:
    """A scene's local contrast for objects of one girth, with what `Bank.scan` needs."""

    girth: float
    angle: float
    channels: Array
    allowed: Array
    origin: Array

    @classmethod
    def all_of(cls, scene: SceneFeatures, girths: Array, angle: float) -> list["ScanLevel"]:
        """One level for each girth, turned so that an object at `angle` stands upright."""
        settings, pyramid, levels = scene.settings, scene.turned_by(angle), []
        for girth in girths.tolist():
            cell = girth / settings.scan_resolution
            contrast = local_contrast(pyramid.level(cell), settings)
            padded = cv2.copyMakeBorder(
                contrast, *[window_side(settings) // 2] * 4, cv2.BORDER_CONSTANT
            )
            allowed = pyramid.inside(contrast, cell, _BORDER * girth)
            levels.append(cls(girth, angle, padded[None], allowed, pyramid.origin))
        return levels

    def near(self, pose: Array, reach: int, resolution: int) -> "ScanLevel":
        """The level with only the windows within `reach` pixels of a pose's centre allowed."""
        column, row = np.rint((pose[:2] - self.origin) @ turn(self.angle) * resolution / self.girth)
        rows, columns = self.allowed.shape
        allowed = np.zeros_like(self.allowed)
        row, column = min(max(int(row), 0), rows - 1), min(max(int(column), 0), columns - 1)
        allowed[
            max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1
        ] = True
        return replace(self, allowed=allowed)


class Proposer:
    """The references at one angle or at all, whitened and of unit length.

    A window's score is damped by its own contrast, or busy clutter would outscore plain objects.
    """

    def __init__(
        self, references: Sequence[Reference], covariance: Array, turns: bool, settings: Settings
    ) -> None:
        self.settings, self.count = settings, len(references)
        self.angles = np.arange(settings.angles) * 360 / settings.angles if turns else np.zeros(1)
        side, resolution = window_side(settings), settings.scan_resolution
        renderings = [Rendering.of(reference, resolution, settings) for reference in references]
        masked = np.array([r.features[..., CONTRAST] * r.mask for r in renderings])
        cell = masked.shape[1] * UNIT / FRAME / resolution
        values, vectors = np.linalg.eigh(covariance)
        whiten = ((vectors / np.sqrt(values + values.mean())) @ vectors.T).astype(f32)
        templates = _unit(turned(masked, self.angles, side, cell).reshape(-1, side**2) @ whiten)
        sample = np.random.default_rng(0).permutation(len(templates))[:_MOST_SAMPLED]
        axes = principal_axes(templates[sample], settings.components)
        basis = whiten @ axes
        typical = float(np.sqrt(np.trace(basis.T @ covariance @ basis)))
        damping = float(settings.scan_damping), _CALM * typical
        self.bank = Bank(side, basis, _unit(templates @ axes), damping)
        self.screen = _Screen(self.bank, settings) if len(templates) > 2 * settings.screen else None

    def anywhere(self, levels: Sequence[ScanLevel], girths: Array) -> Starts:
        """Each level's best places, with their best references.

        girths : (references, 2), the least and greatest girth at which to try each
        """
        settings, slack, found = self.settings, self.settings.scale_step, []
        for level in levels:
            fits = (girths[:, 0] <= level.girth * slack) & (level.girth <= girths[:, 1] * slack)
            bias = np.repeat(np.where(fits, f32(0), RULED_OUT), len(self.angles))
            if self.screen:
                places, templates, scores = self.screen.scan(level, bias)
            else:
                places = self.peaks(level, bias)
                templates, scores = self.bank.best(
                    places.codes, settings.references_per_place, bias
                )
            best = _peaks(places.points, scores[:, 0])[: settings.places]
            rows, columns = np.nonzero(scores[best] > RULED_OUT / 2)
            found.append(
                self._poses(level, places.points[best][rows], templates[best][rows, columns])
            )
        return joined(found)

    def peaks(self, level: ScanLevel, bias: Array) -> Places:
        """A level's best local maxima.

        A large level is scanned as a chessboard: one colour first, and the other only beside the
        best tenth of that. A high peak lifts its neighbours, so few are lost.
        """
        count, keep = int(level.allowed.sum()), self.settings.places
        if count < _CHESSBOARD_WINDOWS:
            return self.bank.scan(level.channels, level.allowed, keep, bias)
        rows, columns = np.ogrid[: level.allowed.shape[0], : level.allowed.shape[1]]
        white = (rows + columns) % 2 == 0
        most = max(count // 20, 3 * keep)
        first = self.bank.scan(level.channels, level.allowed & white, most, bias, peaks=False)
        beside = np.zeros(white.shape, np.uint8)
        beside[first.points[:, 1], first.points[:, 0]] = 1
        black = level.allowed & ~white & (cv2.dilate(beside, np.ones((3, 3), np.uint8)) > 0)
        second = self.bank.scan(level.channels, black, most, bias, peaks=False)
        both = [
            np.concatenate(pair)
            for pair in zip(vars(first).values(), vars(second).values(), strict=True)
        ]
        scores, _, points, _ = both
        best = _peaks(points, scores)[:keep]
        return Places(*(part[best] for part in both))

    def each(self, levels: Sequence[ScanLevel], count: int) -> Starts:
        """Each reference's best place on its `count` best levels."""
        turns, found, scores = len(self.angles), [], []
        owners = np.repeat(np.arange(self.count), turns)
        for level in levels:
            places = self.bank.scan(level.channels, level.allowed, 1, groups=owners)
            templates = self.bank.best_in_groups(
                places.codes, places.groups[:, None], 1, None, owners
            )[0][:, 0]
            found.append(self._poses(level, places.points, templates))
            scores.append(places.scores)
        best = np.argsort(-np.array(scores), axis=0, kind="stable")[:count]
        rows = (best * self.count + np.arange(self.count)).T.ravel()
        indices, poses = joined(found)
        return indices[rows], poses[rows]

    def around(self, scene: SceneFeatures, pose: Array, count: int) -> Starts:
        """The `count` best references and their poses, at the place and girth of one pose."""
        girth, angle, resolution = girths_of(pose), angles_of(pose), self.settings.scan_resolution
        level, cell = scene.level(int(scene.rungs(girth / resolution)))
        axes = turn(float(angle)) * girth / resolution / cell
        seen = window(level[..., CONTRAST], pose[:2] / cell + 1, axes, self.bank.side, fill=0)
        (templates,), _ = self.bank.best(seen.reshape(1, -1) @ self.bank.basis, count)
        indices, turns = np.divmod(templates, len(self.angles))
        points = np.tile(pose[:2], (len(indices), 1))
        return indices, poses_at(points, girth, angle + self.angles[turns])

    def _poses(self, level: ScanLevel, points: Array, templates: Array) -> Starts:
        indices, turns = np.divmod(templates, len(self.angles))
        axes = turn(level.angle) * level.girth / self.settings.scan_resolution
        centres = points @ axes.T + level.origin
        return indices, poses_at(centres, np.array(level.girth), level.angle + self.angles[turns])


def joined(found: list[Starts]) -> Starts:
    """Several lists of starts as one."""
    return np.concatenate([indices for indices, _ in found]), np.concatenate([p for _, p in found])


class _Screen:
    """A large bank in clusters. Their centroids pick the windows, and then the clusters to try."""

    def __init__(self, bank: Bank, settings: Settings) -> None:
        self.settings, vectors = settings, bank.coefficients
        centroids = vectors[np.random.default_rng(0).permutation(len(vectors))[: settings.screen]]
        for _ in range(5):  # spherical k-means
            nearest = replace(bank, coefficients=centroids).best(vectors, 1)[0][:, 0]
            sums = 1e-3 * centroids
            np.add.at(sums, nearest, vectors)
            centroids = _unit(sums)
        self.order = np.argsort(nearest, kind="stable")
        self.clusters = nearest[self.order]
        self.centroids = replace(bank, coefficients=centroids)
        self.members = replace(bank, coefficients=vectors[self.order])

    def scan(self, level: ScanLevel, bias: Array) -> tuple[Places, Array, Array]:
        """The windows that pass, and their best templates and scores."""
        settings = self.settings
        keep = min(settings.screened_places, 32 + int(level.allowed.sum()) // 8)
        places = self.centroids.scan(level.channels, level.allowed, keep, peaks=False)
        among, _ = self.centroids.best(places.codes, settings.probes)
        count = 2 * settings.references_per_place
        found, scores = self.members.best_in_groups(
            places.codes, among, count, bias[self.order], self.clusters
        )
        return places, self.order[found], scores


@kernel
def _peaks(points: Array, scores: Array) -> Array:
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


def _unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + f32(1e-9))
