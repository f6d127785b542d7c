"""Scenes with any number of COIL-20 objects, none included."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np

from coilbench.checks.settings import Between
from coilbench.datasets.base import Data
from coilbench.datasets.coil.coil20 import EVEN, ODD, views
from coilbench.datasets.generated.listed import Replaceable
from coilbench.datasets.generated.rwth import SCALES, TEST_SHAPE
from coilbench.datasets.generated.scenes import Piece, Staging, photo_backdrops
from coilbench.picture import Pose
from coilbench.vision.compositing import PROCESSED_THRESHOLD

MOST_OBJECTS = 3


@dataclass(kw_only=True)
class CoilScenes(Replaceable):
    """Trains on the clean odd views. Test scenes hold 0, 1, 2 and 3 even views in turn, on photos.

    occlusion : the share of each object that a patch of another photo covers
    validation : for tuning; every other training pose is held out and put on the training photos
    """

    scenes: Annotated[int, Between(1, 100_000)] = 400
    angles: Literal["upright", "any"] = "upright"
    occlusion: Annotated[float, Between(0, 0.9)] = 0
    validation: bool = False

    def generate(self, data_dir: Path, seed: int) -> Data:
        rng = np.random.default_rng([seed, self.validation])
        trained, tested = (ODD[::2], ODD[1::2]) if self.validation else (ODD, EVEN)
        pieces = [Piece.of(view, PROCESSED_THRESHOLD) for view in views(data_dir, True, tested)]
        photos = photo_backdrops(data_dir, self.photos)[not self.validation]
        staging = Staging(TEST_SHAPE, photos, self.occlusion, photos)
        test = []
        for number in range(self.scenes):
            objects = self._apart(pieces, number % (MOST_OBJECTS + 1), rng)
            test.append(staging.scene(f"test/{number:05}.png", objects, rng))
        caveat = "generated scenes of COIL-20 objects" + "; validation scenes" * self.validation
        return Data(views(data_dir, True, trained), test, caveat)

    def _apart(
        self, pieces: Sequence[Piece], count: int, rng: np.random.Generator
    ) -> list[tuple[Piece, Pose]]:
        """`count` random pieces whose boxes do not overlap."""
        while True:
            objects = []
            for index in rng.integers(len(pieces), size=count):
                angle = 0.0 if self.angles == "upright" else rng.uniform(0, 360)
                pose = pieces[index].cutout.anywhere(TEST_SHAPE, rng.uniform(*SCALES), angle, rng)
                objects.append((pieces[index], pose))
            boxes = [pose.corners().astype(np.float32) for _, pose in objects]
            pairs = [(box, other) for n, box in enumerate(boxes) for other in boxes[:n]]
            if not any(cv2.intersectConvexConvex(*pair)[0] > 0 for pair in pairs):
                return objects
