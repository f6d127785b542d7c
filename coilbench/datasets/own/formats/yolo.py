"""YOLO's three kinds of file: label files, lists of class names, and Ultralytics' data.yaml.

Each row of a label file is a class id and then normalised coordinates: a box (centre, width and
height), a polygon, or a box followed by keypoints. Only a data.yaml can state that there are
keypoints. Without one, they are told from polygons over all the rows of a split.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.datasets.images import ImageFile, find_images, is_image
from coilbench.datasets.own import paths
from coilbench.datasets.own.formats import common
from coilbench.datasets.own.formats.common import load_lines, parsing
from coilbench.datasets.own.image_lookup import ImageIndex
from coilbench.datasets.own.paths import IMAGE_FOLDERS, SPLIT_NAMES, fold, parse_path
from coilbench.io.yaml_files import read_yaml
from coilbench.picture import Array, Box

_FIRST_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+\d.eE]+){4}")
_BOX_VALUES = 4

# Telling keypoints from polygons
_VISIBILITY_FLAGS = (0, 1, 2)  # of a keypoint: unlabelled, hidden, visible
_KEYPOINT_TOLERANCE = 0.02  # how far outside its box a keypoint may lie, in normalised coordinates
_MAX_STRAY_KEYPOINTS = 0.1  # the fraction of the keypoints that may lie further out

# data.yaml
_NO_VALUE: tuple[object, ...] = ("", "null", "~", [])
_MAX_CLASSES = 100_000  # far above any real set, so that a mistyped `nc` cannot fill the memory


class LabelRow(NamedTuple):
    """One row of a label file. `where` names its file and line. `values` follow the class id."""

    where: str
    class_id: float
    values: Array

    @property
    def is_box(self) -> bool:
        """Whether it holds a box alone, or a box and a detector's confidence."""
        return len(self.values) <= _BOX_VALUES + 1

    def annotation(self, names: Mapping[int, str], image: ImageFile, keypoints: bool) -> Annotation:
        """Return the row's object, in the pixels of `image`.

        names : the class names by id
        keypoints : whether values after a box are keypoints, which are dropped, or else a polygon
        """
        with parsing(self.where):
            if not self.class_id.is_integer() or int(self.class_id) not in names:
                raise ValueError(f"the class number {self.class_id:g} has no name")
            is_box = keypoints or self.is_box
            points = _points(self.values[:_BOX_VALUES] if is_box else self.values)
            if np.abs(points).max() >= common.MAX_NORMALISED:
                raise ValueError("its values must be normalised by the image's size, from 0 to 1")
            label, points = names[int(self.class_id)], points * image.header.extent
            if is_box:
                centre, size = points
                corners = [*centre - size / 2, *centre + size / 2]
                return common.make_annotation(label, corners, image)
            mask = common.polygon_mask([points])
            return common.make_annotation(label, Box.around(points), image, mask)


def is_label_file(file: Path) -> bool:
    """Whether a text file starts with a row of labels."""
    return file.is_file() and bool(_FIRST_ROW.match(common.load_bytes(file)))


def read_label_file(file: Path) -> list[LabelRow]:
    """Return a file's rows. One that repeats an earlier row is dropped, as Ultralytics does."""
    rows: dict[bytes, LabelRow] = {}
    for number, line in load_lines(file).items():
        with parsing(where := f"{file}, line {number}"):
            values = np.array(line.split(), float)
            if len(values) <= _BOX_VALUES:
                raise ValueError(
                    "it must be a class number, then a box of four values or a polygon"
                )
        rows.setdefault(values.tobytes(), LabelRow(where, float(values[0]), values[1:]))
    return list(rows.values())


def read_class_list(file: Path) -> dict[int, str]:
    """Return the names in a file such as classes.txt by class id, which counts lines from 0."""
    return {number - 1: name for number, name in load_lines(file).items()}


def has_keypoints(rows: Sequence[LabelRow], data_yaml: "DataYaml | None") -> bool:
    """Whether the rows of a split that are longer than a box hold keypoints, and not polygons.

    They do if the data.yaml says so, or if each continues with (x, y, visibility flag). Without a
    data.yaml, rows that fit keypoints well and polygons badly raise a `UserError`.
    """
    rows = [row for row in rows if not row.is_box]
    tails = (row.values[_BOX_VALUES:] for row in rows)
    if all(len(tail) % 3 == 0 and np.isin(tail[2::3], _VISIBILITY_FLAGS).all() for tail in tails):
        return True
    if data_yaml:
        return "kpt_shape" in data_yaml.content
    if len({len(row.values) for row in rows}) > 1:  # rows with keypoints are all equally long
        return False
    table = np.array([row.values for row in rows])
    if any(_fits_keypoints(table, dimensions) for dimensions in (2, 3)):
        for row in rows:
            if _is_unlikely_polygon(_points(row.values)):
                raise UserError(
                    f"{row.where} could be a polygon, or a box followed by keypoints.\nAdd a "
                    "data.yaml with the class `names`, and with `kpt_shape` if they are keypoints."
                )
    return False


