"""The ground truth of one object, in the pixels of the original image after EXIF orientation."""

import hashlib
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from coilbench.picture import Array, Box, Pose
from coilbench.vision.rle import Rle, encode_rle, polygons_to_rle

_FRACTION_BITS = 4  # of the vertices that OpenCV draws


class Mask(Protocol):
    """A segmentation mask. It is rasterised on demand, as an array is as large as its image.

    Its `repr` goes into the dataset's digest, so it must change whenever the mask does.
    """

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        """The mask as bool (h, w), for a picture of this shape and zoom."""


@dataclass(frozen=True, eq=False, repr=False)
class Polygons:
    """A mask as the union of polygons, each float32 (n, 2)."""

    parts: tuple[Array, ...]

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        canvas = np.zeros(shape[:2], np.uint8)
        for part in self.parts:
            vertices = np.rint((part * zoom - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
            cv2.fillPoly(canvas, [vertices], 1, shift=_FRACTION_BITS)
        return canvas.view(bool)

    def __repr__(self) -> str:
        content = b"|".join(part.tobytes() for part in self.parts)
        return f"Polygons({hashlib.sha256(content).hexdigest()[:16]})"


def mask_to_rle(mask: Mask, shape: tuple[int, ...]) -> Rle:
    """Encode a mask for its image at full size. Polygons are rasterised as in COCO's evaluation."""
    if isinstance(mask, Polygons):
        return polygons_to_rle(mask.parts, shape)
    return encode_rle(mask.drawn(shape, 1))


@dataclass(frozen=True)
class Annotation:
    """One object. Without a box, it is somewhere in the image.

    label : empty only for an ignored region of no class, where no detection counts either way
    pose : only where the angle and the unrotated sides are known
    ignored : neither learnt nor scored, as COCO's `iscrowd`
    negative : an ignored object of no class, in a training image, that must never be reported. A
        model that takes negatives learns it as a look-alike.
    """

    label: str
    box: Box | None = None
    pose: Pose | None = None
    mask: Mask | None = None
    ignored: bool = False
    negative: bool = False
