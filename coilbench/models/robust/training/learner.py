"""Learning one class's references from unsegmented scenes.

Each round cuts seeds from some scenes and searches for them in the others. A seed's best matches
are aligned, and the region in which they agree becomes the mask of a new reference (see seed.py).

The first seeds are discs that recur in this class and not in the others. Later seeds are grown:
they are cut where a reference matches a scene only fairly well, so the model spreads from one view
of the object to the next.

A "size" in this file is a √area as a fraction of its scene's shorter side.
"""

from collections.abc import Sequence

import numpy as np

from coilbench.models.robust.alignment.gauss_newton import GRADIENT_NCC
from coilbench.models.robust.alignment.templates import PointTemplates
from coilbench.models.robust.proposals.proposer import Proposer
from coilbench.models.robust.references.reference import Reference
from coilbench.models.robust.settings import RobustSettings
from coilbench.models.robust.training.seed import MANY_SCENES, Seed
from coilbench.models.robust.training.training_scene import TrainingScene
from coilbench.picture import Array

# Discs.
_DISC_SIZES = (0.3, 0.19, 0.3, 0.19, 0.42, 0.19)  # one for each attempt
_DISC_SCALES = (0.62, 1.6)  # the range over which a disc is searched for
_DISC_ANCHORS, _DISCS_PER_ANCHOR = 3, 2  # scenes to cut discs from, and discs to refine from each
_MAX_DISC_POOL = 96  # pending scenes in which to search for them
_TOP_POSITIVES, _TOP_NEGATIVES = 3, 2  # a disc is ranked by its mean NCC in so many best scenes
_NEGATIVE_WEIGHT = 0.8
_LENIENCY_STEP, _MAX_LENIENCY = 0.03, 0.12  # a failed attempt lowers the bar, as no view may recur
_MOSTLY_LOCATED = 0.9  # with this fraction of the scenes located, the rest is not worth more discs

# Searching the scenes.
_MIN_POOL = 72  # finished scenes fill a pool up to this
_LEVELS_TRIED = 3  # for each reference in each scene
_MEDIUM_STEPS, _FINE_STEPS = 4, 3  # Gauss-Newton iterations
_FINISHED_NCC = 0.92  # a scene that is matched this well has nothing new to show
_MIN_LOCATED = 0.3  # with a smaller fraction of the scenes located, the object is not yet found

# The sizes of the members so far limit the search to these quantiles, widened by this factor. The
# factor is squared until there are more than `_FEW_SIZES`.
_SIZE_QUANTILES, _SIZE_SLACK, _FEW_SIZES = (0.05, 0.95), 1.3, 24

# Growing.
_GROWN_FRACTION = 0.75  # seeds are spread evenly over this best fraction of the located scenes
_MAX_USED_MEMBERS = 0.6  # a reference with a larger fraction of used members repeats another

# Accepting a class: the fraction of its scenes that must be located, and the best NCC among them.
_ACCEPT_FEW_SCENES, _ACCEPT_MANY_SCENES = (0.4, 0.8), (0.5, 0.77)
_MIN_MEDIAN_NCC = 0.55  # with many scenes, this replaces the best NCC, as no view may recur


