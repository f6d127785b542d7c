"""DINOv2's class token as a cue."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.backbones.dinov2 import load_backbone
from coilbench.backbones.weights import SMALL, find_checkpoint
from coilbench.checks.settings import Between
from coilbench.features.base import Cue
from coilbench.picture import Array, Picture

_SOURCE_KEY = "features.dinov2.source"
_LAST_LAYER = (-1,)


@dataclass
class Dinov2(Cue):
    """The L2-normalised class token of the picture, after it is letterboxed into a black square.

    source : the backbone's name on huggingface.co, or a folder with its files
    side : the square's side in pixels, which should be a multiple of the patch size of 14
    digest : identifies the backbone's weights and config. It is recorded on first use and stored
        with a run, which then refuses any other backbone.
    """

    source: str = SMALL
    side: Annotated[int, Between(14, 1036)] = 126
    digest: str | None = None

    stored_as = "coilbench/dinov2"

    def identity(self) -> object:
        return vars(self) | {"digest": self._recorded_digest()}

    def extract(self, picture: Picture) -> Array:
        pixels, square = picture.resized(self.side).rgb, np.zeros((self.side, self.side, 3), "u1")
        top, left = ((self.side - n) // 2 for n in pixels.shape[:2])
        square[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        class_token = self._backbone().embed([square])[0, 0, 0]
        return class_token / np.linalg.norm(class_token)

    def backbone_files(self) -> dict[str, Path]:
        """The files that prediction needs beside the run, by their paths in a `source` folder."""
        self._backbone()  # which refuses another backbone than the recorded one
        return find_checkpoint(self.source, _SOURCE_KEY).files

    def _backbone(self) -> Backbone:
        return load_backbone(self.source, _SOURCE_KEY, _LAST_LAYER, False, self._recorded_digest())

    def _recorded_digest(self) -> str:
        if self.digest is None:
            self.digest = find_checkpoint(self.source, _SOURCE_KEY).digest
        return self.digest
