"""A seed: a guess at the object in one scene, which other scenes turn into a reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compiled import f32
from coilbench.models.robust.align import GRADIENTS, OUTLINE
from coilbench.models.robust.consensus import consensus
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

_SHORTLIST, _MEMBERS = 16, 8  # scenes to align, and the best of them to take the consensus of
_ROUNDS = {True: 2, False: 4}  # by whether the seed is outlined
_LEAST_OUTLINE = 0.1
_ONE_WAY = 0.97  # the mean resultant length of angles that agree
_LEAST_PIXELS = 100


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
        lines = [
            np.linspace(
                0.8 * girth,
                side - 0.8 * girth,
                max(1, min(8, round((side - girth) / (0.6 * girth)))),
            )
            for side in anchor.grey.shape[::-1]
        ]
        points = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
        poses = poses_at(points, np.full(len(points), girth), np.zeros(len(points)))
        disc = np.zeros((FRAME, FRAME), np.uint8)
        cv2.circle(disc, (FRAME // 2,) * 2, round(0.56 * UNIT), 255, cv2.FILLED)
        return [cls.cut(anchor, pose, disc, outlined=False) for pose in poses]

    def mature(
        self, pool: Sequence[TrainingScene], poses: Array, scores: Array, settings: Settings
    ) -> Matured | None:
        """Alternate alignment and consensus, from the seed's best match in each scene of the pool.

        The result is None unless it looks like an object: two patches of clutter can agree by
        chance, but less well, and without a common outline.
        """
        shortlist = np.array(
            [n for n in np.argsort(-scores) if pool[n] is not self.anchor][:_SHORTLIST]
        )
        if not len(shortlist):
            return None
        reference, scenes, poses = (
            self.reference,
            [*pool, self.anchor],
            np.vstack([poses, self.pose]),
        )
        for _ in range(_ROUNDS[self.outlined]):
            poses[shortlist], measures = _aligned(
                reference, [pool[n] for n in shortlist], poses[shortlist], settings
            )
            ranked = np.argsort(-measures[:, GRADIENTS])[:_MEMBERS]
            best = measures[ranked[0]]
            fair = measures[ranked, GRADIENTS] >= min(best[GRADIENTS], 0.6 * best[GRADIENTS])
            rows = np.array([len(pool), *shortlist[ranked[fair]]])
            agreed = consensus(
                [scenes[n].grey for n in rows], poses[rows], reference.mask > 127, self.outlined
            )
            if agreed is None or agreed.mask.sum() < _LEAST_PIXELS:
                return None
            inner = pose_of(
                agreed.mask, _upright(agreed.mask, poses[rows]) if self.anchor.angle is None else 0
            )
            poses = reframed(poses, inner)
            girth = float(girths_of(poses[-1])) / self.anchor.zoom
            layers = crop(agreed.grey, inner), crop(agreed.mask.astype(f32), inner, 0)
            reference = Reference.of_frame(*layers, girth, self.anchor.view)
            alike = [(scenes[n], poses[n]) for n in rows[agreed.alike]]
            solid = agreed.bounded and agreed.evidence >= settings.least_evidence
        least = settings.least_agreement if self.outlined else settings.least_first_agreement
        if solid and best[GRADIENTS] >= least and best[OUTLINE] >= _LEAST_OUTLINE:
            return Matured(reference, poses[:-1], alike, float(best[GRADIENTS]))
        return None


def _aligned(
    reference: Reference, scenes: Sequence[TrainingScene], poses: Array, settings: Settings
) -> tuple[Array, Array]:
    """Poses and measures after an affine fit, which lets a member show a slightly other view."""
    fine, first = Templates.of([reference], settings.fine_resolution, settings), np.zeros(1, int)
    fits = [
        fine.fit(scene.features, first, pose[None], 6, scene.turning, 3 * settings.stiffness)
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
