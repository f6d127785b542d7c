"""Learning one class's references from unsegmented scenes.

A seed is a guess at where the object is in one scene, its anchor. The seed is searched for in the
other scenes, its best matches are aligned, and the region in which they agree becomes its mask.
The first seeds are discs that recur in this class and not in others. Later ones are the places
where the references so far fit a scene fairly well, so the model grows from view to view.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compiled import f32
from coilbench.models.robust.align import GRADIENTS, OUTLINE
from coilbench.models.robust.consensus import consensus
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.propose import Proposer, ScanLevel
from coilbench.models.robust.references import (
    FRAME,
    UNIT,
    Reference,
    angles_of,
    crop,
    pose_of,
    poses_at,
    reframed,
    sizes_of,
)
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import RIGID, Templates
from coilbench.models.scene.pyramid import ladder
from coilbench.picture import Array, Picture

_SCENE_SIDE = 224  # pixels on the shorter side; larger scenes are reduced
_DISC_SIZES = (0.3, 0.3, 0.19, 0.42)  # of the shorter side, tried in turn while nothing is found
_DISC_ANCHORS, _DISC_TRIES = 3, 2  # scenes to cut discs from, and the best discs to try of each
_DISC_POOL, _RIVAL_POOL, _LEAST_POOL = 96, 32, 72  # scenes to search
_DISC_SCALES = (0.62, 1.6)
_SHORTLIST, _MEMBERS = 16, 8
_SURE, _EXPLAINED = 0.55, 0.92  # correlations at which a scene's object is located, and is known
_LEAST_OUTLINE = 0.1
_SIZE_SLACK = 1.3
_MOSTLY = 0.9  # with this share of the scenes located, the rest is not worth new discs


class TrainingScene:
    """A training image with its features, and the best that is known of its object so far.

    correlation, pose, parent : of the reference that fits it best
    used : whether it has been an anchor, or a member that shows an anchor's view
    """

    def __init__(
        self, picture: Picture, angle: float | None, view: int, settings: Settings
    ) -> None:
        shape = picture.grey.shape
        small = Picture(picture.grey).shrunk(round(_SCENE_SIDE * max(shape) / min(shape)))
        self.grey, self.zoom, self.angle, self.view = small.grey, small.zoom, angle, view
        self.features = SceneFeatures(self.grey, settings)
        self.side = min(self.grey.shape)
        self.correlation, self.used = 0.0, False
        self.pose = np.zeros(6)
        self.parent: Reference | None = None
        low, high = settings.train_size_range
        self._sizes = ladder(low * self.side / 1.6, high * self.side, settings.scale_step)
        self._levels: dict[float, ScanLevel] = {}

    def levels(self, low: float, high: float) -> list[ScanLevel]:
        """For sizes in this range of shares of the shorter side, or around a sure location."""
        resolution = self.features.settings.scan_resolution
        if self.correlation < _SURE:
            return self._levels_in(low, high)
        share = float(sizes_of(self.pose)) / self.side
        levels = self._levels_in(share / 1.2, share * 1.2)
        return [level.near(self.pose, resolution // 3, resolution) for level in levels]

    def _levels_in(self, low: float, high: float) -> list[ScanLevel]:
        distance = np.abs(
            np.log(np.clip(self._sizes, low * self.side, high * self.side) / self._sizes)
        )
        sizes = self._sizes[distance <= distance.min() + 0.03].tolist()
        if new := [size for size in sizes if size not in self._levels]:
            made = ScanLevel.all_of(self.features, np.array(new), self.angle or 0)
            self._levels.update(zip(new, made, strict=True))
        return [self._levels[size] for size in sizes]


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
        (pose,) = poses_at(pose[None, :2], sizes_of(pose), angle)
        grey = np.rint(crop(anchor.grey, pose)).astype(np.uint8)
        return cls(Reference(grey, mask, 0, anchor.view, cut=False), anchor, pose, outlined)


class Learner:
    """Grows the references of one class.

    rivals : scenes of other classes
    """

    def __init__(
        self,
        scenes: Sequence[TrainingScene],
        rivals: Sequence[TrainingScene],
        covariance: Array,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.scenes, self.rivals, self.rng = list(scenes), list(rivals)[:_RIVAL_POOL], rng
        self.covariance, self.settings = covariance, settings
        self.turns = scenes[0].angle is None
        self.references: list[Reference] = []
        self.sizes: list[float] = []  # of the members, as shares of their scenes
        self._tried: set[int] = set()

    def learn(self, known: Sequence[Reference] = ()) -> list[Reference]:
        """The references that the scenes add to the `known` ones; empty if nothing recurs."""
        settings, failures = self.settings, 0
        self._locate(known)
        for _ in range(settings.max_rounds):
            before = len(self.references)
            patience = (1 if self.located() < _MOSTLY else 0) if before else 2 * len(_DISC_SIZES)
            if seeds := self._grown_seeds():
                self._develop(seeds, self._pool(None), self._size_range())
            elif failures < patience and self._try_discs(failures):
                self._locate(self.references[before:])
                failures = failures + 1 if len(self.references) == before else 0
            else:
                break
            if len(self.references) >= settings.max_references:
                break
        return self.references[: settings.max_references]

    def located(self) -> float:
        """The share of the scenes in which some reference was found."""
        return float(np.mean([s.correlation >= self.settings.least_match for s in self.scenes]))

    def _open(self) -> list[TrainingScene]:
        waiting = [s for s in self.scenes if not s.used and s.correlation < _EXPLAINED]
        return [waiting[index] for index in self.rng.permutation(len(waiting))]

    def _pool(self, most: int | None) -> list[TrainingScene]:
        """The open scenes, and where they are few, others too."""
        waiting = self._open()[:most]
        rest = [s for s in self.scenes if s.used or s.correlation >= _EXPLAINED]
        extra = self.rng.permutation(len(rest))[: max(0, _LEAST_POOL - len(waiting))]
        return waiting + [rest[index] for index in extra]

    def _size_range(self) -> tuple[float, float]:
        if len(self.sizes) < 2:
            return self.settings.train_size_range[0], self.settings.train_size_range[1]
        low, high = np.quantile(self.sizes, (0.05, 0.95))
        slack = _SIZE_SLACK if len(self.sizes) > 24 else _SIZE_SLACK**2
        return low / slack, high * slack

    def _grown_seeds(self) -> list[Seed]:
        found = [s for s in self._open() if s.correlation >= self.settings.least_match]
        found.sort(key=lambda scene: -scene.correlation)
        count = min(self.settings.seeds_per_round, len(found), 4 * len(self.references) + 2)
        surer = found[: max(count, round(0.75 * len(found)))]
        chosen = [surer[(2 * n + 1) * len(surer) // (2 * count)] for n in range(count)]
        return [Seed.cut(s, s.pose, s.parent.mask, True) for s in chosen if s.parent]

    def _try_discs(self, attempt: int) -> bool:
        """Try the discs that best tell this class from others; return whether there were any."""
        anchors = [s for s in self._open() if s.view not in self._tried][:_DISC_ANCHORS]
        if not anchors and not self.references:
            anchors = self._open()[:_DISC_ANCHORS]
        if not anchors or len(self.scenes) < 2:
            return False
        self._tried |= {anchor.view for anchor in anchors}
        share = _DISC_SIZES[attempt % len(_DISC_SIZES)]
        disc = cv2.circle(
            np.zeros((FRAME, FRAME), np.uint8), (FRAME // 2,) * 2, round(0.56 * UNIT), 255, -1
        )
        seeds = [Seed.cut(a, pose, disc, False) for a in anchors for pose in _disc_poses(a, share)]
        pool, sizes = self._pool(_DISC_POOL), (share * _DISC_SCALES[0], share * _DISC_SCALES[1])
        poses, scores = self._search([seed.reference for seed in seeds], pool + self.rivals, sizes)
        scores[
            np.array([[scene is seed.anchor for scene in pool + self.rivals] for seed in seeds])
        ] = 0
        merit = np.sort(scores[:, : len(pool)], axis=1)[:, -3:].mean(axis=1)
        if self.rivals:
            merit -= 0.8 * np.sort(scores[:, len(pool) :], axis=1)[:, -2:].mean(axis=1)
        for anchor in anchors:
            for n in [n for n in np.argsort(-merit) if seeds[n].anchor is anchor][:_DISC_TRIES]:
                if not anchor.used:
                    self._mature(seeds[n], pool, poses[n, : len(pool)], scores[n, : len(pool)], 4)
        return True

    def _search(
        self,
        references: Sequence[Reference],
        scenes: Sequence[TrainingScene],
        sizes: tuple[float, float],
    ) -> tuple[Array, Array]:
        """Each reference's best pose (references, scenes, 6) in each scene, and its correlation."""
        settings, count = self.settings, len(references)
        proposer = Proposer(references, self.covariance, self.turns, settings)
        medium = Templates.of(references, settings.medium_resolution, settings)
        poses, scores = np.zeros((count, len(scenes), 6)), np.zeros((count, len(scenes)))
        for number, scene in enumerate(scenes):
            starts = proposer.each(scene.levels(*sizes), 3)
            fitted, measures = medium.fit(scene.features, *starts, 4, self._turning())
            correlations = measures[:, GRADIENTS].reshape(count, -1)
            best = correlations.argmax(axis=1)
            poses[:, number] = fitted.reshape(count, -1, 6)[np.arange(count), best]
            scores[:, number] = correlations.max(axis=1)
        return poses, scores

    def _locate(self, references: Sequence[Reference]) -> None:
        """Search all the open scenes with finished references."""
        if references and (scenes := self._open()):
            poses, _ = self._search(references, scenes, self._size_range())
            self._note(references, scenes, poses)

    def _note(
        self, references: Sequence[Reference], scenes: Sequence[TrainingScene], poses: Array
    ) -> None:
        """Align the references from `poses`, and let each scene keep the best one yet."""
        fine = Templates.of(references, self.settings.fine_resolution, self.settings)
        low, high = self._size_range()
        for number, scene in enumerate(scenes):
            if scene.used:
                continue
            starts = np.arange(len(references)), poses[:, number]
            fitted, measures = fine.fit(
                scene.features, *starts, 3, self._turning(), self.settings.stiffness
            )
            share = sizes_of(fitted) / scene.side
            scores = measures[:, GRADIENTS] * ((share >= low) & (share <= high))
            if scores.max() > scene.correlation:
                best = scores.argmax()
                scene.correlation, scene.pose, scene.parent = (
                    scores[best],
                    fitted[best],
                    references[best],
                )

    def _develop(
        self, seeds: list[Seed], pool: list[TrainingScene], sizes: tuple[float, float]
    ) -> None:
        poses, scores = self._search([seed.reference for seed in seeds], pool, sizes)
        before, matured = len(self.references), []
        for seed, of_seed, its_scores in zip(seeds, poses, scores, strict=True):
            if (
                not seed.anchor.used
                and (moved := self._mature(seed, pool, of_seed, its_scores, 2)) is not None
            ):
                matured.append(moved)
            seed.anchor.used = True
        if matured:
            self._note(self.references[before:], pool, np.array(matured))

    def _mature(
        self, seed: Seed, pool: list[TrainingScene], poses: Array, scores: Array, rounds: int
    ) -> Array | None:
        """Alternate alignment and consensus. If the result is kept, return its poses in the pool."""
        settings, reference = self.settings, seed.reference
        shortlist = [n for n in np.argsort(-scores) if pool[n] is not seed.anchor][:_SHORTLIST]
        if not shortlist:
            return None
        poses = np.vstack([poses, seed.pose])
        for _ in range(rounds):
            fine = Templates.of([reference], settings.fine_resolution, settings)
            fits, outlines = {}, {}
            for n in shortlist:
                freedom = self._turning(), 3 * settings.stiffness
                (poses[n],), measures = fine.fit(
                    pool[n].features, np.zeros(1, int), poses[[n]], 6, *freedom
                )
                fits[n], outlines[n] = measures[0, [GRADIENTS, OUTLINE]]
            ranked = sorted(fits, key=lambda n: -fits[n])[:_MEMBERS]
            rows = [-1, *(n for n in ranked if fits[n] >= 0.6 * fits[ranked[0]] or n == ranked[0])]
            members = [seed.anchor, *(pool[n] for n in rows[1:])]
            agreed = consensus(
                [m.grey for m in members], poses[rows], reference.mask > 127, seed.outlined
            )
            if agreed is None or agreed.mask.sum() < 100:
                return None
            inner = pose_of(agreed.mask, 0)
            poses = reframed(poses, inner)
            size = float(sizes_of(poses[-1])) / seed.anchor.zoom
            layers = crop(agreed.grey, inner), crop(agreed.mask.astype(f32), inner, 0)
            reference = Reference.of_frame(*layers, size, seed.anchor.view)

        alike = [
            (m, poses[n]) for m, n, same in zip(members, rows, agreed.alike, strict=True) if same
        ]
        shares = [float(sizes_of(pose)) / member.side for member, pose in alike]
        low, high = self._size_range()
        # Two patches of clutter can agree by chance, but less well, and without a common outline.
        match = fits[ranked[0]] >= (settings.least_agreement if seed.outlined else settings.least_first_agreement)
        convincing = match and outlines[ranked[0]] >= _LEAST_OUTLINE
        convincing &= agreed.evidence >= settings.least_evidence
        if not (convincing and agreed.bounded and low / _SIZE_SLACK <= shares[0] <= high):
            return None
        repeated = np.mean([member.used for member, _ in alike]) > 0.6
        for member, pose in alike:
            member.used, member.pose = True, pose
            member.correlation = max(member.correlation, fits[ranked[0]])
        if repeated:
            return None
        self.sizes += shares
        self.references.append(reference)
        return poses[:-1]

    def _turning(self) -> float:
        return 0.0 if self.turns else RIGID


def _disc_poses(scene: TrainingScene, share: float) -> Array:
    """A grid of overlapping discs that covers the scene."""
    size = share * scene.side
    lines = [
        np.linspace(
            0.8 * size, side - 0.8 * size, max(1, min(8, round((side - size) / (0.6 * size))))
        )
        for side in scene.grey.shape[::-1]
    ]
    points = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
    return poses_at(points, np.full(len(points), size), np.zeros(len(points)))
