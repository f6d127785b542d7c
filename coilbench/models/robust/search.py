"""Recognition: proposals are aligned ever more finely, and the best explain the scene (eq. 2)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from coilbench.compiled import kernel
from coilbench.models.robust.align import GRADIENTS, GREYS, OUTLINE, PART, VISIBLE
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.propose import Proposer, ScanLevel, Starts, joined
from coilbench.models.robust.references import Reference, girths_of, poses_at
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import RIGID, Templates, points_of
from coilbench.models.scene.pyramid import ladder
from coilbench.parallel import Memo, thread_map
from coilbench.picture import Array

MEDIUM, FINE = 0, 1
_TYPICAL_SPREAD = 0.08  # of the gradients' correlation on clutter; it only sets the score's scale
_LEAST_SPREAD = 0.03
_NEIGHBOURS = 40  # references to try at each leading place
_FINALISTS_AT_A_PLACE = 6
_SAME_PLACE = 0.35  # of the larger girth
_SAME_GIRTH = 1.4
_LEAST_VISIBLE = 0.5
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
        count, places = len(self.references), -(-self.settings.calibration_places // len(scenes))
        points = rng.uniform(0.2, 0.8, (len(scenes), places, 2))
        girths, angles = (
            40 * 2 ** rng.uniform(0, 1.3, points.shape[:2]),
            rng.uniform(0, 360, points.shape[:2]),
        )

        def squares(n: int) -> Array:
            scene = SceneFeatures(scenes[n], self.settings)
            poses = np.tile(
                poses_at(points[n] * scene.shape[::-1], girths[n], angles[n]), (count, 1)
            )
            indices = np.repeat(np.arange(count), places)
            found = [t.fit(scene, indices, poses)[1][:, GRADIENTS] for t in self.templates]
            return (np.reshape(found, (2, count, places)) ** 2).mean(axis=2)

        mean = np.mean(thread_map(squares, range(len(scenes)), n_jobs, "Calibrating"), axis=0)
        self.spreads = np.maximum(np.sqrt(mean), _LEAST_SPREAD)

    def candidates(self, scene: SceneFeatures, angle: float | None, girths: Array) -> Candidates:
        """The fully aligned hypotheses. `girths` (references, 2) bounds each one's girth."""
        settings, proposer = self.settings, self.proposer(angle is None)
        each = np.arange(len(self.references))
        anything = np.zeros_like(each)
        turning = 0.0 if angle is None else 1.0

        def aligned(stage: int, starts: Starts, steps: int, deforming: float = RIGID) -> Candidates:
            indices, poses = starts
            stiffness = turning * min(deforming, 1), deforming
            poses, measures = self.templates[stage].fit(scene, indices, poses, steps, *stiffness)
            girth, (low, high) = girths_of(poses), girths[indices].T
            within = (girth * _OVERSHOOT >= low) & (girth <= high * _OVERSHOOT)
            scores = self._scores(stage, indices, poses, measures) * within
            return Candidates(indices, poses, measures, scores).ranked()

        def verified(starts: Starts, most: int) -> Candidates:
            kept = (
                aligned(MEDIUM, starts, 3).thinned(2 * most, each, 1).thinned(most, self.codes, 3)
            )
            return aligned(FINE, (kept.indices, kept.poses), 3)

        rungs = ladder(girths.min(), girths.max(), settings.scale_step)
        levels = ScanLevel.all_of(scene, rungs, angle or 0)
        found = verified(proposer.anywhere(levels, girths), settings.survivors)
        leaders = found.thinned(settings.leaders, anything, 2)
        if nearby := [proposer.around(scene, pose, _NEIGHBOURS) for pose in leaders.poses]:
            found += verified(joined(nearby), settings.survivors // 2)
        found = found.thinned(len(found.indices), each, 1).thinned(
            len(found.indices), self.codes, 3
        )
        best = found.thinned(settings.finalists, anything, _FINALISTS_AT_A_PLACE)
        return aligned(FINE, (best.indices, best.poses), 6, settings.stiffness)

    def explain(
        self,
        scene: SceneFeatures,
        found: Candidates,
        threshold: float,
        least: int,
        most: int | None,
    ) -> list[Candidates]:
        """Take the best hypothesis, score the others on the pixels that it leaves, and repeat."""
        hidden = np.zeros(scene.shape, np.uint8)
        objects: list[Candidates] = []
        while len(found.indices) and (found.scores[0] >= threshold or len(objects) < least):
            objects.append(found[:1])
            if len(objects) == most:
                break
            hidden |= (
                self.references[found.indices[0]].painted(found.poses[0], scene.shape)[..., 1] > 0.1
            )
            rest = found[1:]
            poses, measures = self.templates[FINE].fit(
                scene, rest.indices, rest.poses, hidden=hidden
            )
            scores = np.minimum(self._scores(FINE, rest.indices, poses, measures), rest.scores)
            visible = measures[:, VISIBLE] >= _LEAST_VISIBLE
            found = Candidates(rest.indices, poses, measures, scores)[visible].ranked()
        return objects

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
