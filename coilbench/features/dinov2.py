"""DINOv2's class token as a cue."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from coilbench.backbones.dinov2 import load_backbone
from coilbench.backbones.weights import SMALL, find_checkpoint
from coilbench.checks.settings import Between
from coilbench.features.base import Cue
from coilbench.picture import Array, Picture

_KEY = "features.dinov2.source"


@dataclass
class Dinov2(Cue):
    """The network's class token, of unit length, for the picture centred in a black square.

    source : a model's name on huggingface.co, or a folder with its files
    side : the square's, a multiple of the network's patch of 14 pixels
    digest : of the network's weights and config. It is recorded on first use and stored with a
        run, which then refuses any other network.
    """

    source: str = SMALL
    side: Annotated[int, Between(14, 1036)] = 126
    digest: str | None = None

    stored_as = "coilbench/dinov2"

    def identity(self) -> object:
        return vars(self) | {"digest": self._recorded_digest()}

    def extract(self, picture: Picture) -> Array:
        backbone = load_backbone(self.source, _KEY, (-1,), False, self._recorded_digest())
        pixels, square = picture.resized(self.side).rgb, np.zeros((self.side, self.side, 3), "u1")
        top, left = ((self.side - n) // 2 for n in pixels.shape[:2])
        square[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        token = backbone.embed([square])[0, 0, 0]
        return token / np.linalg.norm(token)

    def _recorded_digest(self) -> str:
        if self.digest is None:
            self.digest = find_checkpoint(self.source, _KEY).digest
        return self.digest
