"""Recognition in a whole scene: search each patch, fit the outlines, and explain what is there."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import cv2
import numpy as np

from coilbench.models.robust import scoring
from coilbench.models.robust.align import OUTLINE, VISIBLE
from coilbench.models.robust.candidates import Candidates
from coilbench.models.robust.exact import BEYOND, FOUND, Outlines, found_share
from coilbench.models.robust.explain import Explainer
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.outline import POINTS
from coilbench.models.robust.patches import Patch, overview_cell, patch_around, patches_of
from coilbench.models.robust.query import Query
from coilbench.models.robust.references import girths_of, poses_at
from coilbench.models.robust.search import FINE, Search
from coilbench.models.robust.surface import FEW_SAMPLES, PATTERN, SAMPLES
from coilbench.picture import Array, Picture

_LEAST_GIRTH, _OF_OWN_GIRTH = 12, 0.5  # how far below `least_size` a small reference is sought
_PROMISING, _SURE = 0.9, 1.5  # of the score by chance
_WORTH_FITTING = 0.3  # the agreement with the outline
_FITTED = 0.55  # the share of its outline from which an object takes the exact pose


@dataclass(frozen=True)
class Scene:
    """A picture, and what is known of its objects.

    angle : theirs, or None to search it
    scales : their least and greatest size, relative to the references'; or None for any
    chance : the score that clutter reaches; None while that is being measured
    taught_zoom : of the training pictures. From another camera, an object has its usual size in
        the frame and not in pixels.
    """

    picture: Picture
    angle: float | None
    scales: Sequence[float] | None
    chance: float | None = None
    taught_zoom: float = 1

    @cached_property
    def coloured(self) -> bool:
        pixels = self.picture.pixels
        return pixels.ndim == 3 and any(
            cv2.norm(*(cv2.extractChannel(pixels, c) for c in (1, other)), cv2.NORM_INF)
            for other in (0, 2)
        )

    @cached_property
    def image(self) -> Array:
        """uint8 (h, w, channels), at least two pixels each way."""
        pixels = self.picture.pixels if self.coloured else self.picture.grey[..., None]
        tiny = min(pixels.shape[:2]) < 2
        return (
            np.pad(pixels, [(0, 1), (0, 1), (0, 0)], "edge")
            if tiny
            else np.require(pixels, None, ["C", "W"])
        )


@dataclass(frozen=True)
class _Fitted:
    """Hypotheses with their outlines fitted.

    found : with the exact pose where there is one, and scores that leave the surface aside
    marks : (n, POINTS), as `Outlines.fit` gives them
    differences : (n, 3), as `Surfaces.compare` gives them, but PATTERN is relative to the edges
    """

    found: Candidates
    marks: Array
    differences: Array

    def __getitem__(self, rows: Array) -> "_Fitted":
        return _Fitted(self.found[rows], self.marks[rows], self.differences[rows])


class Finder:
    """The references of all classes, each in all its looks."""

    def __init__(self, search: Search) -> None:
        self.search, self.settings = search, search.settings
        self.outlines = Outlines(search.references)
        self.explainer = Explainer(search.references, self.outlines, search.surfaces)

    def objects(self, scene: Scene) -> Candidates:
        """Those that explain the scene, best first; there is at least one.

        Clutter gets the second look too while the score by chance is measured, so that the
        threshold allows for it.
        """
        found = self.candidates(scene)
        objects = self._explained(scene, found)
        unsure = scene.chance is None or objects.scores[0] < _SURE * scene.chance
        if unsure and self.search.large:
            bands = groupby(self._patches(scene), lambda patch: patch.cell)
            coarsest = next((patches for _, patches in bands), ())
            more = self._searched(scene, coarsest, self.search.second_look)
            return self._explained(scene, Candidates.joined([found, *more]))
        return objects

    def _explained(self, scene: Scene, found: Candidates) -> Candidates:
        fitted = self._fitted(scene, found)
        scores = self._scores(scene, fitted)
        rows, visible = self.explainer.explain(*fitted.found.starts, scores, fitted.marks)
        fitted = fitted[rows]
        solid = (found_share(fitted.marks) >= scoring.SOLID) | (scores[rows] > (scene.chance or 0))
        excused = self.explainer.excused(*fitted.found.starts, fitted.marks, solid)
        scores = self._scores(scene, fitted, excused) * visible
        return replace(fitted.found, scores=scores).ranked()

    def rivals(self, scene: Scene, best: Candidates) -> Candidates:
        """Each other class's best hypothesis at the place of one, best first."""
        patch, codes = patch_around(scene.picture, best.poses[0]), self.search.codes
        query, (pose,) = self._query(scene, patch), patch.from_scene(best.poses)
        others = np.setdiff1d(codes, codes[best.indices])
        found = Candidates.joined([self.search.best_at(query, pose, codes == c) for c in others])
        fitted = self._fitted(scene, replace(found, poses=patch.to_scene(found.poses)))
        return replace(fitted.found, scores=self._scores(scene, fitted)).ranked()

    def candidates(self, scene: Scene) -> Candidates:
        """The aligned hypotheses of all the patches, in the scene's pixels."""
        parts = list(self._searched(scene, self._patches(scene), self.search.candidates))
        return Candidates.joined(parts) if any(parts) else self._guess(scene)

    def _patches(self, scene: Scene) -> Iterator[Patch]:
        ranges, tints = (
            self._ranges(scene),
            scene.coloured and bool(self.search.surfaces.plain.any()),
        )
        return patches_of(scene.picture, ranges.min(), ranges.max(), tints)

    def _searched(
        self, scene: Scene, patches: Iterable[Patch], search: Callable[[Query], Candidates | None]
    ) -> Iterator[Candidates]:
        for patch in patches:
            query = self._query(scene, patch)
            if query.girths.any() and (found := search(query)):
                poses = patch.to_scene(found.poses)
                yield replace(found, poses=poses)[patch.holds(poses)]

    def _guess(self, scene: Scene) -> Candidates:
        """For a forced choice where nothing stands out: the first reference, in the middle."""
        middle = np.array([scene.picture.grey.shape[::-1]]) / 2
        poses = poses_at(middle, self._ranges(scene)[:1, 0], np.array([scene.angle or 0]))
        patch = patch_around(scene.picture, poses[0])
        starts = np.zeros(1, np.intp), patch.from_scene(poses)
        return replace(self.search.aligned(self._query(scene, patch), FINE, starts, 0), poses=poses)

    def _ranges(self, scene: Scene) -> Array:
        """(references, 2): the least and the greatest girth to search for."""
        own, largest = self.search.girths * scene.picture.zoom, max(scene.picture.grey.shape)
        least = np.minimum(self.settings.least_size, np.maximum(_OF_OWN_GIRTH * own, _LEAST_GIRTH))
        ranges = np.outer(own, (0, math.inf) if scene.scales is None else scene.scales)
        return np.clip(ranges, np.minimum(least, largest)[:, None], largest)

    def _query(self, scene: Scene, patch: Patch) -> Query:
        ranges = self._ranges(scene)
        wanted = (ranges[:, 0] <= patch.girths[1]) & (ranges[:, 1] >= patch.girths[0])
        wanted &= self.search.surfaces.plain | (not patch.tinted)
        girths = np.clip(ranges, *patch.girths) / patch.cell
        wanted &= girths[:, 0] <= max(patch.plane.shape)
        girths = np.minimum(girths, max(patch.plane.shape)) * wanted[:, None]

        def weigh(indices: Array, poses: Array) -> Array:
            return self._rough_weights(scene, indices, patch.to_scene(poses))

        own = self.search.girths * scene.picture.zoom / patch.cell
        promising = math.inf if scene.chance is None else _PROMISING * scene.chance
        features = SceneFeatures(patch.plane, self.settings)
        return Query(
            features,
            scene.angle,
            girths,
            own.min(where=wanted, initial=math.inf) * _OF_OWN_GIRTH,
            weigh,
            partial(self.explainer.cover, patch.edges),
            promising,
            scoring.is_fixed(scene.scales),
        )

    def _rough_weights(self, scene: Scene, indices: Array, poses: Array) -> Array:
        """Of the size and the surface, while the poses are still rough."""
        differences = self.search.surfaces.compare(scene.image, indices, poses, FEW_SAMPLES)
        return self._sizes(scene, poses) * scoring.rough_likeness(differences)

    def _sizes(self, scene: Scene, poses: Array) -> Array:
        return scoring.size_weights(girths_of(poses) / overview_cell(scene.picture), self.settings)

    def _fitted(self, scene: Scene, found: Candidates) -> _Fitted:
        indices, poses = found.indices, found.poses.copy()
        scores = (
            found.scores * self._sizes(scene, poses) / self._rough_weights(scene, *found.starts)
        )
        marks, contrasts = np.full((len(found), POINTS), BEYOND, np.int8), np.zeros(len(found))
        traced = self.outlines.lengths[indices] > 0
        worth = self.search.surfaces.plain[indices] | (found.measures[:, OUTLINE] >= _WORTH_FITTING)
        rows = np.flatnonzero(traced & worth)
        exact, marks[rows], contrasts[rows] = self.outlines.fit(
            scene.image, indices[rows], poses[rows]
        )
        fits = found_share(marks[rows]) >= _FITTED
        poses[rows[fits]] = exact[fits]
        differences = self.search.surfaces.compare(scene.image, indices, poses, SAMPLES)
        differences[:, PATTERN] /= np.maximum(contrasts, 1)
        return _Fitted(replace(found, poses=poses, scores=scores), marks, differences)

    def _scores(self, scene: Scene, fitted: _Fitted, excused: Array | None = None) -> Array:
        """The search's score and the exact fit's, by the likeness of the surface and the size."""
        (indices, poses), marks = fitted.found.starts, fitted.marks
        seen = (marks == FOUND).mean(axis=1)
        share = found_share(marks if excused is None else np.where(excused, BEYOND, marks))
        exactness = scoring.exactness(share, seen, fitted.differences)
        lengths = seen * self.outlines.lengths[indices]
        bonus = scoring.exact_bonus(exactness, lengths, self._sizes(scene, poses), self.settings)
        in_colour = self.search.surfaces.coloured[indices] & scene.coloured
        likeness = scoring.likeness(fitted.differences, exactness, in_colour)
        scales = girths_of(poses) / (self.search.girths[indices] * scene.picture.zoom)
        framed = scales * scene.picture.zoom / overview_cell(scene.picture) / scene.taught_zoom
        usual = np.maximum(*map(scoring.taught_size_weights, (scales, framed)))
        searched = fitted.found.scores * usual * fitted.found.measures[:, VISIBLE]
        if scene.scales is not None:
            likeness *= scoring.scale_weights(scales, scene.scales, share)
        if scene.chance is None:
            return searched * likeness
        plain = self.search.surfaces.plain[indices] & (self.outlines.lengths[indices] > 0)
        searched *= np.where(plain, scoring.plain_weights(share), 1)
        return (searched + scene.chance * bonus) * likeness
