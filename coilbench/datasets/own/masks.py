"""Masks that annotation files hold as pixels. They stay compressed until a model needs them."""

import base64
import hashlib
import io
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from PIL import Image

from coilbench.annotation import Mask
from coilbench.datasets.own.annotated import entry
from coilbench.picture import Array


@dataclass(frozen=True, eq=False)
class RunLengths:
    """COCO's run-length encoding. `where` names its entry, in case it is damaged."""

    digest: str
    counts: Any = field(repr=False)
    extent: tuple[int, int]
    where: str = field(repr=False)

    @classmethod
    def of(cls, counts: Any, extent: tuple[int, int], where: str) -> "RunLengths":
        """From the `counts` of a segmentation, in an image of this width and height."""
        return cls(_digest(repr(counts)), counts, extent, where)

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        from supervision import rle_to_mask

        with entry(self.where):
            return _resized(rle_to_mask(self.counts, self.extent), shape)


@dataclass(frozen=True, eq=False)
class Bitmap:
    """LabelMe's mask: a PNG that covers part of an image, with its top left corner at `origin`."""

    digest: str
    png: bytes = field(repr=False)
    origin: tuple[int, int]
    extent: tuple[int, int]

    @classmethod
    def of(cls, encoded: str, origin: tuple[int, int], extent: tuple[int, int]) -> "Bitmap":
        """From the PNG in base64. Raises a `ValueError` if it is damaged."""
        png = base64.b64decode(encoded)
        try:
            Image.open(io.BytesIO(png), formats=["PNG"]).verify()
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError("its mask is not a readable PNG image") from error
        return cls(_digest(encoded), png, origin, extent)

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        whole = Image.new("L", self.extent)
        whole.paste(Image.open(io.BytesIO(self.png)).convert("L"), self.origin)
        return _resized(np.asarray(whole) > 0, shape)


@dataclass(frozen=True, eq=False)
class MaskUnion:
    """The pixels of any of several masks."""

    parts: tuple[Mask, ...]

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        return np.logical_or.reduce([part.drawn(shape, zoom) for part in self.parts])


def _resized(mask: Array, shape: tuple[int, ...]) -> Array:
    levels = mask.astype(np.uint8) * 255
    return cv2.resize(levels, shape[1::-1], interpolation=cv2.INTER_AREA) > 127


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
