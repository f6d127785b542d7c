"""COCO JSON, including the dialects of CVAT and Label Studio."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coilbench.annotation import Annotation, Mask, Polygons
from coilbench.checks.errors import UserError
from coilbench.datasets.base import CocoIds, Sample
from coilbench.datasets.images import ImageFile, check_count, list_folder
from coilbench.datasets.own.formats import common
from coilbench.datasets.own.formats.common import parsing
from coilbench.datasets.own.formats.masks import RunLengths
from coilbench.datasets.own.image_lookup import ImageIndex
from coilbench.datasets.own.paths import dataset_root, fold
from coilbench.picture import Box

_LISTS = ("images", "annotations", "categories")
_PARTIAL_MARKER = b'"categories"|"file_name"'  # also matches a COCO file that has lost its end


class _CocoImage(NamedTuple):
    """A listed image, and the factors in x and y that its polygons need, if any."""

    file: ImageFile
    polygon_scale: tuple[float, float] | None = None


@dataclass
class CocoFile:
    """A JSON file that may be a COCO dataset. `bits` is the bit depth to give its images."""

    path: Path
    bits: int | None

    def has_categories(self) -> bool:
        """Whether the file looks like COCO, without parsing it."""
        return common.has_marker(self.path, b'"categories"')

    def annotates_subfolders(self) -> bool:
        """Whether the file annotates the images in the folders beside it.

        It does not if it lists none of them. Nor does it if a folder is named after one of its
        classes: those are class folders, and the file may be the output of `predict`. An empty or
        truncated COCO file raises a `UserError`.
        """
        if self.path.stat().st_size and not common.has_marker(self.path, _PARTIAL_MARKER):
            return False
        if not self._is_coco():
            return False
        images = ImageIndex(self.path.parent)
        folders = {fold(path.name) for path in list_folder(self.path.parent) if path.is_dir()}
        with parsing(self.path):
            if folders & {fold(str(record["name"])) for record in self._content["categories"]}:
                return False
            return any(images.named(record["file_name"]) for record in self._content["images"])

    def read(self) -> list[Sample]:
        """Return a sample for each listed image, in the file's order."""
        if not self._is_coco():
            raise UserError(
                f"{self.path} is not a COCO file: it must hold the lists {', '.join(_LISTS)}.\n"
                "For LabelMe files, give their folder."
            )
        check_count(len(self._content["images"]), self.path)
        index = ImageIndex(dataset_root(self.path.parent), self.bits)
        categories = self._by_id("categories", "category")
        images = self._find_images(index)
        objects = defaultdict(list)
        for number, record in enumerate(self._content["annotations"], 1):
            with parsing(where := self._where("annotation", record, number)):
                for key, known in (("image_id", images), ("category_id", categories)):
                    if str(record[key]) not in known:
                        raise ValueError(f"its {key} {record[key]} is not listed")
                image_id, category = str(record["image_id"]), categories[str(record["category_id"])]
                objects[image_id].append(_object(record, category["name"], images[image_id], where))
        names = {key: str(category.get("name")) for key, category in categories.items()}
        return [
            replace(index.sample(image.file, objects[key]), coco_ids=CocoIds(key, names))
            for key, image in images.items()
        ]

    @cached_property
    def _content(self) -> Any:
        return common.load_json(self.path)

    def _is_coco(self) -> bool:
        content = self._content
        return isinstance(content, dict) and all(isinstance(content.get(k), list) for k in _LISTS)

    def _where(self, kind: str, record: Any, number: int) -> str:
        has_id = isinstance(record, dict) and "id" in record
        return f"{self.path}, {kind} " + (f"id {record['id']}" if has_id else f"number {number}")

    def _by_id(self, key: str, kind: str) -> dict[str, Any]:
        """Index the list `key` by id, as text, since tools mix 1 and "1"."""
        records: dict[str, Any] = {}
        for number, record in enumerate(self._content[key], 1):
            with parsing(self._where(kind, record, number)):
                if records.setdefault(str(record["id"]), record) != record:
                    raise ValueError(f"another {kind} has that id")
        return records

    def _find_images(self, index: ImageIndex) -> dict[str, _CocoImage]:
        info = self._content.get("info")
        is_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
        images: dict[str, _CocoImage] = {}
        ids: dict[Path, str] = {}
        for image_id, record in self._by_id("images", "image").items():
            with parsing(f"{self.path}, image id {image_id}"):
                file = index.find(record["file_name"], self.path, index.root)
                images[image_id] = _checked_image(file, record, is_label_studio)
                if (other := ids.setdefault(file.path, image_id)) != image_id:
                    raise ValueError(f"image id {other} is the same file, {file.path}")
        index.check_matches(self.path)
        return images


def _checked_image(file: ImageFile, record: dict[str, Any], is_label_studio: bool) -> _CocoImage:
    """Check an image's stated size.

    Label Studio states the size before the EXIF orientation. Its rectangles are still right on the
    upright image, but its polygons are scaled by the stated size, which must be undone.
    """
    stated = common.parse_extent(record.get("width"), record.get("height"))
    width, height = file.header.extent
    if is_label_studio and stated == file.header.stored_extent != (width, height):
        return _CocoImage(file, (width / stated[0], height / stated[1]))
    common.check_extent(file, *stated)
    return _CocoImage(file)


def _object(record: dict[str, Any], label: str, image: _CocoImage, where: str) -> Annotation:
    mask = parse_segmentation(record.get("segmentation"), image.file, where, image.polygon_scale)
    if isinstance(mask, Polygons) and (image.polygon_scale or not record.get("bbox")):
        box = common.require_pixels(Box.around(np.concatenate(mask.parts)))
    else:
        box = common.require_pixels(parse_bbox(record.get("bbox")))
    attributes = record["attributes"] if isinstance(record.get("attributes"), dict) else {}
    if mask is None:  # the mask and the bbox of a rotated ellipse are rotated already
        box, mask = common.rotate_box(box, attributes.get("rotation"))
    # CVAT sets iscrowd on every mask that it writes as run lengths, and `occluded` on every shape.
    is_cvat_mask = isinstance(mask, RunLengths) and "occluded" in attributes
    is_crowd = bool(int(record.get("iscrowd") or 0)) and not is_cvat_mask
    return common.make_annotation(label, box, image.file, mask, ignored=is_crowd)


def parse_bbox(values: Any) -> Box:
    """Parse COCO's [left, top, width, height], or raise a `ValueError`."""
    if not values:
        raise ValueError("it has neither a bbox nor a polygon")
    if len(values) != 4 or not np.isfinite(np.array(values, float)).all():
        raise ValueError("its bbox must be four numbers: [left, top, width, height]")
    left, top, width, height = map(float, values)
    return Box(left, top, left + width, top + height)


def parse_segmentation(
    segmentation: Any, file: ImageFile, where: str, scale: tuple[float, float] | None = None
) -> Mask | None:
    """Parse COCO's polygons or run lengths, or raise a `ValueError`.

    scale : factors in x and y for the polygons
    """
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        if size := segmentation.get("size"):
            common.check_extent(file, width=size[1], height=size[0])
        return RunLengths.of(segmentation["counts"], file.header.extent, where)
    is_nested = isinstance(segmentation[0], list)
    mask = common.polygon_mask(segmentation if is_nested else [segmentation])
    return common.polygon_mask(part * scale for part in mask.parts) if mask and scale else mask
