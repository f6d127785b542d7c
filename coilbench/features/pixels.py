"""Raw grey values as a cue."""

from dataclasses import dataclass
from typing import Annotated

import cv2

from coilbench.checks.settings import Between
from coilbench.features.base import Cue
from coilbench.picture import Array, Picture


@dataclass
class Pixels(Cue):
    """A grey thumbnail of `side` × `side` values from 0 to 1.

    A detector takes the image itself in place of a vector, at the resolution that the detector
    states. `scene_side` is the user's override of that resolution.
    """

    side: Annotated[int, Between(2, 128)] = 32
    scene_side: Annotated[int, Between(32, 2048)] | None = None

    stored_as = "coilbench/pixels"

    def extract(self, picture: Picture) -> Array:
        small = cv2.resize(picture.grey, (self.side, self.side), interpolation=cv2.INTER_AREA)
        return small.ravel() / 255
