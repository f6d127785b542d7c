"""Step 1: where might each reference be? Whitened templates are scanned over local contrast."""

from collections.abc import Sequence

import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.candidates import Starts, joined
from coilbench.models.robust.features import CONTRAST, SceneFeatures
from coilbench.models.robust.points import Rendering
from coilbench.models.robust.references import Reference, angles_of, girths_of, poses_at
from coilbench.models.robust.scan_level import FLAT, ScanLevel, window_side
from coilbench.models.robust.screen import Screen, best_peaks, peaks_among, unit
from coilbench.models.robust.settings import Settings
from coilbench.models.scene.bank import RULED_OUT, TemplateBank, principal_axes
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.warping import rotate_templates, warp_window

_CALM = 0.2  # of clutter's contrast: below it, a window is damped no further
_EXPLAINED = 0.96  # of the templates, by the principal axes that a search needs
_LEAST_EDGES = 0.8  # of the sparsest template's pixels of edges, which a window must hold
_REPEAT = 0.012  # the share of a place's best score that a reference loses with each further angle
_FILLED = 0.4  # of the places wanted on a level
_RIM = 0.02  # of the basis's energy
_MOST_SAMPLED = 6000  # templates that the principal axes are found from


class Proposer:
    """The references at one angle or at all, whitened and of unit length.

    A window's score is damped by its own contrast, or busy clutter would outscore plain objects.
    """

    def __init__(
        self, references: Sequence[Reference], covariance: Array, turns: bool, settings: Settings
    ) -> None:
        self.settings, self.count = settings, len(references)
        self.angles = np.arange(settings.angles) * 360 / settings.angles if turns else np.zeros(1)
        whiten = _whitening(covariance)
        contrasts = _turned_contrasts(references, self.angles, settings)
        self.least_edges = max(1, _LEAST_EDGES * (np.abs(contrasts) > FLAT).sum(axis=1).min())
        templates = unit(contrasts @ whiten)
        axes = _sampled_axes(templates, settings.components)
        basis = whiten @ axes
        damping = _damping(basis, covariance, settings)
        self.bank = TemplateBank(
            window_side(settings), _trimmed(basis), unit(templates @ axes), damping
        )
        self.screen = (
            Screen(self.bank, settings)
            if len(templates) > (2 if turns else 4) * settings.screen
            else None
        )

    def on(self, levels: Sequence[ScanLevel], girths: Array, count: int, within: float) -> Starts:
        """Each level's `count` best places, with their best references.

        girths : (references, 2), the least and greatest girth at which to try each
        within : the share of a place's best score that another reference needs there
        """
        slack = self.settings.scale_step
        ranges = np.repeat(girths * (1 / slack, slack), len(self.angles), axis=0)
        scan = self._screened if self.screen else self._scanned
        points, templates, scores, numbers = scan(levels, ranges, count)
        rows, columns = np.nonzero(scores > np.maximum(within * scores[:, :1], 0))
        level_girths = np.array([level.girth for level in levels])[numbers[rows]]
        return self._poses(levels[0], level_girths, points[rows], templates[rows, columns])

    def each(self, levels: Sequence[ScanLevel], count: int) -> Starts:
        """Each reference's best place on its `count` best levels."""
        turns, found, scores = len(self.angles), [], []
        owners = np.repeat(np.arange(self.count), turns)
        for level in levels:
            places = self.bank.scan(level.channels, level.allowed, 1, groups=owners)
            templates = self.bank.best_in_groups(
                places.codes, places.groups[:, None], 1, None, owners
            )[0][:, 0]
            found.append(self._poses(level, np.array([level.girth]), places.points, templates))
            scores.append(places.scores)
        best = np.argsort(-np.array(scores), axis=0, kind="stable")[:count]
        rows = (best * self.count + np.arange(self.count)).T.ravel()
        indices, poses = joined(found)
        return indices[rows], poses[rows]

    def around(
        self, scene: SceneFeatures, poses: Array, count: int, among: Array, within: float = 0
    ) -> Starts:
        """The `count` best references and their poses, at the place and girth of each pose.

        A round part fits at every angle, so its angles take turns with those of its look-alikes.

        among : bool (poses, references), those to choose from
        within : as for `on`
        """
        girths, angles, turns = girths_of(poses), angles_of(poses), len(self.angles)
        seen = [self._window(scene, *each) for each in zip(poses, girths, angles, strict=True)]
        codes = np.reshape(seen, (len(poses), -1)) @ self.bank.basis
        scores = (codes @ self.bank.coefficients.T).reshape(len(poses), self.count, turns)
        best = np.where(among, scores.max(axis=2), RULED_OUT)
        leading = np.argsort(-best, axis=1, kind="stable")[:, :count]
        scores = np.take_along_axis(scores, leading[..., None], 1)
        top = best.max(axis=1)[:, None, None]
        hopeful = np.take_along_axis(among, leading, 1)[..., None]
        hopeful = hopeful & (scores >= np.minimum(within * top, top))
        scores -= _REPEAT * np.abs(top) * (-scores).argsort().argsort()
        scores[~hopeful] = RULED_OUT
        scores = scores.reshape(len(poses), -1)
        chosen = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        rows, columns = np.nonzero(np.take_along_axis(scores, chosen, 1) > RULED_OUT / 2)
        ranks, turn_numbers = np.divmod(chosen[rows, columns], turns)
        turned_to = angles[rows] + self.angles[turn_numbers]
        return leading[rows, ranks], poses_at(poses[rows, :2], girths[rows], turned_to)

    def _window(self, scene: SceneFeatures, pose: Array, girth: float, angle: float) -> Array:
        resolution = self.settings.scan_resolution
        level, cell = scene.level(int(scene.rungs(np.maximum(girth, 1) / resolution)))
        axes = rotation_matrix(angle) * girth / resolution / cell
        return warp_window(level[..., CONTRAST], pose[:2] / cell + 1, axes, self.bank.side, fill=0)

    def _scanned(self, levels: Sequence[ScanLevel], ranges: Array, count: int) -> Sequence[Array]:
        """The best places' points, their best templates and scores, and their levels' numbers."""
        found = []
        for number, level in enumerate(levels):
            bias = RULED_OUT * ((level.girth < ranges[:, 0]) | (level.girth > ranges[:, 1]))
            places = best_peaks(self.bank, level, bias, count)
            best = self.bank.best(places.codes, self.settings.references_per_place, bias)
            found.append((places.points, *best, np.full(len(places.points), number)))
        return [np.concatenate(column) for column in zip(*found, strict=True)]

    def _screened(self, levels: Sequence[ScanLevel], ranges: Array, count: int) -> Sequence[Array]:
        """The same, behind the screen."""
        assert self.screen
        passed = [self.screen.passing(level, count) for level in levels]
        numbers = np.repeat(np.arange(len(levels)), [len(each.points) for each in passed])
        girths = np.array([level.girth for level in levels])[numbers]
        codes, points = np.vstack([p.codes for p in passed]), np.vstack([p.points for p in passed])
        probes = self.screen.probes(codes)
        top = self.screen.top(codes, probes, girths, ranges)
        own = (np.flatnonzero(numbers == number) for number in range(len(levels)))
        rows = np.concatenate([r[_chosen(points[r], top[r], count)] for r in own])
        best = self.screen.best(codes[rows], probes[rows], girths[rows], ranges, len(self.angles))
        return points[rows], *best, numbers[rows]

    def _poses(self, level: ScanLevel, girths: Array, points: Array, templates: Array) -> Starts:
        """For points on levels of these `girths`, which are turned as `level` is."""
        indices, turns = np.divmod(templates, len(self.angles))
        cells = girths[:, None] / self.settings.scan_resolution
        centres = cells * points @ rotation_matrix(level.angle).T + level.origin
        return indices, poses_at(centres, girths, level.angle + self.angles[turns])


