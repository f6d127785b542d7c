"""A seed: a guess at the object in one scene, its anchor, which other scenes make a reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust import geometry
from coilbench.models.robust.alignment.gauss_newton import GRADIENT_NCC, OUTLINE_AGREEMENT
from coilbench.models.robust.alignment.templates import PointTemplates
from coilbench.models.robust.references.reference import Reference
from coilbench.models.robust.settings import RobustSettings
from coilbench.models.robust.training.consensus import Consensus, consensus
from coilbench.models.robust.training.training_scene import TrainingScene
from coilbench.picture import Array

MANY_SCENES = 16
"""From this many scenes on, a class can be learnt even if no view of its object recurs.

With fewer, the tolerance that matching different views needs would let any few strokes agree.
"""

# Discs, in object units.
_DISC_RADIUS, _DISC_SPACING = 0.56, 0.6
_DISC_MARGIN = 0.8  # from a disc's centre to the scene's border
_MAX_DISCS_PER_SIDE = 8

# Refinement.
_DISC_ROUNDS, _GROWN_ROUNDS = 4, 2  # of alignment and consensus; a disc is the poorer guess
_SHORTLIST, _MAX_MEMBERS = 16, 8  # scenes to align, and the best of those to take the consensus of
_MIN_NCC_RATIO = 0.6  # a member needs this fraction of the best member's NCC
_SAME_VIEW_NCC = 0.85  # two scenes of the same view reach this
_STEPS = 6  # Gauss-Newton iterations
_STIFFNESS_FACTOR = 3  # the aspect ratio and the shear are this much stiffer than in detection
_MIN_MASK_PIXELS = 100
_MIN_OUTLINE_AGREEMENT = 0.1  # patches of clutter can agree by chance, but they share no outline
_SAME_ANGLE_RESULTANT = 0.97  # angles agree if their mean resultant length exceeds this


@dataclass(frozen=True)
class RefinedSeed:
    """The reference that a seed has become.

    poses : (pool, 6), its pose in each scene of the pool
    members : the scenes that show the anchor's view, with their poses; the anchor is first
    ncc : its GRADIENT_NCC in the best scene other than the anchor
    """

    reference: Reference
    poses: Array
    members: list[tuple[TrainingScene, Array]]
    ncc: float


@dataclass
class Seed:
    """The part of the scene `anchor` that lies under a mask at `pose`, as a reference.

    is_disc : whether the mask is only a disc. Otherwise it is that of a reference of another view.
    """

    reference: Reference
    anchor: TrainingScene
    pose: Array
    is_disc: bool

    @classmethod
    def cut(cls, anchor: TrainingScene, pose: Array, mask: Array, is_disc: bool) -> "Seed":
        """Cut a seed from a scene, at the similarity pose that is nearest to `pose` (6,)."""
        angle = geometry.angles_of(pose) if anchor.angle is None else np.array(anchor.angle)
        (pose,) = geometry.make_poses(pose[None, :2], geometry.sqrt_areas_of(pose), angle)
        grey = np.rint(geometry.warp_to_frame(anchor.grey, pose)).astype(np.uint8)
        return cls(Reference(grey, mask, 0, anchor.view, segmented=False), anchor, pose, is_disc)

    @classmethod
    def discs(cls, anchor: TrainingScene, relative_size: float) -> list["Seed"]:
        """A grid of overlapping discs, whose √area is this fraction of the scene's shorter side."""
        sqrt_area = relative_size * anchor.side
        lines = [_disc_centres(side, sqrt_area) for side in anchor.grey.shape[::-1]]
        centres = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
        count = len(centres)
        poses = geometry.make_poses(centres, np.full(count, sqrt_area), np.zeros(count))
        disc, side = np.zeros((geometry.FRAME_SIDE,) * 2, np.uint8), geometry.FRAME_SIDE
        radius = round(_DISC_RADIUS * geometry.FRAME_UNIT)
        cv2.circle(disc, (side // 2, side // 2), radius, 255, cv2.FILLED)
        return [cls.cut(anchor, pose, disc, is_disc=True) for pose in poses]

    def refine(
        self, pool: Sequence[TrainingScene], poses: Array, ncc: Array, settings: RobustSettings
    ) -> RefinedSeed | None:
        """Alternate between aligning the best scenes of a pool, and taking their consensus.

        poses, ncc : (pool, 6) and (pool,), the seed's best match in each scene

        Returns None unless the result looks like an object.
        """
        others = [n for n in np.argsort(-ncc) if pool[n] is not self.anchor]
        shortlist = np.array(others[:_SHORTLIST])
        if not len(shortlist):
            return None
        listed = [pool[n] for n in shortlist]
        scenes, poses = [*pool, self.anchor], np.vstack([poses, self.pose])
        reference = self.reference
        for _ in range(_DISC_ROUNDS if self.is_disc else _GROWN_ROUNDS):
            poses[shortlist], measures = _align(reference, listed, poses[shortlist], settings)
            ranked = _best_matches(measures[:, GRADIENT_NCC])
            rows, best = np.array([len(pool), *shortlist[ranked]]), measures[ranked[0]]
            same_view = bool(best[GRADIENT_NCC] >= _SAME_VIEW_NCC)
            recurs = same_view if len(pool) >= MANY_SCENES else None
            greys = [scenes[n].grey for n in rows]
            agreed = consensus(greys, poses[rows], reference.mask > 127, not self.is_disc, recurs)
            if agreed is None or agreed.mask.sum() < _MIN_MASK_PIXELS:
                return None
            angle = _upright_angle(agreed.mask, poses[rows]) if self.anchor.angle is None else 0
            frame = geometry.frame_pose(agreed.mask, angle)
            poses = geometry.change_frame(poses, frame)
            reference = self._reference(agreed, frame, poses[-1])
        assert agreed is not None
        distinct = agreed.bounded and agreed.evidence >= settings.least_evidence
        if not (distinct and best[OUTLINE_AGREEMENT] >= _MIN_OUTLINE_AGREEMENT):
            return None
        members = [(scenes[n], poses[n]) for n in rows[agreed.same_view]]
        return RefinedSeed(reference, poses[:-1], members, float(best[GRADIENT_NCC]))

    def _reference(self, agreed: Consensus, frame: Array, anchor_pose: Array) -> Reference:
        """The consensus in its new `frame`, which lies at `anchor_pose` in the anchor."""
        grey = geometry.warp_to_frame(agreed.grey, frame)
        mask = geometry.warp_to_frame(agreed.mask.astype(f32), frame, fill=0)
        sqrt_area = float(geometry.sqrt_areas_of(anchor_pose)) / self.anchor.zoom
        return Reference.from_frame(grey, mask, sqrt_area, self.anchor.view)


def _disc_centres(side: int, sqrt_area: float) -> Array:
    count = round((side - sqrt_area) / (_DISC_SPACING * sqrt_area))
    margin = _DISC_MARGIN * sqrt_area
    return np.linspace(margin, side - margin, max(1, min(_MAX_DISCS_PER_SIDE, count)))


def _best_matches(ncc: Array) -> Array:
    """The indices, best first, of the best match and of those that come close to it."""
    ranked = np.argsort(-ncc)[:_MAX_MEMBERS]
    best = ncc[ranked[0]]
    return ranked[ncc[ranked] >= min(best, _MIN_NCC_RATIO * best)]


def _align(
    reference: Reference, scenes: Sequence[TrainingScene], poses: Array, settings: RobustSettings
) -> tuple[Array, Array]:
    """Poses and measures after an affine alignment, which allows for a slightly different view."""
    templates = PointTemplates([reference], settings.fine_resolution, settings)
    ids, stiffness = np.zeros(1, int), _STIFFNESS_FACTOR * settings.stiffness
    fits = [
        templates.align(scene.features, ids, pose[None], _STEPS, scene.angle_stiffness, stiffness)
        for scene, pose in zip(scenes, poses, strict=True)
    ]
    return np.vstack([pose for pose, _ in fits]), np.vstack([measures for _, measures in fits])


def _upright_angle(mask: Array, poses: Array) -> float:
    """The angle in the frame that counts as upright, if the training set gives no angles.

    Members that all stand the same way are upright as they are. Otherwise the mask's minimum-area
    rectangle decides.
    """
    if abs(np.exp(1j * np.radians(geometry.angles_of(poses))).mean()) > _SAME_ANGLE_RESULTANT:
        return 0.0
    clockwise = cv2.minAreaRect(cv2.findNonZero(mask.astype(np.uint8)))[2]
    return (45 - clockwise) % 90 - 45
