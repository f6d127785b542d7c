"""COIL-RWTH, regenerated from the description in Keysers et al. (2003), section 3.3."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.checks.settings import Between
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data, Rendered, Sample
from coilbench.datasets.coil.coil20 import EVEN, ODD, POSES, views
from coilbench.datasets.coil.collections import (
    COIL20_PROCESSED,
    COIL20_UNPROCESSED,
    PHOTOS,
    Collection,
)
from coilbench.datasets.generated.listed import Replaceable
from coilbench.datasets.generated.scenes import Backdrop, Piece, Staging, photo_backdrops
from coilbench.vision.compositing import PROCESSED_THRESHOLD, UNPROCESSED_THRESHOLD

TRAIN_SHAPE, TEST_SHAPE = (192, 192), (336, 448)
SCALES = (0.6, 1.0)
VALIDATION_SCALES = (0.35, 1.5)
VALIDATION_GAINS = (0.8, 1.1)
CAVEAT = "regenerated COIL-RWTH, not the original images"


@dataclass(kw_only=True)
class CoilRwth(Replaceable):
    """COIL-20 objects at a uniform position, angle and scale, on black or on photos.

    train_on : "scenes", `repeats` of each odd pose, or "coil20" for the clean views
    test_on : scenes of the even "unprocessed" or "processed" poses; "coil20" for the unprocessed
        images as they are; "validation" for tuning, which holds out every other training pose and
        pastes it on the training photos, over a wider range of sizes and gains
    train_pose : train on this one pose index alone
    segmented : cut-outs with transparency to add for each class, for `model.init=segmented`
    """

    background: Literal["black", "photos"] = "black"
    train_on: Literal["scenes", "coil20"] = "scenes"
    test_on: Literal["unprocessed", "processed", "coil20", "validation"] = "unprocessed"
    repeats: Annotated[int, Between(1, 64)] = 8
    lighting: bool = False
    train_pose: Annotated[int, Between(0, POSES - 1)] | None = None
    segmented: Annotated[int, Between(0, len(ODD))] = 0

    @property
    def needs(self) -> tuple[Collection, ...]:
        photos = (PHOTOS,) if self.background == "photos" and not self.photos else ()
        return COIL20_PROCESSED, COIL20_UNPROCESSED, *photos

    def generate(self, data_dir: Path, seed: int) -> Data:
        train_backdrops = test_backdrops = [Backdrop.plain(0)]
        if self.background == "photos":
            train_backdrops, test_backdrops = photo_backdrops(data_dir, self.photos)
        if self.test_on == "validation":
            test_backdrops = train_backdrops
        return Data(
            self._train(
                data_dir, Staging(TRAIN_SHAPE, train_backdrops, lighting=self.lighting), seed
            ),
            self._test(data_dir, Staging(TEST_SHAPE, test_backdrops, lighting=self.lighting), seed),
            CAVEAT + ("; validation scenes" if self.test_on == "validation" else ""),
        )

    def _train(self, data_dir: Path, staging: Staging, seed: int) -> list[Sample]:
        poses = ODD[::2] if self.test_on == "validation" else ODD
        if self.train_pose is not None:
            if self.train_pose not in poses:
                raise UserError(f"dataset.train_pose must be one of {poses[0]}, {poses[1]}, ...")
            poses = range(self.train_pose, self.train_pose + 1)
        clean = views(data_dir, True, poses)
        if self.train_on == "coil20":
            return clean
        pieces = [Piece.of(view, PROCESSED_THRESHOLD) for view in clean]
        repeated = [piece for piece in pieces for _ in range(self.repeats)]
        scenes = staging.scatter("train", repeated, SCALES, False, np.random.default_rng([seed, 0]))
        chosen = evenly_spaced(range(len(poses)), self.segmented)
        return scenes + [_cut_out(n, p) for n, p in enumerate(pieces) if n % len(poses) in chosen]

    def _test(self, data_dir: Path, staging: Staging, seed: int) -> list[Sample]:
        if self.test_on == "coil20":
            return views(data_dir, False, EVEN)
        if self.test_on == "validation":
            rng = np.random.default_rng([seed, 2])
            pieces = [_dimmed(view, rng) for view in views(data_dir, True, ODD[1::2])]
            return staging.scatter("validation", pieces, VALIDATION_SCALES, False, rng)
        processed = self.test_on == "processed"
        threshold = PROCESSED_THRESHOLD if processed else UNPROCESSED_THRESHOLD
        pieces = [Piece.of(view, threshold) for view in views(data_dir, processed, EVEN)]
        return staging.scatter("test", pieces, SCALES, False, np.random.default_rng([seed, 1]))


def _cut_out(number: int, piece: Piece) -> Sample:
    image = Rendered(piece.cutout.picture, f"cut-out {piece.digest}")
    height, width = piece.cutout.layers.shape[:2]
    pose = piece.cutout.pose(width / 2, height / 2, 1, 0)
    answer = Annotation(piece.label, piece.cutout.box(pose), pose)
    return Sample(f"segmented/{number:05}.png", piece.label, image, 0.0, annotations=(answer,))


def _dimmed(view: Sample, rng: np.random.Generator) -> Piece:
    piece, gain = Piece.of(view, PROCESSED_THRESHOLD), rng.uniform(*VALIDATION_GAINS)
    cutout = replace(piece.cutout, layers=piece.cutout.layers * np.array([gain, 1], "f4"))
    return Piece(piece.label, cutout, f"{piece.digest} {gain}")