def _chosen(points: Array, scores: Array, count: int) -> Array:
    """A level's best peaks. Where they are few, the best windows beside them fill up, as a smooth
    object peaks anywhere on a large one and would hide its window.
    """
    peaks = peaks_among(points, scores)[:count]
    if (lacking := round(_FILLED * count) - len(peaks)) <= 0:
        return peaks
    ranked = np.argsort(-scores, kind="stable")
    return np.concatenate([peaks, ranked[~np.isin(ranked, peaks)][:lacking]])


def _whitening(covariance: Array) -> Array:
    """The inverse square root, with the mean eigenvalue added so that noise is not amplified."""
    values, vectors = np.linalg.eigh(covariance)
    return ((vectors / np.sqrt(values + values.mean())) @ vectors.T).astype(f32)


def _turned_contrasts(references: Sequence[Reference], angles: Array, settings: Settings) -> Array:
    """(references × angles, side²): the local contrast within each mask, as a scan window."""
    side, resolution = window_side(settings), settings.scan_resolution
    renderings = [Rendering.of(reference, resolution, settings) for reference in references]
    masked = np.array([rendering.contrast for rendering in renderings])
    cell = renderings[0].girth / resolution
    return rotate_templates(masked, angles, side, cell).reshape(-1, side**2)


def _sampled_axes(templates: Array, components: int) -> Array:
    sample = np.random.default_rng(0).permutation(len(templates))[:_MOST_SAMPLED]
    axes = principal_axes(templates[sample], components)
    explained = np.cumsum(((templates[sample] @ axes) ** 2).mean(axis=0))
    needed = -(-(1 + int(np.searchsorted(explained, _EXPLAINED))) // 8) * 8  # whole vectors
    return np.ascontiguousarray(axes[:, :needed])


def _trimmed(basis: Array) -> Array:
    """With zeros for the pixels that the templates hardly reach, such as the window's corners."""
    energies = (basis**2).sum(axis=1)
    order = np.argsort(energies, kind="stable")
    trimmed = basis.copy()
    trimmed[order[np.cumsum(energies[order]) < _RIM * energies.sum()]] = 0
    return trimmed


def _damping(basis: Array, covariance: Array, settings: Settings) -> tuple[float, float]:
    """`Bank.damping`, from the typical length of a code in clutter."""
    typical = float(np.sqrt(np.trace(basis.T @ covariance @ basis)))
    return float(settings.scan_damping), _CALM * typical
