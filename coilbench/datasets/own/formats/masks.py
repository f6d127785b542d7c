"""`Mask`s that annotation files store as pixels. They stay compressed until they are drawn.

Each one's `repr` goes into the dataset's digest, so renaming a class or field changes the digest.
An `extent` is the width and height of the mask's image.
"""

import base64
import hashlib
import io
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from PIL import Image

from coilbench.annotation import Mask
from coilbench.datasets.own.formats.common import parsing
from coilbench.picture import Array


@dataclass(frozen=True, eq=False)
class RunLengths:
    """COCO's run-length encoding. `where` names its annotation, for error messages."""

    digest: str
    counts: Any = field(repr=False)
    extent: tuple[int, int]
    where: str = field(repr=False)

    @classmethod
    def of(cls, counts: Any, extent: tuple[int, int], where: str) -> "RunLengths":
        """Wrap the `counts` of a COCO segmentation, which are not decoded yet."""
        return cls(_digest(repr(counts)), counts, extent, where)

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        from supervision import rle_to_mask

        with parsing(self.where):
            return _resize_by_area(rle_to_mask(self.counts, self.extent), shape)


@dataclass(frozen=True, eq=False)
class Bitmap:
    """LabelMe's mask: a PNG that covers part of an image, with its top left corner at `origin`."""

    digest: str
    png: bytes = field(repr=False)
    origin: tuple[int, int]
    extent: tuple[int, int]

    @classmethod
    def of(cls, encoded: str, origin: tuple[int, int], extent: tuple[int, int]) -> "Bitmap":
        """Wrap a base64-encoded PNG. Raises a `ValueError` if it is damaged."""
        png = base64.b64decode(encoded)
        try:
            Image.open(io.BytesIO(png), formats=["PNG"]).verify()
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError("its mask is not a readable PNG image") from error
        return cls(_digest(encoded), png, origin, extent)

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        whole = Image.new("L", self.extent)
        whole.paste(Image.open(io.BytesIO(self.png)).convert("L"), self.origin)
        return _resize_by_area(np.asarray(whole) > 0, shape)


@dataclass(frozen=True, eq=False)
class MaskUnion:
    """The union of several masks."""

    parts: tuple[Mask, ...]

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        return np.logical_or.reduce([part.drawn(shape, zoom) for part in self.parts])


def _resize_by_area(mask: Array, shape: tuple[int, ...]) -> Array:
    levels = mask.astype(np.uint8) * 255
    return cv2.resize(levels, shape[1::-1], interpolation=cv2.INTER_AREA) > 127


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
