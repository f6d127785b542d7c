"""COCO JSON."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from coilbench.annotation import Annotation, Mask, Polygons
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, check_count
from coilbench.datasets.own.annotated import (
    Images,
    boxed,
    check_extent,
    entry,
    json_of,
    polygons,
    root_of,
)
from coilbench.errors import UserError
from coilbench.picture import Array, Box

_LISTS = ("images", "annotations", "categories")


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(k), list) for k in _LISTS)


def read_coco(path: Path, bits: int | None) -> list[Sample]:
    content = json_of(path)
    if not is_coco(content):
        raise UserError(
            f"{path} is not a COCO file: it must hold the lists {', '.join(_LISTS)}.\n"
            "For LabelMe files, give their folder."
        )
    check_count(len(content["images"]), path)
    images = Images(root_of(path.parent), bits)
    classes = _by_id(content["categories"], path, "category")
    files = _files(_by_id(content["images"], path, "image"), images, path)
    objects = defaultdict(list)
    for number, record in enumerate(content["annotations"], 1):
        with entry(where := _where(path, "annotation", record, number)):
            for key, known in (("image_id", files), ("category_id", classes)):
                if str(record[key]) not in known:
                    raise ValueError(f"its {key} {record[key]} is not listed")
            image, category = str(record["image_id"]), classes[str(record["category_id"])]
            objects[image].append(_object(record, category["name"], files[image], where))
    return [images.sample(image, objects[key]) for key, image in files.items()]


def _where(path: Path, kind: str, record: Any, number: int) -> str:
    has_id = isinstance(record, dict) and "id" in record
    return f"{path}, {kind} " + (f"id {record['id']}" if has_id else f"number {number}")


def _by_id(records: list[Any], path: Path, kind: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for number, record in enumerate(records, 1):
        with entry(_where(path, kind, record, number)):
            if found.setdefault(str(record["id"]), record) != record:
                raise ValueError(f"another {kind} has that id")
    return found


def _files(records: dict[str, Any], images: Images, path: Path) -> dict[str, ImageFile]:
    files: dict[str, ImageFile] = {}
    seen: dict[Path, str] = {}
    for key, record in records.items():
        with entry(f"{path}, image id {key}"):
            image = files[key] = images.find(record["file_name"], path, images.root)
            check_extent(image, record.get("width"), record.get("height"))
            if (other := seen.setdefault(image.path, key)) != key:
                raise ValueError(f"image id {other} is the same file, {image.path}")
    return files


def _object(record: dict[str, Any], label: str, image: ImageFile, where: str) -> Annotation:
    from supervision.dataset.formats.coco import coco_annotations_to_detections

    mask = _mask(record.get("segmentation"), image, where)
    if record.get("bbox"):
        if len(record["bbox"]) != 4 or not np.isfinite(np.array(record["bbox"], float)).all():
            raise ValueError("its bbox must be four numbers: [left, top, width, height]")
        left, top, width, height = map(float, record["bbox"])
        box = [min(left, left + width), min(top, top + height), abs(width), abs(height)]
        plain = [{"category_id": 0, "bbox": box}]
        found = coco_annotations_to_detections(plain, image.header.extent, False, use_iscrowd=False)
        corners = found.xyxy[0]
    elif isinstance(mask, Polygons):
        corners = Box.around(np.concatenate(mask.parts))
    else:
        raise ValueError("it has neither a bbox nor a polygon")
    return boxed(label, corners, image, mask, ignored=bool(int(record.get("iscrowd") or 0)))


def _mask(segmentation: Any, image: ImageFile, where: str) -> Mask | None:
    if isinstance(segmentation, dict):
        counts = segmentation["counts"]
        digest = hashlib.sha256(repr(counts).encode()).hexdigest()[:16]
        return _RunLengths(digest, counts, image.header.extent, where)
    if not segmentation:
        return None
    return polygons(segmentation if isinstance(segmentation[0], list) else [segmentation])


@dataclass(frozen=True, eq=False)
class _RunLengths:
    digest: str
    counts: Any = field(repr=False)
    extent: tuple[int, int]
    where: str = field(repr=False)

    def drawn(self, shape: tuple[int, ...], zoom: float) -> Array:
        from supervision import rle_to_mask

        with entry(self.where):
            whole = rle_to_mask(self.counts, self.extent).astype(np.uint8) * 255
        return cv2.resize(whole, shape[1::-1], interpolation=cv2.INTER_AREA) > 127
