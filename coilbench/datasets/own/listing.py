"""CSV listings: a row for each object, or one row without a label for an image without objects."""

import itertools
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import MAX_IMAGES, ImageFile, check_count
from coilbench.datasets.own.csv_rows import BOX_COLUMNS, POSE_COLUMNS, parse_number, read_rows
from coilbench.datasets.own.formats import common
from coilbench.datasets.own.image_lookup import subfolder_tag
from coilbench.datasets.own.paths import fold, parse_path
from coilbench.io.files import shorten_paths
from coilbench.picture import Box, Pose


@dataclass(frozen=True)
class _ListedObject:
    """What one row says of an object. Equal rows of an image are one object."""

    label: str
    angle: float | None
    pose: Pose | None
    box: Box | None
    ignored: bool

    @property
    def kind(self) -> str:
        """What the row gives, in words for a message. An image's rows must all be of one kind."""
        if not self.label:
            return "no label"
        return "a box" if self.box or self.pose else "a label alone"

    def annotation(self, image: ImageFile) -> Annotation:
        box = self.box or (self.pose.box() if self.pose else None)
        if box is None:
            return Annotation(self.label)
        box = common.require_pixels(box)
        result = common.make_annotation(self.label, box, image, None, self.ignored, self.pose)
        if self.pose or self.angle is None or result.box is None:
            return result
        return replace(result, pose=replace(result.box.pose(), angle=self.angle))


def read_listing(path: Path, bits: int | None = None) -> list[Sample]:
    """Return a sample for each image of a listing, in the order of their first rows.

    bits : the bit depth to give the images

    Image paths start from the listing's folder. Each image's cells become its sample's tags.
    """
    rows = list(itertools.islice(read_rows(path), MAX_IMAGES + 1))
    check_count(len(rows), path)
    if not rows:
        raise UserError(f"{path} lists no images below its header.")
    objects: dict[Path, dict[_ListedObject, str]] = defaultdict(dict)  # with the line of each
    cells: dict[Path, dict[str, str]] = defaultdict(dict)  # the first filled cell of each column
    spellings: dict[str, str] = {}
    for line, row in rows:
        where, label = f"{path}, line {line}", row.get("label", "")
        if not row.get("image"):
            raise UserError(f"{where} has no image. Fill in or delete the row.")
        label = spellings.setdefault(unicodedata.normalize("NFC", label), label)
        file = listed_file(row["image"], path.parent)
        row = {column: cell if column == "image" else fold(cell) for column, cell in row.items()}
        objects[file].setdefault(_parse_row(row, label, where), where)
        if row.get("group") and (cells[file].get("group") or row["group"]) != row["group"]:
            raise UserError(f"{where}: {row['image']} is already listed in another group.")
        cells[file] = row | {column: cell for column, cell in cells[file].items() if cell}
    if missing := [row["image"] for file, row in cells.items() if not file.is_file()]:
        raise UserError(
            f"{path} lists images that do not exist: {short_list(missing)}.\n"
            f"Paths are taken from the listing's folder, {path.parent}."
        )
    names = shorten_paths([row["image"] for row in cells.values()], path.parent.absolute())
    one_each = all(len(listed) == 1 and next(iter(listed)).label for listed in objects.values())
    return [
        _sample(name, ImageFile(file, bits), objects[file], cells[file], one_each)
        for name, file in zip(names, objects, strict=True)
    ]


def listed_file(name: str, folder: Path) -> Path:
    """Return the path of the file that a listing in `folder` calls `name`. It may not exist.

    Both encodings of accents are tried, as macOS and other systems differ in them.
    """
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    paths = [folder / parse_path(spelling) for spelling in dict.fromkeys(spellings)]
    return next(filter(Path.is_file, paths), paths[0])


def _parse_row(row: dict[str, str], label: str, where: str) -> _ListedObject:
    angle = parse_number(row, "angle", where)
    x, y, size, width, height = (parse_number(row, column, where) for column in POSE_COLUMNS)
    edges = [edge for name in BOX_COLUMNS if (edge := parse_number(row, name, where)) is not None]
    if len(edges) not in (0, 4):
        raise UserError(f"{where}: a box needs all of {', '.join(BOX_COLUMNS)}.")
    if edges and not label:
        raise UserError(f"{where} has a box and no label. Fill it in, or delete the box.")
    box, pose = Box(*edges) if edges else None, None
    if label and x is not None and y is not None and size is not None:
        pose = Pose(x, y, width or size, height or size, angle or 0)
    ignored = bool(label and parse_number(row, "iscrowd", where)) or label == common.IGNORE_LABEL
    if ignored and not (box or pose):
        raise UserError(f"{where} is to be ignored, but has no box. Add one, or delete the row.")
    return _ListedObject(label, angle, pose, box, ignored)


def _sample(
    name: str,
    image: ImageFile,
    objects: dict[_ListedObject, str],
    cells: dict[str, str],
    one_each: bool,
) -> Sample:
    """Return one image's sample: a labelled image, or a scene with annotations.

    one_each : whether every image of the listing has exactly one object. A pose is then for scoring
        only, and does not make the image a scene.
    """
    first, annotations = next(iter(objects)), []
    for each, where in objects.items():
        if each.kind != first.kind:
            raise UserError(
                f"{where}: {name} is listed both with {first.kind} and with {each.kind}. "
                "Give all its rows the same kind."
            )
        with common.parsing(where):
            annotations += [each.annotation(image)] if each.label else []
    group, tags = cells.get("group") or None, subfolder_tag(image) | cells
    if len(annotations) == 1 and not (first.box or first.ignored) and (one_each or not first.pose):
        position = tuple(annotations) if first.pose else ()
        return Sample(name, first.label, image, first.angle, position, group, tags)
    angle = first.angle if first.box and len(annotations) == 1 else None
    return Sample(name, "", image, angle, tuple(annotations), group, tags)
