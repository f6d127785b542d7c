"""Step 1: where might each reference be? Whitened templates are scanned over local contrast."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from coilbench.compiled import f32, kernel
from coilbench.models.robust.features import CONTRAST, SceneFeatures
from coilbench.models.robust.references import Reference, angles_of, girths_of, poses_at
from coilbench.models.robust.scan_level import ScanLevel, window_side
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import Rendering
from coilbench.models.scene.bank import RULED_OUT, Bank, Places, principal_axes
from coilbench.models.scene.sampling import turned, window
from coilbench.picture import Array, turn

Starts = tuple[Array, Array]
"""References (n,) and poses (n, 6) to align from."""

_CALM = 0.2  # of clutter's contrast: below it, a window is damped no further
_CHESSBOARD_WINDOWS = 3000
_WINDOWS_PER_FOLLOWED = 20  # on a chessboard, so that a tenth of one colour is followed up
_FOLLOWED_PER_PLACE = 3  # at the least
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
        templates = _unit(_turned_contrasts(references, self.angles, settings) @ whiten)
        axes = _sampled_axes(templates, settings.components)
        basis = whiten @ axes
        damping = _damping(basis, covariance, settings)
        self.bank = Bank(window_side(settings), basis, _unit(templates @ axes), damping)
        self.screen = _Screen(self.bank, settings) if len(templates) > 2 * settings.screen else None

    def anywhere(self, levels: Sequence[ScanLevel], girths: Array) -> Starts:
        """Each level's best places, with their best references.

        girths : (references, 2), the least and greatest girth at which to try each
        """
        return joined([self._starts_on(level, self._bias(level, girths)) for level in levels])

    def peaks(self, level: ScanLevel, bias: Array) -> Places:
        """A level's best local maxima.

        A large level is scanned as a chessboard: one colour first, and the other only beside the
        best tenth of that. A high peak lifts its neighbours, so few are lost.
        """
        count, keep = int(level.allowed.sum()), self.settings.places
        if count < _CHESSBOARD_WINDOWS:
            return self.bank.scan(level.channels, level.allowed, keep, bias)
        most = max(count // _WINDOWS_PER_FOLLOWED, _FOLLOWED_PER_PLACE * keep)
        white = _white_squares(level.allowed.shape)
        first = self.bank.scan(level.channels, level.allowed & white, most, bias, peaks=False)
        black = ~white & _beside(first.points, white.shape)
        second = self.bank.scan(level.channels, level.allowed & black, most, bias, peaks=False)
        return _peaks_of_both(first, second, keep)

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

    def around(
        self, scene: SceneFeatures, pose: Array, count: int, among: Array | None = None
    ) -> Starts:
        """The `count` best references and their poses, at the place and girth of one pose.

        among : bool (references,), those to choose from; there must be enough
        """
        bias = None if among is None else np.repeat(np.where(among, 0, RULED_OUT), len(self.angles))
        girth, angle, resolution = girths_of(pose), angles_of(pose), self.settings.scan_resolution
        level, cell = scene.level(int(scene.rungs(girth / resolution)))
        axes = turn(float(angle)) * girth / resolution / cell
        seen = window(level[..., CONTRAST], pose[:2] / cell + 1, axes, self.bank.side, fill=0)
        (templates,), _ = self.bank.best(seen.reshape(1, -1) @ self.bank.basis, count, bias)
        indices, turns = np.divmod(templates, len(self.angles))
        points = np.tile(pose[:2], (len(indices), 1))
        return indices, poses_at(points, girth, angle + self.angles[turns])

    def _bias(self, level: ScanLevel, girths: Array) -> Array:
        """(templates,): rules out the references whose range of girths is far from the level's."""
        slack = self.settings.scale_step
        fits = (girths[:, 0] <= level.girth * slack) & (level.girth <= girths[:, 1] * slack)
        return np.repeat(np.where(fits, f32(0), RULED_OUT), len(self.angles))

    def _starts_on(self, level: ScanLevel, bias: Array) -> Starts:
        places, templates, scores = self._scan(level, bias)
        best = _peaks(places.points, scores[:, 0])[: self.settings.places]
        rows, columns = np.nonzero(scores[best] > RULED_OUT / 2)
        return self._poses(level, places.points[best][rows], templates[best][rows, columns])

    def _scan(self, level: ScanLevel, bias: Array) -> tuple[Places, Array, Array]:
        """Promising windows, and their best templates and scores."""
        if self.screen:
            return self.screen.scan(level, bias)
        places = self.peaks(level, bias)
        templates, scores = self.bank.best(places.codes, self.settings.references_per_place, bias)
        return places, templates, scores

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


def _whitening(covariance: Array) -> Array:
    """The inverse square root, with the mean eigenvalue added so that noise is not amplified."""
    values, vectors = np.linalg.eigh(covariance)
    return ((vectors / np.sqrt(values + values.mean())) @ vectors.T).astype(f32)


def _turned_contrasts(references: Sequence[Reference], angles: Array, settings: Settings) -> Array:
    """(references × angles, side²): the local contrast within each mask, as a scan window."""
    side, resolution = window_side(settings), settings.scan_resolution
    renderings = [Rendering.of(reference, resolution, settings) for reference in references]
    masked = np.array([r.features[..., CONTRAST] * r.mask for r in renderings])
    cell = renderings[0].girth / resolution
    return turned(masked, angles, side, cell).reshape(-1, side**2)


def _sampled_axes(templates: Array, components: int) -> Array:
    sample = np.random.default_rng(0).permutation(len(templates))[:_MOST_SAMPLED]
    return principal_axes(templates[sample], components)


def _damping(basis: Array, covariance: Array, settings: Settings) -> tuple[float, float]:
    """`Bank.damping`, from the typical length of a code in clutter."""
    typical = float(np.sqrt(np.trace(basis.T @ covariance @ basis)))
    return float(settings.scan_damping), _CALM * typical


def _white_squares(shape: tuple[int, ...]) -> Array:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (rows + columns) % 2 == 0


def _beside(points: Array, shape: tuple[int, ...]) -> Array:
    """bool of `shape`: the points (x, y) and their eight neighbours."""
    marked = np.zeros(shape, np.uint8)
    marked[points[:, 1], points[:, 0]] = 1
    return cv2.dilate(marked, np.ones((3, 3), np.uint8)) > 0


def _peaks_of_both(first: Places, second: Places, keep: int) -> Places:
    """The `keep` best local maxima among the windows of two scans."""
    scores = np.concatenate([first.scores, second.scores])
    groups = np.concatenate([first.groups, second.groups])
    points = np.concatenate([first.points, second.points])
    codes = np.concatenate([first.codes, second.codes])
    best = _peaks(points, scores)[:keep]
    return Places(scores[best], groups[best], points[best], codes[best])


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
