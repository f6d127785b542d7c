"""Searching one patch: proposals are aligned ever more finely, and thinned on the way.

Each stage keeps a quota of the best, and beyond it all that are promising, so a full tray loses
no part to a quota.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coilbench.compute.parallel import Memo, thread_map
from coilbench.models.robust.align import GRADIENTS, GREYS, OUTLINE, PART, VISIBLE
from coilbench.models.robust.candidates import Candidates, Starts, Thinner, joined
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.points import points_of
from coilbench.models.robust.propose import Proposer
from coilbench.models.robust.query import Query
from coilbench.models.robust.references import Reference, girths_of, poses_at
from coilbench.models.robust.scan_level import ScanLevel, window_side
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.surface import Surfaces
from coilbench.models.robust.templates import RIGID, Templates
from coilbench.models.scene.pyramid import geometric_scales
from coilbench.picture import Array

MEDIUM, FINE = 0, 1
_MANY_LOOKS = 32
_TYPICAL_SPREAD = 0.08  # of the gradients' correlation on clutter; it only sets the score's scale
_LEAST_SPREAD = 0.03
_LEADERS_AT_A_PLACE, _FINALISTS_AT_A_PLACE = 3, 8
_OF_A_CLASS_AT_A_PLACE = 3
_SIZES_PER_OCTAVE, _FAIR = 5, 0.5  # the latter is a share of the best score
_OTHER_ANGLE, _OTHER_LEAD = 8, 20  # degrees
_STEPS, _FINAL_STEPS = 3, 6
_CALIBRATION_CENTRES = (0.2, 0.8)  # as shares of the scene's sides
_CALIBRATION_GIRTH, _CALIBRATION_OCTAVES = 40, 1.3  # the least girth, and the range above it
_RIVAL_TRIES = 8
_HELD = 1.0  # the stiffness of a size that is known
_CALM_WINDOWS = 20_000  # on the levels of a glance; a busier patch gets none
_CROWDED, _MORE_PLACES = 0.25, 4  # a level with that share of its places promising gets more


class _Effort(NamedTuple):
    """share : of the quotas
    within : the share of a place's best score that another reference needs to be tried there
    neighbours : references and angles to try at each leading place
    """

    share: float
    within: float
    neighbours: int


_GLANCE, _THOROUGH, _WIDE = _Effort(0.07, 0.6, 40), _Effort(1, 0, 40), _Effort(2, 0, 200)


def _largest(found: Candidates, count: int) -> Starts:
    """The best of each of the largest sizes, as pieces of an object can outscore its rough fit."""
    sizes = np.floor(-_SIZES_PER_OCTAVE * np.log2(np.maximum(girths_of(found.poses), 1)))
    fair = np.flatnonzero(found.scores >= _FAIR * found.scores[0])
    return found[fair[np.unique(sizes[fair], return_index=True)[1][:count]]].starts


def _random_poses(scenes: Sequence[Array], count: int, rng: np.random.Generator) -> list[Array]:
    """(count, 6) for each scene."""
    shape = len(scenes), count
    centres = rng.uniform(*_CALIBRATION_CENTRES, (*shape, 2))
    girths = _CALIBRATION_GIRTH * 2 ** rng.uniform(0, _CALIBRATION_OCTAVES, shape)
    angles = rng.uniform(0, 360, shape)
    return [
        poses_at(centres[n] * scene.shape[::-1], girths[n], angles[n])
        for n, scene in enumerate(scenes)
    ]


class Search:
    """The references of all classes, prepared for scenes.

    large : whether so many compete for the quotas that an object may be lost. The rough alignment
        is then sparse, as a plain part's always is, which pays for a `second_look`.
    spreads : (2, references), the RMS correlation of each on clutter, at MEDIUM and FINE
    """

    def __init__(
        self,
        references: Sequence[Reference],
        codes: Array,
        covariance: Array,
        settings: Settings,
        n_jobs: int | None,
    ) -> None:
        self.references, self.codes, self.settings = references, codes, settings
        self.surfaces, self.large = Surfaces(references), len(references) >= _MANY_LOOKS
        self.templates = [self._templates(stage) for stage in (MEDIUM, FINE)]
        rough = partial(self.templates[MEDIUM].prepare, np.arange(len(references)))

        def proposer(turns: bool) -> Any:
            """Most of the rough templates will be needed, so they are made meanwhile."""
            jobs: list[Any] = [partial(Proposer, references, covariance, turns, settings), rough]
            return thread_map(lambda job: job(), jobs, n_jobs)[0]

        self.proposer = Memo(proposer)
        self.girths = np.array([reference.girth for reference in references])
        self.thinner = Thinner(references)
        self.spreads = np.full((2, len(references)), _TYPICAL_SPREAD)

    def calibrate(
        self, scenes: Sequence[Array], rng: np.random.Generator, n_jobs: int | None
    ) -> None:
        """Measure `spreads` at random poses in scenes of clutter.

        Without them a plain reference, which fits many things a little, wins on clutter.
        """
        places = math.ceil(self.settings.calibration_places / len(scenes))
        poses = _random_poses(scenes, places, rng)
        squares = thread_map(
            lambda n: self._mean_squares(scenes[n], poses[n]),
            range(len(scenes)),
            n_jobs,
            "Calibrating",
        )
        self.spreads = np.maximum(np.sqrt(np.mean(squares, axis=0)), _LEAST_SPREAD)

    def candidates(self, query: Query) -> Candidates | None:
        """The fully aligned hypotheses, or None for a patch without an edge.

        A glance at every other of the usual sizes is enough, if it leaves no edge unexplained.
        """
        girths = self._girths(query)
        glanced = girths[girths * self.settings.scale_step >= query.usual_girth][::2]
        levels = self._levels(query, glanced)
        if sum(level.allowed.sum() for level in levels) < _CALM_WINDOWS:
            found = self._search(query, levels, _GLANCE)
            if found and query.is_explained_by(found):
                return found
        levels += self._levels(query, np.setdiff1d(girths, glanced))
        return self._search(query, sorted(levels, key=lambda level: -level.girth), _THOROUGH)

    def second_look(self, query: Query) -> Candidates | None:
        """With wider quotas, and at the sizes and angles between those of the first."""
        return self._search(query, self._levels(query, self._girths(query, 0.5), 0.5), _WIDE)

    def best_at(self, query: Query, pose: Array, among: Array) -> Candidates:
        """The best hypothesis at the place of a pose, `among` (bool) the references."""
        proposer = self.proposer(query.angle is None)
        starts = proposer.around(query.scene, pose[None], _RIVAL_TRIES, among[None])
        rough = self.aligned(query, MEDIUM, starts, _STEPS)[:1]
        return self._deformed(query, self.aligned(query, FINE, rough.starts, _STEPS))

    def aligned(
        self, query: Query, stage: int, starts: Starts, steps: int, deforming: float = RIGID
    ) -> Candidates:
        """The starts after some Gauss-Newton steps, with their scores."""
        indices, poses = starts
        stiffness = query.turning(deforming), deforming, _HELD if query.sized else 0
        poses, measures = self.templates[stage].fit(
            query.scene, indices, query.within_range(indices, poses), steps, *stiffness
        )
        scores = self._evidence(stage, indices, measures) * query.weigh(indices, poses)
        return Candidates(indices, poses, measures, scores * query.admits(indices, poses)).ranked()

    def _templates(self, stage: int) -> Templates:
        references, settings = self.references, self.settings
        resolution = (settings.medium_resolution, settings.fine_resolution)[stage]
        sparse = (self.surfaces.plain | self.large) & (stage == MEDIUM)

        def make(index: int) -> Array:
            return points_of(references[index], resolution, settings, sparse[index])

        return Templates(make, len(references), resolution)

    def _mean_squares(self, grey: Array, poses: Array) -> Array:
        """(2, references): the squared correlation at MEDIUM and FINE, averaged over the poses."""
        scene = SceneFeatures(grey, self.settings)
        count, places = len(self.references), len(poses)
        indices = np.repeat(np.arange(count), places)
        tiled = np.tile(poses, (count, 1))
        found = [t.fit(scene, indices, tiled)[1][:, GRADIENTS] for t in self.templates]
        return (np.reshape(found, (2, count, places)) ** 2).mean(axis=2)

    def _search(self, query: Query, levels: list[ScanLevel], effort: _Effort) -> Candidates | None:
        settings = self.settings
        quotas = settings.places, settings.survivors, settings.leaders, settings.finalists
        places, survivors, leaders, finalists = (
            math.ceil(effort.share * quota) for quota in quotas
        )
        if not levels or not (rough := self._proposed(query, levels, places, effort.within)):
            return None
        found = self._verified(query, rough, survivors)
        starts = self._around_leaders(query, found, leaders, _largest(rough, leaders), effort)
        nearby = self.aligned(query, MEDIUM, starts, _STEPS)
        found = Candidates.joined([found, self._verified(query, nearby, survivors // 2)])
        varied = self._varied(query, found, len(found))
        return self._deformed(
            query, self._spread_out(query, varied, finalists, _FINALISTS_AT_A_PLACE)
        )

    def _proposed(
        self, query: Query, levels: list[ScanLevel], places: int, within: float
    ) -> Candidates:
        """The best places of every level, aligned at MEDIUM. A crowded level gives more."""
        proposer, found = self.proposer(query.angle is None), []
        while levels:
            starts = proposer.on(levels, query.girths, places, within)
            found.append(self.aligned(query, MEDIUM, starts, _STEPS))
            levels = self._crowded(query, found[-1], levels, places)
            places *= _MORE_PLACES
        return Candidates.joined(found)

    def _girths(self, query: Query, shift: float = 0) -> Array:
        """Those of the levels on which some reference may lie, falling. `shift` is in steps."""
        ranges, step = query.girths[query.girths[:, 1] > 0], self.settings.scale_step
        rungs = geometric_scales(ranges.min(), ranges.max(), step)[:, None] * step**shift
        wanted = ((ranges[:, 0] <= rungs * step) & (rungs <= ranges[:, 1] * step)).any(axis=1)
        return rungs[wanted, 0]

    def _levels(self, query: Query, girths: Array, shift: float = 0) -> list[ScanLevel]:
        """Those on which something stands out. `shift` is of a searched angle, in steps."""
        angle = shift * 360 / self.settings.angles if query.angle is None else query.angle
        levels = ScanLevel.all_of(query.scene, girths, angle)
        least = self.proposer(query.angle is None).least_edges
        lively = (level.lively(window_side(self.settings), least) for level in levels)
        return [level for level in lively if level.allowed.any()]

    def _crowded(
        self, query: Query, found: Candidates, levels: list[ScanLevel], places: int
    ) -> list[ScanLevel]:
        """The levels on which so many of the `places` are promising that others may be too."""
        own = girths_of(self._spread_out(query, found[query.spares(found)], 0, 1).poses)
        ratios = own[:, None] / [level.girth for level in levels]
        counts = (np.abs(np.log(ratios)) < math.log(self.settings.scale_step)).sum(axis=0)
        pairs = zip(levels, counts >= _CROWDED * places, strict=True)
        return [level for level, crowded in pairs if crowded and level.allowed.sum() > places]

    def _verified(self, query: Query, rough: Candidates, most: int) -> Candidates:
        return self.aligned(query, FINE, self._varied(query, rough, most).starts, _STEPS)

    def _deformed(self, query: Query, found: Candidates) -> Candidates:
        return self.aligned(query, FINE, found.starts, _FINAL_STEPS, self.settings.stiffness)

    def _around_leaders(
        self, query: Query, found: Candidates, most: int, others: Starts, effort: _Effort
    ) -> Starts:
        """At each of the best hypotheses and the `others`: the whole bank's best, and the other
        views of its class. Two of one class at one angle would lead to the same.
        """
        spared = query.spares(found)
        unlike = self.thinner.thinned(found, self.codes, 1, len(found), spared, _OTHER_LEAD)
        leaders = self._spread_out(query, unlike, most, _LEADERS_AT_A_PLACE)
        indices, poses = joined([leaders.starts, others])
        among = query.admits(np.arange(len(self.references)), poses[:, None])
        proposer = self.proposer(query.angle is None)
        rows, kin = np.nonzero(among & (self.codes[indices, None] == self.codes))
        best = proposer.around(query.scene, poses, effort.neighbours, among, effort.within)
        at_that_scale = poses[rows]
        at_that_scale[:, 2:] *= (self.girths[kin] / self.girths[indices[rows]])[:, None]
        return joined([best, (kin, at_that_scale)])

    def _varied(self, query: Query, found: Candidates, most: int) -> Candidates:
        """Where one place has each reference once at an angle, and each class a few times."""
        each, thinned = np.arange(len(self.references)), self.thinner.thinned
        found = thinned(found, each, 1, 2 * most, query.spares(found), _OTHER_ANGLE)
        return thinned(found, self.codes, _OF_A_CLASS_AT_A_PLACE, most, query.spares(found))

    def _spread_out(self, query: Query, found: Candidates, most: int, per_place: int) -> Candidates:
        """With at most `per_place` of any references at one place."""
        one_kind = np.zeros(len(self.references), int)
        return self.thinner.thinned(found, one_kind, per_place, most, query.spares(found))

    def _evidence(self, stage: int, indices: Array, measures: Array) -> Array:
        """L(r)·(typical / spread)^p + w·L(greys) + w·L(outline), where L(r) = -log(1 - r²).

        For an occluded object, L(r) gives way to the discounted L of its best part.
        """
        settings = self.settings
        evidence = -np.log1p(-(np.clip(measures, 0, 0.99) ** 2))
        calibration = (_TYPICAL_SPREAD / self.spreads[stage, indices]) ** settings.spread_exponent
        total = np.maximum(evidence[:, GRADIENTS], settings.part_weight * evidence[:, PART])
        total *= calibration
        total += (
            settings.grey_weight * evidence[:, GREYS]
            + settings.outline_weight * evidence[:, OUTLINE]
        )
        return total * measures[:, VISIBLE]