def _points(values: Array) -> Array:
    """Return the values as points (n, 2), without a confidence that a detector has appended."""
    return values[: len(values) // 2 * 2].reshape(-1, 2)


def _fits_keypoints(table: Array, dimensions: int) -> bool:
    """Whether each row is a box inside the image, then keypoints of `dimensions` values in it."""
    if (table.shape[1] - _BOX_VALUES) % dimensions:
        return False
    centres, halves = table[:, None, :2], table[:, None, 2:_BOX_VALUES] / 2
    keypoints = table[:, _BOX_VALUES:].reshape(len(table), -1, dimensions)[..., :2]
    labelled = (keypoints > 0).any(axis=-1)
    stray = labelled & (np.abs(keypoints - centres) > halves + _KEYPOINT_TOLERANCE).any(axis=-1)
    in_image = (np.abs(centres - 0.5) + halves <= 0.5 + _KEYPOINT_TOLERANCE).all()
    return bool(in_image and stray.sum() <= _MAX_STRAY_KEYPOINTS * labelled.sum())


def _is_unlikely_polygon(points: Array) -> bool:
    """Whether a polygon (n, 2) crosses itself, or has its second vertex far from its first.

    Both happen when a box's centre and size are misread as two vertices.
    """
    if len(points) == 4 and np.allclose(points[0] + points[2], points[1] + points[3], atol=1e-3):
        return False  # a rotated rectangle
    if (np.abs(points[1] - points[0]) > points[1] / 2).any():
        return True
    edges, offsets = np.roll(points, -1, axis=0) - points, points[None] - points[:, None]
    sides = edges[:, None, 0] * offsets[..., 1] - edges[:, None, 1] * offsets[..., 0]
    straddles = sides * np.roll(sides, -1, axis=1) < 0  # [i, j]: edge j crosses edge i's line
    return bool((straddles & straddles.T).any())


class _PathBase(NamedTuple):
    """Where the paths in a data.yaml start from.

    stale_prefix : leading folders of those paths that no longer exist, as the set has been moved
    """

    folder: Path
    stale_prefix: tuple[str, ...]

    def resolve(self, stated: str) -> Path | None:
        """Return the existing file or folder that a stated path refers to, or None."""
        parts = _without_parents(stated)
        attempts = [parse_path(stated).parts, parts]
        if parts[: len(self.stale_prefix)] == self.stale_prefix:
            attempts.append(parts[len(self.stale_prefix) :])
        return next(filter(Path.exists, (self.folder.joinpath(*each) for each in attempts)), None)


@dataclass
class DataYaml:
    """Ultralytics' data.yaml, which names a set's classes and may give the paths of its splits."""

    path: Path

    @cached_property
    def content(self) -> dict[str, Any]:
        """The file's keys, with every scalar as text, so that a class 007 keeps its name."""
        return read_yaml(self.path, as_text=True)

    def class_names(self) -> dict[int, str]:
        """Return the names by id. With only a count `nc`, they are class_0, class_1 and so on."""
        names = self.content.get("names", "")
        if names in _NO_VALUE and "nc" in self.content:
            with parsing(f"{self.path}, nc"):
                count = min(int(float(self.content["nc"])), _MAX_CLASSES)
            return {class_id: f"class_{class_id}" for class_id in range(count)}
        if not (names and isinstance(names, list | dict)):
            raise UserError(
                f"{self.path} is not a YOLO data.yaml: it lacks the list of class `names`."
            )
        with parsing(f"{self.path}, names"):
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            return {int(class_id): name for class_id, name in pairs}

    def splits(self) -> dict[str, list[Path]]:
        """Return the images of each split that the file gives. A missing path is a `UserError`."""
        stated = {
            key: list(map(str, value if isinstance(value, list) else [value]))
            for key, value in self.content.items()
            if key in SPLIT_NAMES and value not in _NO_VALUE
        }
        if not stated:
            return {}
        base = self._path_base((stated.get("train") or next(iter(stated.values())))[0])
        splits = {}
        for key, values in stated.items():
            images: list[Path] = []
            for value in values:
                if (path := base.resolve(value)) is None:
                    raise UserError(
                        f"{self.path} gives `{key}: {value}`, which is not there.\nCorrect the "
                        "path, or delete the line if the set has no such split."
                    )
                images += _list_images(path, base.folder)
            splits[SPLIT_NAMES[key]] = list(dict.fromkeys(images))
        return splits

    def _path_base(self, first: str) -> _PathBase:
        """Return the base from which the `first` training path exists. It serves all the splits.

        Exports start their paths with folders that are no longer there, such as /content/parts or
        data/. A split's own folder is never dropped: train/images does not mean images.
        """
        here, parts = self.path.parent, _without_parents(first)
        folders = [here / parse_path(str(self.content.get("path") or "")), here]
        prefixes = [
            parts[:count]
            for count in range(1, len(parts))
            if fold(parts[count - 1]) not in {*SPLIT_NAMES, *IMAGE_FOLDERS}
            if paths.is_absolute_or_url(first) or fold("/".join(parts[count:])) not in IMAGE_FOLDERS
        ]
        bases = [_PathBase(folder, prefix) for prefix in [(), *prefixes] for folder in folders]
        return next((base for base in bases if base.resolve(first)), bases[0])


def _without_parents(stated: str) -> tuple[str, ...]:
    """Return a path's parts without the "../" that Roboflow puts in front, as Ultralytics does."""
    return tuple(part for part in parse_path(stated).parts if part != "..")


def _list_images(path: Path, root: Path) -> list[Path]:
    """Return the images of a folder, the images that a text file lists, or a single image."""
    if path.is_dir():
        return find_images(path)
    if is_image(path.name):
        return [path]
    index, images = ImageIndex(root), []
    for number, line in load_lines(path).items():
        with parsing(f"{path}, line {number}"):
            images.append(index.find(line, path, path.parent).path)
    index.check_matches(path)
    return images
