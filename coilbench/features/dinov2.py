"""DINOv2's class token as a cue."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from coilbench.features.base import Cue
from coilbench.network.dinov2 import open_network
from coilbench.network.weights import SMALL
from coilbench.picture import Array, Picture
from coilbench.settings import Between


@dataclass
class Dinov2(Cue):
    """The network's class token, of unit length, for the picture centred in a black square.

    source : a model's name on huggingface.co, or a folder with its files
    side : the square's, a multiple of the network's patch of 14 pixels
    """

    source: str = SMALL
    side: Annotated[int, Between(14, 1036)] = 126

    stored_as = "coilbench/dinov2"

    def identity(self) -> object:
        files = sorted(Path(self.source).glob("*.safetensors")) + sorted(
            Path(self.source).glob("config.json")
        )
        return vars(self), [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]

    def extract(self, picture: Picture) -> Array:
        network = open_network(self.source, "features.dinov2.source", (-1,), False)
        pixels, square = picture.resized(self.side).rgb, np.zeros((self.side, self.side, 3), "u1")
        top, left = ((self.side - n) // 2 for n in pixels.shape[:2])
        square[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        token = network(square)[0, 0]
        return token / np.linalg.norm(token)
