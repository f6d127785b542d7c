"""Binary masks in COCO's run-length encoding (RLE), by pycocotools."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

Rle = dict[str, Any]
"""A mask as in a COCO file: its image's `size` [height, width], and its compressed `counts`."""


def encode_rle(mask: NDArray) -> Rle:
    """Encode a bool (h, w) mask."""
    return _with_text(coco.encode(np.asfortranarray(mask).view(np.uint8)))


def decode_rle(rle: Rle) -> NDArray:
    """Return the mask as bool (h, w)."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # from NumPy 2
        return np.ascontiguousarray(coco.decode(rle)).view(bool)


def polygons_to_rle(polygons: Sequence[NDArray], shape: Sequence[int]) -> Rle:
    """Rasterise the union of polygons, each (n, 2), exactly as COCO's evaluation does."""
    flat = [np.ravel(each).tolist() for each in polygons]
    return _with_text(coco.merge(coco.frPyObjects(flat, *shape[:2])))


def rle_area(rle: Rle) -> int:
    """The number of the mask's pixels."""
    return int(coco.area(rle))


def rle_bbox(rle: Rle) -> list[float]:
    """The mask's bounding box, as left, top, width and height."""
    return coco.toBbox(rle).tolist()


def rle_iou(detected: Sequence[Rle], true: Sequence[Rle], is_crowd: Sequence[bool]) -> NDArray:
    """(detected, true): the IoU of each pair. For a crowd, the union is the detected mask alone."""
    ious = coco.iou(list(detected), list(true), list(map(int, is_crowd)))
    return np.reshape(ious, (len(detected), len(true)))


def _with_text(rle: Any) -> Rle:
    return {"size": list(map(int, rle["size"])), "counts": rle["counts"].decode()}
