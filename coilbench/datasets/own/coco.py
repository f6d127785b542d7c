"""COCO JSON, with what CVAT and Label Studio make of it."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coilbench.annotation import Annotation, Mask, Polygons
from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, check_count, entries
from coilbench.datasets.own.annotated import (
    boxed,
    check_extent,
    entry,
    folded,
    in_pixels,
    json_of,
    mentions,
    polygons,
    rotated,
    stated_extent,
)
from coilbench.datasets.own.image_lookup import Images, root_of
from coilbench.datasets.own.masks import RunLengths
from coilbench.picture import Box

MARK = b'"categories"'

_LISTS = ("images", "annotations", "categories")


class _Image(NamedTuple):
    """A listed image, and the factors in x and y that bring its polygons to its upright size."""

    file: ImageFile
    polygon_scale: tuple[float, float] | None = None


def is_coco(content: Any) -> bool:
    """Whether parsed JSON has the lists of a COCO dataset."""
    return isinstance(content, dict) and all(isinstance(content.get(k), list) for k in _LISTS)


def describes_subfolders(path: Path) -> bool:
    """Whether a JSON file annotates the images in the folders beside it.

    It does not if it lists none of them, or if the folders are named after its classes: they are
    then class folders, with a file such as `predict` writes. A file that may be a damaged COCO
    file raises a `UserError`.
    """
    if path.stat().st_size and not (mentions(path, MARK) or mentions(path, b'"file_name"')):
        return False
    content = json_of(path)
    if not is_coco(content):
        return False
    images = Images(path.parent, None)
    folders = {folded(each.name) for each in entries(path.parent) if each.is_dir()}
    with entry(path):
        if folders & {folded(str(each["name"])) for each in content["categories"]}:
            return False
        return any(images.has_name(each["file_name"]) for each in content["images"])


def read_coco(path: Path, bits: int | None) -> list[Sample]:
    """The images of a COCO file with their objects, in the file's order."""
    content = json_of(path)
    if not is_coco(content):
        raise UserError(
            f"{path} is not a COCO file: it must hold the lists {', '.join(_LISTS)}.\n"
            "For LabelMe files, give their folder."
        )
    check_count(len(content["images"]), path)
    images = Images(root_of(path.parent), bits)
    classes = _by_id(content["categories"], path, "category")
    files = _files(content, images, path)
    objects = defaultdict(list)
    for number, record in enumerate(content["annotations"], 1):
        with entry(where := _where(path, "annotation", record, number)):
            for key, known in (("image_id", files), ("category_id", classes)):
                if str(record[key]) not in known:
                    raise ValueError(f"its {key} {record[key]} is not listed")
            image, category = str(record["image_id"]), classes[str(record["category_id"])]
            objects[image].append(_object(record, category["name"], files[image], where))
    return [images.sample(image.file, objects[key]) for key, image in files.items()]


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


def _files(content: dict[str, Any], images: Images, path: Path) -> dict[str, _Image]:
    info = content.get("info")
    label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    files: dict[str, _Image] = {}
    seen: dict[Path, str] = {}
    for key, record in _by_id(content["images"], path, "image").items():
        with entry(f"{path}, image id {key}"):
            file = images.find(record["file_name"], path, images.root)
            files[key] = _image(file, record, label_studio)
            if (other := seen.setdefault(file.path, key)) != key:
                raise ValueError(f"image id {other} is the same file, {file.path}")
    images.check_matches(path)
    return files


def _image(file: ImageFile, record: dict[str, Any], label_studio: bool) -> _Image:
    """Check the stated size, which Label Studio takes from before the EXIF orientation.

    Its rectangles are right on the upright image, but it scales polygons by the stated size.
    """
    stated = stated_extent(record.get("width"), record.get("height"))
    width, height = file.header.extent
    if label_studio and stated == file.header.stored_extent != (width, height):
        return _Image(file, (width / stated[0], height / stated[1]))
    check_extent(file, *stated)
    return _Image(file)


def _object(record: dict[str, Any], label: str, image: _Image, where: str) -> Annotation:
    mask = _mask(record.get("segmentation"), image, where)
    if isinstance(mask, Polygons) and (image.polygon_scale or not record.get("bbox")):
        box = in_pixels(Box.around(np.concatenate(mask.parts)))
    else:
        box = in_pixels(_bbox(record.get("bbox")))
    attributes = record["attributes"] if isinstance(record.get("attributes"), dict) else {}
    if mask is None:  # the mask and the bbox of a rotated ellipse are rotated already
        box, mask = rotated(box, attributes.get("rotation"))
    # CVAT sets iscrowd on every mask that it writes as run lengths, and `occluded` on every shape.
    painted = isinstance(mask, RunLengths) and "occluded" in attributes
    crowd = bool(int(record.get("iscrowd") or 0)) and not painted
    return boxed(label, box, image.file, mask, ignored=crowd)


def _bbox(values: Any) -> Box:
    if not values:
        raise ValueError("it has neither a bbox nor a polygon")
    if len(values) != 4 or not np.isfinite(np.array(values, float)).all():
        raise ValueError("its bbox must be four numbers: [left, top, width, height]")
    left, top, width, height = map(float, values)
    return Box(left, top, left + width, top + height)


def _mask(segmentation: Any, image: _Image, where: str) -> Mask | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        if size := segmentation.get("size"):
            check_extent(image.file, width=size[1], height=size[0])
        return RunLengths.of(segmentation["counts"], image.file.header.extent, where)
    mask = polygons(segmentation if isinstance(segmentation[0], list) else [segmentation])
    if mask and image.polygon_scale:
        return polygons(part * image.polygon_scale for part in mask.parts)
    return mask
