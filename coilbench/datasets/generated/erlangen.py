"""A stand-in for the Erlangen database, with the protocol of Keysers et al. (2003), section 3.1."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from coilbench.checks.settings import Between
from coilbench.datasets.base import Data
from coilbench.datasets.generated.base import GeneratedDataset, coil20_foregrounds
from coilbench.datasets.generated.scenes import BackgroundSource, SceneGenerator, photo_backgrounds

OBJECTS = ("obj3", "obj5", "obj6", "obj9", "obj10")  # two cars, two boxes and a jar
SHAPE = (256, 256)
PLAIN_GREY = 10
TRAIN_ANGLES, TEST_ANGLES = range(0, 360, 20), range(10, 350, 20)
VALIDATION_OFFSET = 5  # degrees added to the test angles, which gives angles of neither set
GAINS = {1: (1.1, 0.7), 2: (1.2, 0.8, 1.2)}  # from left to right, under one lamp and under two
OCCLUSIONS = {"photo": 0, "occlusion20": 0.2, "occlusion40": 0.4}


@dataclass(kw_only=True)
class Erlangen(GeneratedDataset):
    """One view each of five COIL-20 objects. 18 angles on a plain background train; 17 others test.

    illumination : the number of lamps, which sets how the objects' brightness varies over a scene
    test_set : "photo" puts one fixed photo behind every object. The others keep the plain
        background, and cover 20 % or 40 % of the object with a patch of a photo.
    validation : for tuning. It tests at other angles and positions, with the training photos.
    """

    illumination: Annotated[int, Between(1, 2)] = 1
    test_set: Literal["photo", "occlusion20", "occlusion40"] = "photo"
    validation: bool = False

    def generate(self, data_dir: Path, seed: int) -> Data:
        rng = np.random.default_rng([seed, self.validation])
        foregrounds = [
            foreground
            for foreground in coil20_foregrounds(data_dir, range(1))
            if foreground.label in OBJECTS
        ]
        photos = photo_backgrounds(data_dir, self.photos)[0 if self.validation else 1]
        plain, gains = BackgroundSource.plain(PLAIN_GREY), GAINS[self.illumination]
        photo = photos[rng.integers(len(photos))]
        fixed_crop = BackgroundSource(
            lambda shape, _: photo.paint(shape, np.random.default_rng(seed)),
            f"{photo.digest} {seed}",
        )
        training = SceneGenerator(SHAPE, [plain], object_gains=gains)
        background = fixed_crop if self.test_set == "photo" else plain
        testing = SceneGenerator(
            SHAPE, [background], OCCLUSIONS[self.test_set], photos, object_gains=gains
        )
        data = Data([], [], "a stand-in for Erlangen, made from COIL-20 objects")
        offset = VALIDATION_OFFSET if self.validation else 0
        for foreground in foregrounds:
            for angle in TRAIN_ANGLES:
                pose = foreground.cutout.pose(SHAPE[1] / 2, SHAPE[0] / 2, 1, angle)
                name = f"train/{len(data.train):05}.png"
                data.train.append(training.labelled_scene(name, foreground, pose, rng))
            for angle in TEST_ANGLES:
                pose = foreground.cutout.random_pose(SHAPE, 1, angle + offset, rng)
                name = f"test/{len(data.test):05}.png"
                data.test.append(testing.labelled_scene(name, foreground, pose, rng))
        return data
