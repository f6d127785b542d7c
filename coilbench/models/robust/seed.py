"""A seed: a guess at the object in one scene, which other scenes turn into a reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.align import GRADIENTS, OUTLINE
from coilbench.models.robust.consensus import Consensus, consensus
from coilbench.models.robust.references import (
    FRAME,
    UNIT,
    Reference,
    angles_of,
    crop,
    girths_of,
    pose_of,
    poses_at,
    reframed,
)
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import Templates
from coilbench.models.robust.training_scene import TrainingScene
from coilbench.picture import Array

MANY_SCENES = 16
"""With fewer, a view must recur: the leeway that other views need would let any strokes agree."""

_SHORTLIST, _MEMBERS = 16, 8  # scenes to align, and the best of them to take the consensus of
_ROUNDS = {True: 2, False: 4}  # by whether the seed is outlined
_SAME_VIEW = 0.85  # the correlation that two scenes of one view reach
_LEAST_OUTLINE = 0.1
_ONE_WAY = 0.97  # the mean resultant length of angles that agree
_LEAST_PIXELS = 100
_FAIR = 0.6  # the share of the best correlation that a member needs
_STEPS = 6
_STIFFER = 3  # than in recognition, against aspect and shear
_DISC_RADIUS, _DISC_MARGIN, _DISC_SPACING = 0.56, 0.8, 0.6  # in girths
_MOST_DISCS_IN_LINE = 8


@dataclass(frozen=True)
class Matured:
    """A seed's reference.

    poses : (pool, 6), its place in each scene of the pool
    alike : the scenes that show the anchor's view, with their poses; the anchor is first
    correlation : in the best scene other than the anchor
    """

    reference: Reference
    poses: Array
    alike: list[tuple[TrainingScene, Array]]
    correlation: float


@dataclass
class Seed:
    """A guess, its anchor and its pose there. It is `outlined` if its mask is another view's."""

    reference: Reference
    anchor: TrainingScene
    pose: Array
    outlined: bool

    @classmethod
    def cut(cls, anchor: TrainingScene, pose: Array, mask: Array, outlined: bool) -> "Seed":
        """What lies under a mask at a pose, which loses any aspect or shear."""
        angle = angles_of(pose) if anchor.angle is None else np.array(anchor.angle)
        (pose,) = poses_at(pose[None, :2], girths_of(pose), angle)
        grey = np.rint(crop(anchor.grey, pose)).astype(np.uint8)
        return cls(Reference(grey, mask, 0, anchor.view, cut=False), anchor, pose, outlined)

    @classmethod
    def discs(cls, anchor: TrainingScene, share: float) -> list["Seed"]:
        """A grid of overlapping discs, whose girth is this share of the scene's shorter side."""
        girth = share * anchor.side
        lines = [_disc_centres(side, girth) for side in anchor.grey.shape[::-1]]
        points = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
        poses = poses_at(points, np.full(len(points), girth), np.zeros(len(points)))
        disc = _disc_mask()
        return [cls.cut(anchor, pose, disc, outlined=False) for pose in poses]

    def mature(
        self, pool: Sequence[TrainingScene], poses: Array, scores: Array, settings: Settings
    ) -> Matured | None:
        """Alternate alignment and consensus, from the seed's best match in each scene of the pool.

        The result is None unless it looks like an object: two patches of clutter can agree by
        chance, but without a common outline.
        """
        shortlist = self._shortlist(pool, scores)
        if not len(shortlist):
            return None
        listed = [pool[n] for n in shortlist]
        scenes, anchor_row = [*pool, self.anchor], len(pool)
        poses = np.vstack([poses, self.pose])
        reference = self.reference
        for _ in range(_ROUNDS[self.outlined]):
            poses[shortlist], measures = _aligned(reference, listed, poses[shortlist], settings)
            fair = _fair_matches(measures)
            rows = np.array([anchor_row, *shortlist[fair]])
            greys = [scenes[n].grey for n in rows]
            close = measures[fair[0], GRADIENTS] >= _SAME_VIEW
            recurs = bool(close) if len(pool) >= MANY_SCENES else None
            agreed = consensus(greys, poses[rows], reference.mask > 127, self.outlined, recurs)
            if agreed is None or agreed.mask.sum() < _LEAST_PIXELS:
                return None
            inner = self._frame_around(agreed.mask, poses[rows])
            poses = reframed(poses, inner)
            reference = self._reference_of(agreed, inner, poses[anchor_row])
        assert agreed is not None
        best = measures[fair[0]]
        if not self._is_object(agreed, best, settings):
            return None
        alike = [(scenes[n], poses[n]) for n in rows[agreed.alike]]
        return Matured(reference, poses[:anchor_row], alike, float(best[GRADIENTS]))

    def _shortlist(self, pool: Sequence[TrainingScene], scores: Array) -> Array:
        """The indices of the pool's best scenes other than the anchor."""
        others = [n for n in np.argsort(-scores) if pool[n] is not self.anchor]
        return np.array(others[:_SHORTLIST])

    def _frame_around(self, mask: Array, member_poses: Array) -> Array:
        """The pose of an upright frame around the mask, in the old frame's pixels."""
        angle = _upright(mask, member_poses) if self.anchor.angle is None else 0
        return pose_of(mask, angle)

    def _reference_of(self, agreed: Consensus, inner: Array, pose: Array) -> Reference:
        """The consensus in the frame `inner`, which lies at `pose` in the anchor."""
        grey = crop(agreed.grey, inner)
        mask = crop(agreed.mask.astype(f32), inner, fill=0)
        girth = float(girths_of(pose)) / self.anchor.zoom
        return Reference.of_frame(grey, mask, girth, self.anchor.view)

    @staticmethod
    def _is_object(agreed: Consensus, best: Array, settings: Settings) -> bool:
        """By the consensus, and by the measures of the `best` match."""
        solid = agreed.bounded and agreed.evidence >= settings.least_evidence
        return solid and best[OUTLINE] >= _LEAST_OUTLINE


