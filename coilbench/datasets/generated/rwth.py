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
from coilbench.datasets.coil.coil20 import EVEN, ODD, POSES, Coil20, views
from coilbench.datasets.coil.collections import PHOTOS, Collection
from coilbench.datasets.generated.base import GeneratedDataset, coil20_foregrounds
from coilbench.datasets.generated.scenes import (
    BackgroundSource,
    Foreground,
    SceneGenerator,
    photo_backgrounds,
)

TRAIN_SHAPE, TEST_SHAPE = (192, 192), (336, 448)
SCALES = (0.6, 1.0)  # the range of an object's size, relative to its COIL-20 view
VALIDATION_SCALES = (0.35, 1.5)
VALIDATION_GAINS = (0.8, 1.1)  # the range of the factor on a validation object's brightness
CAVEAT = "regenerated COIL-RWTH, not the original images"


@dataclass(kw_only=True)
class CoilRwth(GeneratedDataset):
    """COIL-20 objects at a uniformly random position, angle and scale, on black or on photos.

    train_on : "scenes" of the odd poses, or "coil20" for those views as they are
    test_on : scenes of the even "unprocessed" or "processed" poses, or "coil20" for the unprocessed
        views as they are. "validation" is for tuning: it holds out every second training pose, and
        pastes it on the training backgrounds, over a wider range of scales and gains.
    repeats : the number of training scenes of each view
    lighting : whether each scene gets a random gain, offset and noise
    train_pose : train on this one pose index alone
    segmented : how many cut-outs with transparency to add for each class, for
        `model.init=segmented`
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
        return *Coil20.needs, *photos

    @property
    def validation(self) -> bool:
        return self.test_on == "validation"

    def generate(self, data_dir: Path, seed: int) -> Data:
        train_backdrops = test_backdrops = [BackgroundSource.plain(0)]
        if self.background == "photos":
            train_backdrops, test_backdrops = photo_backgrounds(data_dir, self.photos)
        if self.validation:
            test_backdrops = train_backdrops
        train = self._training_set(data_dir, train_backdrops, seed)
        test = self._test_set(data_dir, test_backdrops, seed)
        return Data(train, test, CAVEAT)

    def _training_set(
        self, data_dir: Path, backgrounds: list[BackgroundSource], seed: int
    ) -> list[Sample]:
        poses = ODD[::2] if self.validation else ODD
        if self.train_pose is not None:
            if self.train_pose not in poses:
                raise UserError(f"dataset.train_pose must be one of {poses[0]}, {poses[1]}, ...")
            poses = range(self.train_pose, self.train_pose + 1)
        if self.train_on == "coil20":
            return views(data_dir, True, poses)
        foregrounds = coil20_foregrounds(data_dir, poses)
        repeated = [foreground for foreground in foregrounds for _ in range(self.repeats)]
        generator = SceneGenerator(TRAIN_SHAPE, backgrounds, lighting=self.lighting)
        scenes = generator.random_scenes(
            "train", repeated, SCALES, np.random.default_rng([seed, 0])
        )
        chosen = evenly_spaced(range(len(poses)), self.segmented)
        return scenes + [
            _segmented(n, p) for n, p in enumerate(foregrounds) if n % len(poses) in chosen
        ]

    def _test_set(
        self, data_dir: Path, backgrounds: list[BackgroundSource], seed: int
    ) -> list[Sample]:
        if self.test_on == "coil20":
            return views(data_dir, False, EVEN)
        generator = SceneGenerator(TEST_SHAPE, backgrounds, lighting=self.lighting)
        if self.validation:
            rng = np.random.default_rng([seed, 2])
            foregrounds = [
                _with_random_gain(foreground, rng)
                for foreground in coil20_foregrounds(data_dir, ODD[1::2])
            ]
            return generator.random_scenes("validation", foregrounds, VALIDATION_SCALES, rng)
        foregrounds = coil20_foregrounds(data_dir, EVEN, processed=self.test_on == "processed")
        return generator.random_scenes(
            "test", foregrounds, SCALES, np.random.default_rng([seed, 1])
        )


def _segmented(number: int, foreground: Foreground) -> Sample:
    """Return a sample that shows the foreground alone, on a transparent background."""
    image = Rendered(foreground.cutout.picture, f"cut-out {foreground.digest}")
    height, width = foreground.cutout.layers.shape[:2]
    pose = foreground.cutout.pose(width / 2, height / 2, 1, 0)
    annotation = Annotation(foreground.label, foreground.cutout.box(pose), pose)
    return Sample(f"segmented/{number:05}.png", foreground.label, image, 0.0, (annotation,))


def _with_random_gain(foreground: Foreground, rng: np.random.Generator) -> Foreground:
    gain = rng.uniform(*VALIDATION_GAINS)
    cutout = replace(foreground.cutout, layers=foreground.cutout.layers * np.array([gain, 1], "f4"))
    return Foreground(foreground.label, cutout, f"{foreground.digest} {gain}")
