"""CSV listings: a row for each object, or one with no label for an image of nothing known."""

import itertools
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, check_count
from coilbench.datasets.own.annotated import IGNORE_LABEL, boxed, entry, folded, in_pixels
from coilbench.datasets.own.csv_rows import BOX_COLUMNS, POSE_COLUMNS, number, rows_of
from coilbench.datasets.own.image_lookup import subfolder_tag
from coilbench.io.files import shortened
from coilbench.picture import Box, Pose

_ACCENT_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


@dataclass(frozen=True)
class _Object:
    """What one row says of an object."""

    label: str
    angle: float | None
    pose: Pose | None
    box: Box | None
    ignored: bool

    def annotation(self, image: ImageFile) -> Annotation:
        box = self.box or (self.pose.box() if self.pose else None)
        if box is None:
            return Annotation(self.label)
        found = boxed(self.label, in_pixels(box), image, None, self.ignored, self.pose)
        if self.pose or self.angle is None or found.box is None:
            return found
        return replace(found, pose=replace(found.box.pose(), angle=self.angle))


def read_listing(path: Path, bits: int | None = None) -> list[Sample]:
    """The listed samples, with image paths taken from the listing's folder.

    Where each image has one object, its `x,y,size` is for scoring alone.
    """
    for count, _ in enumerate(rows_of(path), 1):  # before any file is looked for
        check_count(count, path)
    objects: dict[Path, dict[_Object, str]] = defaultdict(dict)  # with where each is listed
    cells: dict[Path, dict[str, str]] = defaultdict(dict)
    spelling: dict[str, str] = {}
    for line, row in rows_of(path):
        where, label = f"{path}, line {line}", row.get("label", "")
        if not row.get("image"):
            raise UserError(f"{where} has no image. Fill in or delete the row.")
        label = spelling.setdefault(unicodedata.normalize("NFC", label), label)
        file = listed_file(row["image"], path.parent)
        row = {name: cell if name == "image" else folded(cell) for name, cell in row.items()}
        objects[file].setdefault(_object(row, label, where), where)
        if row.get("group") and (cells[file].get("group") or row["group"]) != row["group"]:
            raise UserError(f"{where}: {row['image']} is already listed in another group.")
        cells[file] = row | {column: cell for column, cell in cells[file].items() if cell}
    if not objects:
        raise UserError(f"{path} lists no images below its header.")
    if missing := [row["image"] for file, row in cells.items() if not file.is_file()]:
        raise UserError(
            f"{path} lists images that do not exist: {short_list(missing)}.\n"
            f"Paths are taken from the listing's folder, {path.parent}."
        )
    names = shortened([row["image"] for row in cells.values()], path.parent.absolute())
    one_each = all(len(listed) == 1 and next(iter(listed)).label for listed in objects.values())
    return [
        _sample(name, ImageFile(file, bits), objects[file], cells[file], one_each)
        for name, file in zip(names, objects, strict=True)
    ]


def listed_file(name: str, folder: Path) -> Path:
    """A listed file. macOS and other systems spell an accent in different code points."""
    name = name.replace("\\", "/")
    spellings = (folder / unicodedata.normalize(form, name) for form in _ACCENT_FORMS)
    return next(filter(Path.is_file, itertools.chain([folder / name], spellings)), folder / name)


def _object(row: dict[str, str], label: str, where: str) -> _Object:
    angle = number(row, "angle", where)
    x, y, size, width, height = (number(row, column, where) for column in POSE_COLUMNS)
    edges = [edge for column in BOX_COLUMNS if (edge := number(row, column, where)) is not None]
    if len(edges) not in (0, 4):
        raise UserError(f"{where}: a box needs all of {', '.join(BOX_COLUMNS)}.")
    if edges and not label:
        raise UserError(f"{where} has a box and no label. Fill it in, or delete the box.")
    box, pose = Box(*edges) if edges else None, None
    if label and x is not None and y is not None and size is not None:
        pose = Pose(x, y, width or size, height or size, angle or 0)
    ignored = bool(label and number(row, "iscrowd", where)) or label == IGNORE_LABEL
    if ignored and not (box or pose):
        raise UserError(f"{where} is to be ignored, but has no box. Add one, or delete the row.")
    return _Object(label, angle, pose, box, ignored)


def _sample(
    name: str, image: ImageFile, listed: dict[_Object, str], cells: dict[str, str], one_each: bool
) -> Sample:
    first, annotations = next(iter(listed)), []
    for each, where in listed.items():
        if _kind(each) != _kind(first):
            raise UserError(
                f"{where}: {name} is listed both with {_kind(first)} and with {_kind(each)}. "
                "Give all its rows the same kind."
            )
        with entry(where):
            annotations += [each.annotation(image)] if each.label else []
    group, tags = cells.get("group") or None, subfolder_tag(image) | cells
    if len(annotations) == 1 and not (first.box or first.ignored) and (one_each or not first.pose):
        answer = annotations[0] if first.pose else None
        return Sample(
            name, first.label, image, first.angle, (answer,) if answer else (), group, tags
        )
    angle = first.angle if first.box and len(annotations) == 1 else None
    return Sample(name, "", image, angle, tuple(annotations), group, tags=tags)


def _kind(listed: _Object) -> str:
    if not listed.label:
        return "no label"
    return "a box" if listed.box or listed.pose else "a label alone"