def _disc_centres(side: int, girth: float) -> Array:
    """Evenly spaced along one side of a scene."""
    count = round((side - girth) / (_DISC_SPACING * girth))
    margin = _DISC_MARGIN * girth
    return np.linspace(margin, side - margin, max(1, min(_MOST_DISCS_IN_LINE, count)))


def _disc_mask() -> Array:
    mask = np.zeros((FRAME, FRAME), np.uint8)
    cv2.circle(mask, (FRAME // 2, FRAME // 2), round(_DISC_RADIUS * UNIT), 255, cv2.FILLED)
    return mask


def _fair_matches(measures: Array) -> Array:
    """The rows, best first, that correlate nearly as well as the best one, which always counts."""
    correlations = measures[:, GRADIENTS]
    ranked = np.argsort(-correlations)[:_MEMBERS]
    best = correlations[ranked[0]]
    return ranked[correlations[ranked] >= min(best, _FAIR * best)]


def _aligned(
    reference: Reference, scenes: Sequence[TrainingScene], poses: Array, settings: Settings
) -> tuple[Array, Array]:
    """Poses and measures after an affine fit, which lets a member show a slightly other view."""
    fine, first = Templates.of([reference], settings.fine_resolution, settings), np.zeros(1, int)
    deforming = _STIFFER * settings.stiffness
    fits = [
        fine.fit(scene.features, first, pose[None], _STEPS, scene.turning, deforming)
        for scene, pose in zip(scenes, poses, strict=True)
    ]
    return np.vstack([pose for pose, _ in fits]), np.vstack([measures for _, measures in fits])


def _upright(mask: Array, poses: Array) -> float:
    """The angle to count as upright where none is given.

    Members that all stand one way are upright as they are. Otherwise the tightest box decides.
    """
    if abs(np.exp(1j * np.radians(angles_of(poses))).mean()) > _ONE_WAY:
        return 0.0
    clockwise = cv2.minAreaRect(cv2.findNonZero(mask.astype(np.uint8)))[2]
    return (45 - clockwise) % 90 - 45
