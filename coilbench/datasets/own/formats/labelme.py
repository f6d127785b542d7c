"""LabelMe and X-AnyLabeling: one JSON file for each image."""

import base64
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coilbench.annotation import Annotation, Mask
from coilbench.checks.errors import UserError
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.formats import common
from coilbench.datasets.own.formats.common import IGNORE_LABEL, load_json, parsing
from coilbench.datasets.own.formats.masks import Bitmap, MaskUnion
from coilbench.datasets.own.image_lookup import ImageIndex
from coilbench.io.decoding import ImageHeader
from coilbench.picture import Array, Box, Picture

SUFFIX, MARKER = ".json", rb'"shapes"\s*:'

_BACKGROUND_LABEL = "_background_"
# Rotated rectangles are stored as their four corners: `oriented_rectangle` by LabelMe, and
# `rotation` by X-AnyLabeling.
_POLYGON_TYPES = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)  # a circle becomes this polygon
_UNIT_CIRCLE = np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])


@dataclass(frozen=True)
class EmbeddedImage(ImageFile):
    """The image in the `imageData` of the LabelMe file at `path`."""

    @cached_property
    def digest(self) -> str:
        with self._extracted() as image:
            return image.digest

    @cached_property
    def header(self) -> ImageHeader:
        with self._extracted() as image:
            return image.header

    def read(self, side: int | None = None) -> Picture:
        with self._extracted() as image:
            return image.read(side)

    @contextmanager
    def _extracted(self) -> Iterator[ImageFile]:
        """Yield the image as a temporary file, so that it is decoded and checked like any other."""
        with parsing(f"{self.path}, imageData"):
            content = base64.b64decode(load_json(self.path)["imageData"])
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "image")).write_bytes(content)
            try:
                yield ImageFile(copy, self.bits)
            except UserError as error:
                name = f"the imageData of {self.path}"
                raise UserError(str(error).replace(str(copy), name)) from error


class _Shape(NamedTuple):
    """One drawn shape. Its box is the one around its `points` (n, 2). A rectangle has no mask."""

    number: int
    label: Any
    points: Array
    mask: Mask | None
    difficult: bool


def read_labels(file: Path) -> set[str]:
    """Return the class names that a file uses."""
    with parsing(file):
        labels = {str(shape["label"]) for shape in load_json(file)["shapes"]}
    return labels - {IGNORE_LABEL, _BACKGROUND_LABEL}


def read_file(file: Path, index: ImageIndex) -> tuple[ImageFile, list[Annotation]]:
    """Return a file's image, looked up in `index`, and its objects.

    Shapes that share a label and a `group_id` are one object.
    """
    content = load_json(file)
    with parsing(file):
        image = _find_image(file, content, index)
        common.check_extent(image, content.get("imageWidth"), content.get("imageHeight"))
        shapes = list(content["shapes"])
    groups = defaultdict(list)
    for number, shape in enumerate(shapes, 1):
        with parsing(f"{file}, shape {number}"):
            label, group_id = shape["label"], shape.get("group_id")
            if label != _BACKGROUND_LABEL:
                key = number if group_id is None or label == IGNORE_LABEL else (label, group_id)
                geometry = _geometry(shape, image)
                groups[key].append(_Shape(number, label, *geometry, bool(shape.get("difficult"))))
    return image, [_object(group, image, file) for group in groups.values()]


def _find_image(file: Path, content: dict[str, Any], index: ImageIndex) -> ImageFile:
    """Return the image file, or else the copy that LabelMe embeds."""
    has_copy = bool(content.get("imageData"))
    try:
        return index.find_annotated(file, content.get("imagePath") or "", allow_rename=not has_copy)
    except ValueError:
        if not has_copy:
            raise
        return EmbeddedImage(file, index.bits)


def _geometry(shape: dict[str, Any], image: ImageFile) -> tuple[Array, Mask | None]:
    """Return the points (n, 2) that a shape's box encloses, and its mask."""
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind not in (*_POLYGON_TYPES, "rectangle", "circle", "mask"):
        raise ValueError(f"a {kind} is no outline of an object: use a polygon or a rectangle")
    min_points = 3 if kind in _POLYGON_TYPES else 2
    if points.shape[1:] != (2,) or len(points) < min_points or not np.isfinite(points).all():
        raise ValueError(f"a {kind} needs at least {min_points} points, each of two numbers")
    if kind == "rectangle":
        return points, None
    if kind == "mask":  # its points are its first and last pixel
        first, last = points.min(axis=0).astype(int), points.max(axis=0).astype(int)
        origin, encoded = (int(first[0]), int(first[1])), shape.get("mask")
        mask = Bitmap.of(encoded, origin, image.header.extent) if encoded else None
        return np.array([first, last + 1], float), mask
    if kind == "circle":
        centre, rim = points
        points = centre + np.linalg.norm(rim - centre) * _UNIT_CIRCLE
    return points, common.polygon_mask([points])


def _object(shapes: list[_Shape], image: ImageFile, file: Path) -> Annotation:
    """Merge the shapes of one object. It has a mask only if each of them has one."""
    masks = [shape.mask for shape in shapes if shape.mask]
    mask: Mask | None = None
    if len(masks) == len(shapes):
        mask = masks[0] if len(masks) == 1 else MaskUnion(tuple(masks))
    with parsing(f"{file}, shape {shapes[0].number}"):
        box = common.require_pixels(Box.around(np.concatenate([shape.points for shape in shapes])))
        difficult = any(shape.difficult for shape in shapes)
        return common.make_annotation(shapes[0].label, box, image, mask, difficult)
