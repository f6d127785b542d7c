"""Recognition: proposals are aligned ever more finely, and the best explain the scene (eq. 2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from coilbench.compiled import kernel
from coilbench.models.robust.align import GRADIENTS, GREYS, OUTLINE, PART, VISIBLE
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.propose import Proposer, Starts, joined
from coilbench.models.robust.references import Reference, girths_of, poses_at
from coilbench.models.robust.scan_level import ScanLevel
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import RIGID, Templates, points_of
from coilbench.models.scene.pyramid import ladder
from coilbench.parallel import Memo, thread_map
from coilbench.picture import Array

MEDIUM, FINE = 0, 1
_TYPICAL_SPREAD = 0.08  # of the gradients' correlation on clutter; it only sets the score's scale
_LEAST_SPREAD = 0.03
_NEIGHBOURS = 40  # references to try at each leading place
_LEADERS_AT_A_PLACE, _FINALISTS_AT_A_PLACE = 2, 6
_OF_A_CLASS_AT_A_PLACE = 3
_STEPS, _FINAL_STEPS = 3, 6
_CALIBRATION_CENTRES = (0.2, 0.8)  # as shares of the scene's sides
_CALIBRATION_GIRTH, _CALIBRATION_OCTAVES = 40, 1.3  # the least girth, and the range above it
_SAME_PLACE = 0.35  # of the larger girth
_SAME_GIRTH = 1.4
_LEAST_VISIBLE = 0.5
_COVERING = 0.1  # the share of a pixel from which an object explains it
_RIVAL_TRIES = 8
_OVERSHOOT = 1.2  # how far beyond its range of girths alignment may take a reference


@dataclass(frozen=True)
class Candidates:
    """Hypotheses, best first: references (n,), poses (n, 6), measures (n, 5) and scores (n,)."""

    indices: Array
    poses: Array
    measures: Array
    scores: Array

    def __getitem__(self, rows: Array | slice) -> "Candidates":
        return Candidates(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Candidates") -> "Candidates":
        parts = [(getattr(self, f.name), getattr(other, f.name)) for f in fields(self)]
        return Candidates(*map(np.concatenate, parts)).ranked()

    @property
    def starts(self) -> Starts:
        return self.indices, self.poses

    def ranked(self) -> "Candidates":
        return self[np.argsort(-self.scores, kind="stable")]

    def thinned(self, most: int, kinds: Array, per_place: int) -> "Candidates":
        """The best `most`, with at most `per_place` of one kind at one place.

        kinds : (references,), a number that references of one kind share
        """
        return self[_thin(self.poses, girths_of(self.poses), kinds[self.indices], most, per_place)]


@kernel
def _thin(poses: Array, girths: Array, kinds: Array, most: int, per_place: int) -> Array:
    kept, count = np.empty(min(most, len(poses)), np.intp), 0
    for n in range(len(poses)):
        if count == len(kept):
            break
        same = 0
        for other in kept[:count]:
            small, large = min(girths[n], girths[other]), max(girths[n], girths[other])
            apart = (poses[n, 0] - poses[other, 0]) ** 2 + (poses[n, 1] - poses[other, 1]) ** 2
            near = apart < (_SAME_PLACE * large) ** 2 and large < _SAME_GIRTH * small
            same += near and kinds[n] == kinds[other]
        if same < per_place:
            kept[count] = n
            count += 1
    return kept[:count]


@dataclass(frozen=True)
class _Query:
    """A scene to search, and what is known of its objects; see `Search.candidates`."""

    scene: SceneFeatures
    angle: float | None
    girths: Array

    def turning(self, deforming: float) -> float:
        """The angle's stiffness: none where it is searched, else the shape's, up to 1."""
        return 0.0 if self.angle is None else min(deforming, 1.0)

    def admits(self, indices: Array, poses: Array) -> Array:
        """bool (n,): whether each pose's girth is near enough to its reference's range."""
        girths = girths_of(poses)
        low, high = self.girths[indices].T
        return (girths * _OVERSHOOT >= low) & (girths <= high * _OVERSHOOT)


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
        self.proposer = Memo(lambda turns: Proposer(references, covariance, turns, settings))
        self.templates = [
            Templates(
                thread_map(partial(points_of, resolution=r, settings=settings), references, n_jobs),
                r,
            )
            for r in (settings.medium_resolution, settings.fine_resolution)
        ]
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

    def candidates(self, scene: SceneFeatures, angle: float | None, girths: Array) -> Candidates:
        """The fully aligned hypotheses. `girths` (references, 2) bounds each one's girth."""
        query = _Query(scene, angle, girths)
        survivors = self.settings.survivors
        found = self._verified(query, self._proposed(query), survivors)
        if nearby := self._around_leaders(query, found):
            found += self._verified(query, joined(nearby), survivors // 2)
        finalists = self._finalists(found)
        return self._aligned(query, FINE, finalists.starts, _FINAL_STEPS, self.settings.stiffness)

    def explain(self, scene: SceneFeatures, found: Candidates) -> list[Candidates]:
        """Take the best hypothesis, score the others on the pixels that it leaves, and repeat."""
        hidden = np.zeros(scene.shape, np.uint8)
        objects: list[Candidates] = []
        while len(found.indices):
            objects.append(found[:1])
            layers = self.references[found.indices[0]].painted(found.poses[0], scene.shape)
            hidden |= layers[..., 1] > _COVERING
            found = self._without(scene, found[1:], hidden)
        return objects

    def rivals(
        self, scene: SceneFeatures, angle: float | None, girths: Array, best: Candidates
    ) -> list[Candidates]:
        """Each other class's best hypothesis at the place of one, best first."""
        query, proposer, found = _Query(scene, angle, girths), self.proposer(angle is None), []
        for code in np.setdiff1d(self.codes, self.codes[best.indices]):
            own = self.codes == code
            starts = proposer.around(scene, best.poses[0], min(_RIVAL_TRIES, own.sum()), own)
            rough = self._verified(query, starts, 1)
            found.append(
                self._aligned(query, FINE, rough.starts, _FINAL_STEPS, self.settings.stiffness)
            )
        return sorted(found, key=lambda rival: -rival.scores[0])

    def _without(self, scene: SceneFeatures, found: Candidates, hidden: Array) -> Candidates:
        """The hypotheses that keep enough of their pixels, scored on those."""
        poses, measures = self.templates[FINE].fit(scene, *found.starts, hidden=hidden)
        scores = np.minimum(self._scores(FINE, found.indices, poses, measures), found.scores)
        visible = measures[:, VISIBLE] >= _LEAST_VISIBLE
        return Candidates(found.indices, poses, measures, scores)[visible].ranked()

    def _mean_squares(self, grey: Array, poses: Array) -> Array:
        """(2, references): the squared correlation at MEDIUM and FINE, averaged over the poses."""
        scene = SceneFeatures(grey, self.settings)
        count, places = len(self.references), len(poses)
        indices = np.repeat(np.arange(count), places)
        tiled = np.tile(poses, (count, 1))
        found = [t.fit(scene, indices, tiled)[1][:, GRADIENTS] for t in self.templates]
        return (np.reshape(found, (2, count, places)) ** 2).mean(axis=2)

    def _proposed(self, query: _Query) -> Starts:
        rungs = ladder(query.girths.min(), query.girths.max(), self.settings.scale_step)
        levels = ScanLevel.all_of(query.scene, rungs, query.angle or 0)
        return self.proposer(query.angle is None).anywhere(levels, query.girths)

    def _verified(self, query: _Query, starts: Starts, most: int) -> Candidates:
        """Align all the starts at MEDIUM, and the best `most` of them at FINE."""
        found = self._aligned(query, MEDIUM, starts, _STEPS)
        kept = self._varied(found, most)
        return self._aligned(query, FINE, kept.starts, _STEPS)

    def _around_leaders(self, query: _Query, found: Candidates) -> list[Starts]:
        """The whole bank's best references at each of the best hypotheses."""
        leaders = self._spread_out(found, self.settings.leaders, _LEADERS_AT_A_PLACE)
        proposer = self.proposer(query.angle is None)
        return [proposer.around(query.scene, pose, _NEIGHBOURS) for pose in leaders.poses]

    def _finalists(self, found: Candidates) -> Candidates:
        varied = self._varied(found, len(found.indices))
        return self._spread_out(varied, self.settings.finalists, _FINALISTS_AT_A_PLACE)

    def _varied(self, found: Candidates, most: int) -> Candidates:
        """The best `most`, where one place has each reference once and each class a few times."""
        each = np.arange(len(self.references))
        distinct = found.thinned(2 * most, each, 1)
        return distinct.thinned(most, self.codes, _OF_A_CLASS_AT_A_PLACE)

    def _spread_out(self, found: Candidates, most: int, per_place: int) -> Candidates:
        """The best `most`, with at most `per_place` of any references at one place."""
        one_kind = np.zeros(len(self.references), int)
        return found.thinned(most, one_kind, per_place)

    def _aligned(
        self, query: _Query, stage: int, starts: Starts, steps: int, deforming: float = RIGID
    ) -> Candidates:
        indices, poses = starts
        poses, measures = self.templates[stage].fit(
            query.scene, indices, poses, steps, query.turning(deforming), deforming
        )
        scores = self._scores(stage, indices, poses, measures) * query.admits(indices, poses)
        return Candidates(indices, poses, measures, scores).ranked()

    def _scores(self, stage: int, indices: Array, poses: Array, measures: Array) -> Array:
        """[L(r)·(typical / spread)^p + w·L(n) + w·L(e)]·girth^q, where L(r) = -log(1 - r²).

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
        return total * girths_of(poses) ** settings.size_exponent * measures[:, VISIBLE]
