"""Binary masks in COCO's run-length encoding (RLE), by pycocotools."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

Rle = dict[str, Any]
"""A mask as in a COCO file: its image's `size` [height, width], and its compressed `counts`."""

_MAX_REACH = 10  # image sides


def encode_rle(mask: NDArray) -> Rle:
    """Encode a bool (h, w) mask."""
    return _with_text(coco.encode(np.asfortranarray(mask).view(np.uint8)))


def decode_rle(rle: Rle) -> NDArray:
    """Return the mask as bool (h, w)."""
    return np.ascontiguousarray(coco.decode(rle)).view(bool)


def polygons_to_rle(polygons: Sequence[NDArray], shape: Sequence[int]) -> Rle:
    """Rasterise the union of polygons, each (n, 2), exactly as COCO's evaluation does."""
    # By way of text, a float32 becomes the number that its file had. The rasteriser rounds at x.1,
    # x.3 and so on. It also allocates memory for each step along an edge, so the range is limited.
    reach = _MAX_REACH * max(shape[:2])
    flat = [
        each.astype(str).astype(float).clip(-reach, reach).ravel().tolist() for each in polygons
    ]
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
