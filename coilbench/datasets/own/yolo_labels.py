"""The rows of YOLO label files: a class number, then normalised coordinates.

A row holds a box (centre, width and height), a polygon, or a box followed by keypoints. Only a
data.yaml can state which, so the last two are otherwise told apart over all the rows of a split.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.annotated import (
    NORMALISED_BELOW,
    boxed,
    content_of,
    entry,
    lines_of,
    polygons,
)
from coilbench.picture import Array, Box

_FIRST_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+\d.eE]+){4}")
_BOX_VALUES = 4
_VISIBILITY_FLAGS = (0, 1, 2)  # of a keypoint: unlabelled, hidden, visible
_TOLERANCE = 0.02  # of the image's side: how far a keypoint may stray from its box
_MOST_STRAY_KEYPOINTS = 0.1  # the share that may lie further out


class Row(NamedTuple):
    """One object of a label file. `where` names its file and line."""

    where: str
    class_id: float
    values: Array

    @property
    def is_box(self) -> bool:
        """Whether it holds a box alone, or a box and a detector's confidence."""
        return len(self.values) <= _BOX_VALUES + 1


def is_label_file(file: Path) -> bool:
    """Whether a text file starts with a row of labels."""
    return file.is_file() and bool(_FIRST_ROW.match(content_of(file)))


def rows_of(file: Path) -> list[Row]:
    """A file's rows. One that repeats an earlier row is dropped, as Ultralytics does."""
    rows: dict[bytes, Row] = {}
    for number, line in enumerate(lines_of(file), 1):
        if line:
            with entry(where := f"{file}, line {number}"):
                numbers = np.array(line.split(), float)
                if len(numbers) <= _BOX_VALUES:
                    raise ValueError(
                        "it must be a class number, then a box of four values or a polygon"
                    )
            rows.setdefault(numbers.tobytes(), Row(where, float(numbers[0]), numbers[1:]))
    return list(rows.values())


def annotation(row: Row, classes: Mapping[int, str], image: ImageFile, pose: bool) -> Annotation:
    """A row's object, in pixels. In a `pose` set, the keypoints after its box are dropped."""
    with entry(row.where):
        if not row.class_id.is_integer() or int(row.class_id) not in classes:
            raise ValueError(f"the class number {row.class_id:g} has no name")
        points = _points(row.values[:_BOX_VALUES] if pose or row.is_box else row.values)
        if np.abs(points).max() >= NORMALISED_BELOW:
            raise ValueError("its values must be shares of the image's sides, from 0 to 1")
        label, points = classes[int(row.class_id)], points * image.header.extent
        if pose or row.is_box:
            centre, size = points
            return boxed(label, [*centre - size / 2, *centre + size / 2], image)
        return boxed(label, Box.around(points), image, polygons([points]))


def have_visibility_flags(rows: Sequence[Row]) -> bool:
    """Whether all the rows that are longer than a box continue with keypoints (x, y, flag)."""
    tails = (row.values[_BOX_VALUES:] for row in rows if not row.is_box)
    return all(len(t) % 3 == 0 and np.isin(t[2::3], _VISIBILITY_FLAGS).all() for t in tails)


def refuse_possible_keypoints(rows: Sequence[Row]) -> None:
    """Refuse rows that make sense as boxes with keypoints in them, and little sense as polygons."""
    long = [row for row in rows if not row.is_box]
    if len({len(row.values) for row in long}) != 1:  # all of a pose set's rows are equally long
        return
    table = np.array([row.values for row in long])
    if not any(_fit_keypoints(table, dimensions) for dimensions in (2, 3)):
        return
    if odd := next((row for row in long if _is_odd_polygon(_points(row.values))), None):
        raise UserError(
            f"{odd.where} could be a polygon, or a box followed by keypoints.\nAdd a data.yaml "
            "with the class `names`, and with `kpt_shape` if they are keypoints."
        )


def _points(values: Array) -> Array:
    """(n, 2), without the confidence that a detector may have appended."""
    return values[: len(values) // 2 * 2].reshape(-1, 2)


def _fit_keypoints(table: Array, dimensions: int) -> bool:
    """Whether each row of a table starts with a box in the image that holds the row's points."""
    if (table.shape[1] - _BOX_VALUES) % dimensions:
        return False
    centres, halves = table[:, None, :2], table[:, None, 2:_BOX_VALUES] / 2
    keypoints = table[:, _BOX_VALUES:].reshape(len(table), -1, dimensions)[..., :2]
    labelled = (keypoints > 0).any(axis=-1)
    stray = labelled & (np.abs(keypoints - centres) > halves + _TOLERANCE).any(axis=-1)
    in_image = (np.abs(centres - 0.5) + halves <= 0.5 + _TOLERANCE).all()
    return bool(in_image and stray.sum() <= _MOST_STRAY_KEYPOINTS * labelled.sum())


def _is_odd_polygon(points: Array) -> bool:
    """Whether a polygon crosses itself, or its second vertex lies apart, as a box's size would."""
    if len(points) == 4 and np.allclose(points[0] + points[2], points[1] + points[3], atol=1e-3):
        return False  # a rotated rectangle
    if (np.abs(points[1] - points[0]) > points[1] / 2).any():
        return True
    edges, offsets = np.roll(points, -1, axis=0) - points, points[None] - points[:, None]
    sides = edges[:, None, 0] * offsets[..., 1] - edges[:, None, 1] * offsets[..., 0]
    straddles = sides * np.roll(sides, -1, axis=1) < 0  # [i, j]: edge j crosses edge i's line
    return bool((straddles & straddles.T).any())
