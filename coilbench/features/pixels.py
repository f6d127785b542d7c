"""Grey values as the feature."""

from dataclasses import dataclass
from typing import Annotated

import cv2

from coilbench.features.base import Cue
from coilbench.picture import Array, Picture
from coilbench.settings import Between


@dataclass
class Pixels(Cue):
    """A grey thumbnail of `side` × `side` values from 0 to 1.

    Models that search whole images get the image itself, at most `scene_side` pixels long.
    """

    side: Annotated[int, Between(2, 128)] = 32
    scene_side: Annotated[int, Between(32, 2048)] = 640

    stored_as = "coilbench/pixels"

    def extract(self, picture: Picture) -> Array:
        small = cv2.resize(picture.grey, (self.side, self.side), interpolation=cv2.INTER_AREA)
        return small.ravel() / 255

    def whole_side(self) -> int:
        return self.scene_side
