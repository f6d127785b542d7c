"""A stand-in for the Erlangen database, with the protocol of Keysers et al. (2003), section 3.1."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from coilbench.checks.settings import Between
from coilbench.datasets.base import Data
from coilbench.datasets.coil.coil20 import views
from coilbench.datasets.generated.listed import Replaceable
from coilbench.datasets.generated.scenes import Backdrop, Piece, Staging, photo_backdrops
from coilbench.vision.compositing import PROCESSED_THRESHOLD

OBJECTS = ("obj3", "obj5", "obj6", "obj9", "obj10")
SHAPE = (256, 256)
PLAIN_GREY = 10
TRAIN_ANGLES, TEST_ANGLES = range(0, 360, 20), range(10, 350, 20)
LIGHTS = {1: (1.1, 0.7), 2: (1.2, 0.8, 1.2)}
"""The gain from left to right under one lamp, and under one on each side."""

_OCCLUSION = {"photo": 0, "occlusion20": 0.2, "occlusion40": 0.4}


@dataclass(kw_only=True)
class Erlangen(Replaceable):
    """One view each of five COIL-20 objects: 18 angles on a plain background, 17 others to test.

    test_set : one fixed photo behind every object, or the plain background with a patch of a
        photo over 20 % or 40 % of the object
    validation : for tuning; other angles and places, with the training photos
    """

    illumination: Annotated[int, Between(1, 2)] = 1
    test_set: Literal["photo", "occlusion20", "occlusion40"] = "photo"
    validation: bool = False

    def generate(self, data_dir: Path, seed: int) -> Data:
        rng = np.random.default_rng([seed, self.validation])
        chosen = [view for view in views(data_dir, True, range(1)) if view.label in OBJECTS]
        pieces = [Piece.of(view, PROCESSED_THRESHOLD) for view in chosen]
        photos = photo_backdrops(data_dir, self.photos)[not self.validation]
        plain, light = Backdrop.plain(PLAIN_GREY), LIGHTS[self.illumination]
        photo = photos[rng.integers(len(photos))]
        fixed = Backdrop(
            lambda shape, _: photo.paint(shape, np.random.default_rng(seed)),
            f"{photo.digest} {seed}",
        )
        training = Staging(SHAPE, [plain], light=light)
        behind = fixed if self.test_set == "photo" else plain
        testing = Staging(SHAPE, [behind], _OCCLUSION[self.test_set], photos, light=light)
        caveat = "a stand-in for Erlangen, made from COIL-20 objects"
        data = Data([], [], caveat + ("; validation scenes" if self.validation else ""))
        for piece in pieces:
            for angle in TRAIN_ANGLES:
                pose = piece.cutout.pose(SHAPE[1] / 2, SHAPE[0] / 2, 1, angle)
                name = f"train/{len(data.train):05}.png"
                data.train.append(training.single(name, piece, pose, rng))
            for angle in TEST_ANGLES:
                pose = piece.cutout.anywhere(SHAPE, 1, angle + 5 * self.validation, rng)
                name = f"test/{len(data.test):05}.png"
                data.test.append(testing.single(name, piece, pose, rng))
        return data
