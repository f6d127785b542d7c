"""Detection scenes with zero to three COIL-20 objects, on photos."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np

from coilbench.checks.settings import Between
from coilbench.datasets.base import Data
from coilbench.datasets.coil.coil20 import EVEN, ODD, views
from coilbench.datasets.generated.base import GeneratedDataset, coil20_foregrounds
from coilbench.datasets.generated.rwth import SCALES, TEST_SHAPE
from coilbench.datasets.generated.scenes import Foreground, SceneGenerator, photo_backgrounds
from coilbench.picture import Pose

MAX_OBJECTS = 3


@dataclass(kw_only=True)
class CoilScenes(GeneratedDataset):
    """Trains on COIL-20's odd poses. Test scenes hold 0, 1, 2 and 3 even poses in turn.

    scenes : the number of test scenes
    angles : whether the objects are upright or rotated by any angle
    occlusion : the fraction of each object that a patch of another photo covers
    validation : for tuning. Every second training pose is held out and pasted on training photos.
    """

    scenes: Annotated[int, Between(1, 100_000)] = 400
    angles: Literal["upright", "any"] = "upright"
    occlusion: Annotated[float, Between(0, 0.9)] = 0
    validation: bool = False

    def generate(self, data_dir: Path, seed: int) -> Data:
        rng = np.random.default_rng([seed, self.validation])
        train_poses, test_poses = (ODD[::2], ODD[1::2]) if self.validation else (ODD, EVEN)
        foregrounds = coil20_foregrounds(data_dir, test_poses)
        photos = photo_backgrounds(data_dir, self.photos)[0 if self.validation else 1]
        generator = SceneGenerator(TEST_SHAPE, photos, self.occlusion, photos)
        test = []
        for number in range(self.scenes):
            objects = self._place_objects(foregrounds, number % (MAX_OBJECTS + 1), rng)
            test.append(generator.scene(f"test/{number:05}.png", objects, rng))
        return Data(views(data_dir, True, train_poses), test, "generated scenes of COIL-20 objects")

    def _place_objects(
        self, foregrounds: Sequence[Foreground], count: int, rng: np.random.Generator
    ) -> list[tuple[Foreground, Pose]]:
        """Draw `count` foregrounds with poses, until no two of their rotated boxes overlap."""
        while True:
            objects = []
            for index in rng.integers(len(foregrounds), size=count):
                angle = 0.0 if self.angles == "upright" else rng.uniform(0, 360)
                pose = foregrounds[index].cutout.random_pose(
                    TEST_SHAPE, rng.uniform(*SCALES), angle, rng
                )
                objects.append((foregrounds[index], pose))
            boxes = [pose.corners().astype(np.float32) for _, pose in objects]
            pairs = itertools.combinations(reversed(boxes), 2)
            if not any(cv2.intersectConvexConvex(*pair)[0] > 0 for pair in pairs):
                return objects
