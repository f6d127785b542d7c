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
from coilbench.datasets.base import Sample
from coilbench.datasets.images import Header, ImageFile
from coilbench.datasets.own.annotated import (
    IGNORE_LABEL,
    boxed,
    check_extent,
    entry,
    in_pixels,
    json_of,
    polygons,
)
from coilbench.datasets.own.image_lookup import Images
from coilbench.datasets.own.masks import Bitmap, MaskUnion
from coilbench.picture import Array, Box, Picture

SUFFIX, MARK = ".json", b'"shapes"'

_BACKGROUND_LABEL = "_background_"
# Rotated rectangles are stored as their four corners: `oriented_rectangle` by LabelMe, and
# `rotation` by X-AnyLabeling.
_POLYGON_TYPES = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
_CIRCLE = np.column_stack([f(np.linspace(0, 2 * np.pi, 32, False)) for f in (np.cos, np.sin)])


@dataclass(frozen=True)
class EmbeddedImage(ImageFile):
    """The image in the `imageData` of the LabelMe file at `path`."""

    @cached_property
    def digest(self) -> str:
        with self._extracted() as image:
            return image.digest

    @cached_property
    def header(self) -> Header:
        with self._extracted() as image:
            return image.header

    def read(self, side: int | None = None) -> Picture:
        with self._extracted() as image:
            return image.read(side)

    @contextmanager
    def _extracted(self) -> Iterator[ImageFile]:
        """A temporary copy, so that it is decoded and checked as any other image is."""
        with entry(f"{self.path}, imageData"):
            content = base64.b64decode(json_of(self.path)["imageData"])
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "image")).write_bytes(content)
            try:
                yield ImageFile(copy, self.bits)
            except UserError as error:
                name = f"the imageData of {self.path}"
                raise UserError(str(error).replace(str(copy), name)) from error


class _Shape(NamedTuple):
    """One drawn shape. The box around its `points` (n, 2) is its box; a rectangle has no mask."""

    number: int
    label: Any
    points: Array
    mask: Mask | None
    difficult: bool


def labels_in(file: Path) -> set[str]:
    """The class names that a file uses."""
    with entry(file):
        labels = {str(shape["label"]) for shape in json_of(file)["shapes"]}
    return labels - {IGNORE_LABEL, _BACKGROUND_LABEL}


def read_file(file: Path, images: Images) -> Sample:
    """A file's image and objects. Shapes that share a label and a `group_id` are one object."""
    content = json_of(file)
    with entry(file):
        image = _image(file, content, images)
        check_extent(image, content.get("imageWidth"), content.get("imageHeight"))
        shapes = list(content["shapes"])
    parts = defaultdict(list)
    for number, shape in enumerate(shapes, 1):
        with entry(f"{file}, shape {number}"):
            label, group = shape["label"], shape.get("group_id")
            if label != _BACKGROUND_LABEL:
                key = number if group is None or label == IGNORE_LABEL else (label, group)
                outline = _outline(shape, image)
                parts[key].append(_Shape(number, label, *outline, bool(shape.get("difficult"))))
    objects = []
    for of_object in parts.values():
        with entry(f"{file}, shape {of_object[0].number}"):
            objects.append(_object(of_object, image))
    return images.sample(image, objects)


def _image(file: Path, content: dict[str, Any], images: Images) -> ImageFile:
    """The image file, or else the copy that LabelMe embeds."""
    embedded = bool(content.get("imageData"))
    try:
        return images.of_file(file, content.get("imagePath"), may_rename=not embedded)
    except ValueError:
        if not embedded:
            raise
        return EmbeddedImage(file, images.bits)


def _outline(shape: dict[str, Any], image: ImageFile) -> tuple[Array, Mask | None]:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind not in (*_POLYGON_TYPES, "rectangle", "circle", "mask"):
        raise ValueError(f"a {kind} is no outline of an object: use a polygon or a rectangle")
    least = 3 if kind in _POLYGON_TYPES else 2
    if points.shape[1:] != (2,) or len(points) < least or not np.isfinite(points).all():
        raise ValueError(f"a {kind} needs at least {least} points, each of two numbers")
    if kind == "rectangle":
        return points, None
    if kind == "mask":  # its points are its first and last pixel
        first, last = points.min(axis=0).astype(int), points.max(axis=0).astype(int)
        origin, encoded = (int(first[0]), int(first[1])), shape.get("mask")
        mask = Bitmap.of(encoded, origin, image.header.extent) if encoded else None
        return np.array([first, last + 1], float), mask
    if kind == "circle":
        centre, rim = points
        points = centre + np.linalg.norm(rim - centre) * _CIRCLE
    return points, polygons([points])


def _object(shapes: list[_Shape], image: ImageFile) -> Annotation:
    box = in_pixels(Box.around(np.concatenate([shape.points for shape in shapes])))
    masks = [shape.mask for shape in shapes if shape.mask]
    mask: Mask | None = None
    if len(masks) == len(shapes):
        mask = masks[0] if len(masks) == 1 else MaskUnion(tuple(masks))
    return boxed(shapes[0].label, box, image, mask, any(shape.difficult for shape in shapes))
