"""What the annotation formats share: reading files, reporting errors, and validating objects."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coilbench.annotation import Annotation, Mask, Polygons
from coilbench.checks.errors import UserError
from coilbench.datasets.images import ImageFile
from coilbench.picture import Box, Pose

MAX_FILE_BYTES = 2**30

IGNORE_LABEL = "__ignore__"
"""LabelMe's name for a region of no class. Converters carry it into the other formats."""

MAX_NORMALISED = 2
"""Normalised coordinates stay below this, even where a centre and a width are added up."""


@contextmanager
def parsing(where: object) -> Iterator[None]:
    """Turn what malformed input raises into a `UserError` that names the file or entry `where`."""
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"{where} lacks {error}. Correct it.") from error
    except UnicodeError as error:
        raise UserError(f"{where} is not UTF-8 text. Save it as that.") from error
    except (ValueError, SyntaxError, OverflowError, RecursionError) as error:
        raise UserError(f"{where}: {str(error).rstrip('.')}. Correct it.") from error
    except (TypeError, AttributeError, IndexError) as error:
        raise UserError(f"{where} is not laid out as its format asks ({error}).") from error


def load_bytes(path: Path) -> bytes:
    """Read an annotation file, or raise a `UserError` if it exceeds `MAX_FILE_BYTES`."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
    return path.read_bytes()


def load_json(path: Path) -> Any:
    """Parse a JSON file, or raise a `UserError` that names it."""
    with parsing(path):
        return json.loads(load_bytes(path))


def load_lines(path: Path) -> dict[int, str]:
    """Return the non-blank lines of a UTF-8 text file, stripped, by their line number from 1."""
    with parsing(path):
        lines = map(str.strip, load_bytes(path).decode("utf-8-sig").splitlines())
    return {number: line for number, line in enumerate(lines, 1) if line}


def has_marker(path: Path, marker: bytes) -> bool:
    """Whether an ASCII regular expression matches in a file, which tells its format cheaply.

    Zero bytes are dropped first, as JSON and XML files may be UTF-16.
    """
    return bool(re.search(marker, load_bytes(path).replace(b"\0", b"")))


def parse_label(label: object) -> str:
    """Return a class name in its normal form, or raise a `ValueError` if it is invalid."""
    name = unicodedata.normalize("NFC", str(label).strip())
    if not isinstance(label, str | int) or not name:
        raise ValueError("it has no class name")
    if re.search(r"[\x00-\x1f]", name):
        raise ValueError(f"its class name {label!r} holds a control character")
    return name


def make_annotation(
    label: object,
    corners: Sequence[float],
    image: ImageFile,
    mask: Mask | None = None,
    ignored: bool = False,
    pose: Pose | None = None,
) -> Annotation:
    """Validate an object, and return it with its box clipped to the image.

    label : its class name. `IGNORE_LABEL` gives an ignored region with an empty label.
    corners : x, y, x, y of any two opposite corners of its box, in pixels
    mask, ignored, pose : as for `Annotation`

    Raises a `ValueError` if the label or the box is invalid.
    """
    name = parse_label(label)
    if not np.isfinite(corners).all():
        raise ValueError("its box is not made of numbers")
    unclipped, (width, height) = Box.around(np.reshape(corners, (2, 2))), image.header.extent
    box = unclipped.clipped((width, height)).rounded(2)
    if not (unclipped.width and unclipped.height):
        raise ValueError("its box has no area")
    if not (box.width and box.height):
        raise ValueError(f"its box lies outside {image.path.name}, which is {width} × {height}")
    if name == IGNORE_LABEL:
        return Annotation("", box, mask=mask, ignored=True)
    return Annotation(name, box, pose, mask, ignored)


def require_pixels(box: Box) -> Box:
    """Return the box, or raise a `ValueError` if its coordinates look normalised."""
    if all(abs(edge) < MAX_NORMALISED for edge in box) and box.width and box.height:
        raise ValueError(
            "its coordinates look normalised, from 0 to 1, but they must be pixels: multiply them "
            "by the image's width and height"
        )
    return box


def rotate_box(box: Box, rotation: Any) -> tuple[Box, Polygons | None]:
    """Apply CVAT's `rotation` attribute: degrees clockwise about the box's centre.

    Returns the axis-aligned box around the rotated rectangle, and the rectangle as a mask. Without
    a rotation, it returns the same box and no mask.
    """
    degrees = float(rotation or 0)
    if not math.isfinite(degrees):
        raise ValueError("its rotation is not a number")
    if degrees % 360 == 0:
        return box, None
    pose = replace(box.pose(), angle=-degrees)
    return pose.box(), polygon_mask([pose.corners()])


def polygon_mask(polygons: Iterable[Any]) -> Polygons | None:
    """Return the mask of polygons, each (n, 2) or flat, or None if none has three vertices."""
    arrays = [np.asarray(polygon, np.float32).reshape(-1, 2) for polygon in polygons]
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("its polygon is not made of numbers")
    closed = tuple(array for array in arrays if len(array) > 2)
    return Polygons(closed) if closed else None


def parse_extent(width: Any, height: Any) -> tuple[int, int]:
    """Return an image's stated width and height as integers, with 0 for a missing one."""
    return round(float(width or 0)), round(float(height or 0))


def check_extent(image: ImageFile, width: Any, height: Any) -> None:
    """Raise a `ValueError` if an annotation states a size that is not its image's."""
    stated, actual = parse_extent(width, height), image.header.extent
    if all(stated) and stated != actual:
        raise ValueError(
            f"it was drawn on {stated[0]} × {stated[1]} pixels, but {image.path.name} is "
            f"{actual[0]} × {actual[1]} when upright"
        )