class ReferenceLearner:
    """Learns the references of one class.

    scenes : the class's own scenes
    negatives : images of other classes
    covariance : from `window_covariance`
    """

    def __init__(
        self,
        scenes: list[TrainingScene],
        negatives: list[TrainingScene],
        covariance: Array,
        settings: RobustSettings,
        rng: np.random.Generator,
    ) -> None:
        self.scenes, self.negatives, self.rng = scenes, negatives, rng
        self.covariance, self.settings = covariance, settings
        self.references: list[Reference] = []
        self._many_scenes = len(scenes) >= MANY_SCENES
        self._sizes: list[float] = []  # of the object in the members of the references
        self._sizes_trusted = False  # whether those may narrow the search
        self._leniency = 0.0  # by which a disc may fall short of `least_first_agreement`
        self._disc_views: set[int] = set()  # the scenes that discs have been cut from

    def learn(self, known: Sequence[Reference] = ()) -> list[Reference]:
        """Return the references that the scenes add to the `known` ones: none if nothing recurs."""
        attempts, succeeded = 0, True
        self._locate(known)
        for _ in range(self.settings.max_rounds):
            self._sizes_trusted = self.located_fraction() >= _MIN_LOCATED
            if seeds := self._grown_seeds():
                self._grow(seeds)
            elif self._needs_discs(attempts, succeeded) and (anchors := self._disc_anchors()):
                new = self._try_discs(anchors, self._disc_size(attempts))
                self._sizes_trusted = True  # while the new references are searched for
                self._locate(new)
                attempts, succeeded = attempts + 1, bool(new)
                if self._many_scenes and not new:
                    self._leniency = min(self._leniency + _LENIENCY_STEP, _MAX_LENIENCY)
            else:
                break
            if len(self.references) >= self.settings.max_references:
                break
        return self.references[: self.settings.max_references]

    def located_fraction(self) -> float:
        """The fraction of the scenes in which some reference has been found."""
        return float(np.mean([scene.ncc >= self.settings.least_match for scene in self.scenes]))

    def found_object(self) -> bool:
        """Whether the references show an object, and not just strokes or corners that recur."""
        sqrt_areas = [reference.sqrt_area for reference in self.references]
        if not sqrt_areas or np.median(sqrt_areas) < self.settings.least_size:
            return False
        ncc = [scene.ncc for scene in self.scenes]
        min_located, min_best = _ACCEPT_MANY_SCENES if self._many_scenes else _ACCEPT_FEW_SCENES
        consistent = self._many_scenes and bool(np.median(ncc) >= _MIN_MEDIAN_NCC)
        return self.located_fraction() >= min_located and (max(ncc) >= min_best or consistent)

    def _pending(self) -> list[TrainingScene]:
        """The scenes that may still show something new, in random order."""
        pending = [s for s in self.scenes if not s.used and s.ncc < _FINISHED_NCC]
        return [pending[index] for index in self.rng.permutation(len(pending))]

    def _pool(self, limit: int | None = None) -> list[TrainingScene]:
        """Scenes to search: up to `limit` pending ones, and finished ones if those are few."""
        pending = self._pending()[:limit]
        finished = [s for s in self.scenes if s.used or s.ncc >= _FINISHED_NCC]
        extra = self.rng.permutation(len(finished))[: max(0, _MIN_POOL - len(pending))]
        return pending + [finished[index] for index in extra]

    def _size_range(self) -> Sequence[float]:
        if len(self._sizes) < 2 or not self._sizes_trusted:
            return self.settings.train_size_range
        low, high = np.quantile(self._sizes, _SIZE_QUANTILES)
        slack = _SIZE_SLACK if len(self._sizes) > _FEW_SIZES else _SIZE_SLACK**2
        return low / slack, high * slack

    def _grown_seeds(self) -> list[Seed]:
        """Seeds from located scenes. Their number grows with that of the references."""
        located = [s for s in self._pending() if s.ncc >= self.settings.least_match]
        located.sort(key=lambda scene: -scene.ncc)
        count = min(self.settings.seeds_per_round, len(located), 4 * len(self.references) + 2)
        best = located[: max(count, round(_GROWN_FRACTION * len(located)))]
        chosen = [best[(2 * n + 1) * len(best) // (2 * count)] for n in range(count)]
        return [Seed.cut(s, s.pose, s.reference.mask, is_disc=False) for s in chosen if s.reference]

    def _grow(self, seeds: list[Seed]) -> None:
        pool, before, new_poses = self._pool(), len(self.references), []
        matches = self._search([seed.reference for seed in seeds], pool, self._size_range())
        for seed, poses, ncc in zip(seeds, *matches, strict=True):
            if (refined := self._add_reference(seed, pool, poses, ncc)) is not None:
                new_poses.append(refined)
            seed.anchor.used = True
        if new_poses:
            self._update_matches(self.references[before:], pool, np.array(new_poses))

    def _needs_discs(self, attempts: int, last_succeeded: bool) -> bool:
        """Whether to try discs again. With many scenes, the list of sizes may be tried twice."""
        located = self.located_fraction()
        worthwhile = located < _MIN_LOCATED or (last_succeeded and located < _MOSTLY_LOCATED)
        persist = self._many_scenes and located < _ACCEPT_MANY_SCENES[0]
        return (worthwhile or persist) and attempts < len(_DISC_SIZES) * (1 + persist)

    def _disc_anchors(self) -> list[TrainingScene]:
        """Pending scenes to cut discs from. One is reused only while the object is not found."""
        anchors = [s for s in self._pending() if s.view not in self._disc_views][:_DISC_ANCHORS]
        if not anchors and self.located_fraction() < _MIN_LOCATED:
            anchors = self._pending()[:_DISC_ANCHORS]
        return anchors if len(self.scenes) > 1 else []

    def _disc_size(self, attempts: int) -> float:
        if self._sizes_trusted and self._sizes:
            return float(np.median(self._sizes))
        return _DISC_SIZES[attempts % len(_DISC_SIZES)]

    def _try_discs(self, anchors: list[TrainingScene], size: float) -> list[Reference]:
        """Refine the discs that best tell this class from the others; return the new references."""
        self._disc_views |= {anchor.view for anchor in anchors}
        seeds = [seed for anchor in anchors for seed in Seed.discs(anchor, size)]
        pool, before = self._pool(_MAX_DISC_POOL), len(self.references)
        scenes, sizes = pool + self.negatives, [size * scale for scale in _DISC_SCALES]
        poses, ncc = self._search([seed.reference for seed in seeds], scenes, sizes)
        ncc[np.array([[scene is seed.anchor for scene in scenes] for seed in seeds])] = 0
        positive, negative = np.hsplit(ncc, [len(pool)])
        scores = _mean_of_top(positive, _TOP_POSITIVES)
        if self.negatives:
            scores -= _NEGATIVE_WEIGHT * _mean_of_top(negative, _TOP_NEGATIVES)
        for anchor in anchors:
            ranked = [n for n in np.argsort(-scores) if seeds[n].anchor is anchor]
            for n in ranked[:_DISCS_PER_ANCHOR]:
                self._add_reference(seeds[n], pool, poses[n, : len(pool)], positive[n])
        return self.references[before:]

    def _add_reference(
        self, seed: Seed, pool: list[TrainingScene], poses: Array, ncc: Array
    ) -> Array | None:
        """Refine a seed, and keep its reference if that is new and of a plausible size.

        Returns the reference's poses in the pool (pool, 6), or None if it was not kept.
        """
        settings = self.settings
        refined = None if seed.anchor.used else seed.refine(pool, poses, ncc, settings)
        for_disc = settings.least_first_agreement - self._leniency
        min_ncc = for_disc if seed.is_disc else settings.least_agreement
        if refined is None or refined.ncc < min_ncc:
            return None
        sizes = [float(scene.relative_size(pose)) for scene, pose in refined.members]
        low, high = self._size_range()
        if not low / _SIZE_SLACK <= sizes[0] <= high:
            return None
        is_repeat = np.mean([scene.used for scene, _ in refined.members]) > _MAX_USED_MEMBERS
        for scene, pose in refined.members:
            scene.mark_used(pose, refined.ncc)
        if is_repeat:
            return None
        self._sizes += sizes
        self.references.append(refined.reference)
        return refined.poses

    def _search(
        self, references: Sequence[Reference], scenes: list[TrainingScene], sizes: Sequence[float]
    ) -> tuple[Array, Array]:
        """Each reference's best pose in each scene (references, scenes, 6), and its NCC there."""
        settings, count = self.settings, len(references)
        proposer = Proposer(references, self.covariance, self.scenes[0].angle is None, settings)
        medium = PointTemplates(references, settings.medium_resolution, settings)
        best_poses, best_ncc = np.zeros((count, len(scenes), 6)), np.zeros((count, len(scenes)))
        for n, scene in enumerate(scenes):
            ids, poses = proposer.best_per_variant(scene.levels(*sizes), _LEVELS_TRIED)
            poses, measures = medium.align(
                scene.features, ids, poses, _MEDIUM_STEPS, scene.angle_stiffness
            )
            ncc = measures[:, GRADIENT_NCC].reshape(count, -1)
            best_poses[:, n] = poses.reshape(count, -1, 6)[np.arange(count), ncc.argmax(axis=1)]
            best_ncc[:, n] = ncc.max(axis=1)
        return best_poses, best_ncc

    def _locate(self, references: Sequence[Reference]) -> None:
        """Search all the pending scenes for finished references."""
        if references and (scenes := self._pending()):
            poses, _ = self._search(references, scenes, self._size_range())
            self._update_matches(references, scenes, poses)

    def _update_matches(
        self, references: Sequence[Reference], scenes: list[TrainingScene], starts: Array
    ) -> None:
        """Align the references from poses (references, scenes, 6); each scene keeps its best."""
        fine = PointTemplates(references, self.settings.fine_resolution, self.settings)
        ids, (low, high) = np.arange(len(references)), self._size_range()
        for n, scene in enumerate(scenes):
            if scene.used:
                continue
            stiffness = scene.angle_stiffness, self.settings.stiffness
            poses, measures = fine.align(scene.features, ids, starts[:, n], _FINE_STEPS, *stiffness)
            sizes = scene.relative_size(poses)
            ncc = measures[:, GRADIENT_NCC] * ((sizes >= low) & (sizes <= high))
            best = int(ncc.argmax())
            if ncc[best] > scene.ncc:
                scene.reference, scene.pose, scene.ncc = references[best], poses[best], ncc[best]


def _mean_of_top(scores: Array, count: int) -> Array:
    return np.sort(scores, axis=1)[:, -count:].mean(axis=1)
