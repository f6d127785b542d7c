"""What the annotation formats share: reading their files, and checking their entries."""

import json
import logging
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

# Normalised coordinates stay below this, even where a centre and a width are added up.
NORMALISED_BELOW = 2

log = logging.getLogger(__name__)


@contextmanager
def entry(where: object) -> Iterator[None]:
    """Turns what a malformed entry raises into a `UserError` that names it."""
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


def content_of(path: Path) -> bytes:
    """An annotation file, unless it is past the limit."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
    return path.read_bytes()


def json_of(path: Path) -> Any:
    with entry(path):
        return json.loads(content_of(path))


def lines_of(path: Path) -> list[str]:
    """The lines of a UTF-8 text file, without the spaces around them."""
    with entry(path):
        return [line.strip() for line in content_of(path).decode("utf-8-sig").splitlines()]


def child_named(folder: Path, name: str) -> Path | None:
    """The file or folder at the relative path `name`, in whatever case it is spelt, or None."""
    for part in name.split("/"):
        if (folder / part).exists():
            folder /= part
            continue
        inside = folder.iterdir() if folder.is_dir() else ()
        if not (matching := [each for each in inside if folded(each.name) == folded(part)]):
            return None
        folder = min(matching)
    return folder


def mentions(path: Path, word: bytes) -> bool:
    """Whether a file holds an ASCII word. JSON and XML may be UTF-16, which pads it with zeros."""
    return word in content_of(path).replace(b"\0", b"")


def boxed(
    label: object,
    corners: Sequence[float],
    image: ImageFile,
    mask: Mask | None = None,
    ignored: bool = False,
    pose: Pose | None = None,
) -> Annotation:
    """An object between two opposite corners, cut to its image. Raises a `ValueError`.

    The label `IGNORE_LABEL` gives an ignored region, whose label is empty.
    """
    if not isinstance(label, str | int) or not str(label).strip():
        raise ValueError("it has no class name")
    if re.search(r"[\x00-\x1f]", str(label).strip()):
        raise ValueError(f"its class name {label!r} holds a control character")
    if not np.isfinite(corners).all():
        raise ValueError("its box is not made of numbers")
    whole, (width, height) = Box.around(np.reshape(corners, (2, 2))), image.header.extent
    box = whole.clipped((width, height)).rounded(2)
    if not (whole.width and whole.height):
        raise ValueError("its box has no area")
    if not (box.width and box.height):
        raise ValueError(f"its box lies outside {image.path.name}, which is {width} × {height}")
    name = unicodedata.normalize("NFC", str(label).strip())
    if name == IGNORE_LABEL:
        return Annotation("", box, mask=mask, ignored=True)
    return Annotation(name, box, pose, mask, ignored)


def in_pixels(box: Box) -> Box:
    """The box, unless its coordinates are normalised where the format asks for pixels."""
    if all(abs(edge) < NORMALISED_BELOW for edge in box) and box.width and box.height:
        raise ValueError(
            "its coordinates look like shares of the image's sides, from 0 to 1, but they must be "
            "pixels: multiply them by the image's width and height"
        )
    return box


def rotated(box: Box, rotation: Any) -> tuple[Box, Polygons | None]:
    """Apply CVAT's `rotation` attribute: degrees clockwise about the box's centre.

    Returns the upright box around the rotated rectangle, and the rectangle as a mask. Without a
    rotation, it returns the same box and no mask.
    """
    degrees = float(rotation or 0)
    if not math.isfinite(degrees):
        raise ValueError("its rotation is not a number")
    if degrees % 360 == 0:
        return box, None
    pose = replace(box.pose(), angle=-degrees)
    return pose.box(), polygons([pose.corners()])


def polygons(parts: Iterable[Any]) -> Polygons | None:
    """The mask of lists of vertices. Those with fewer than three enclose nothing."""
    arrays = [np.asarray(part, np.float32).reshape(-1, 2) for part in parts]
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("its polygon is not made of numbers")
    closed = tuple(array for array in arrays if len(array) > 2)
    return Polygons(closed) if closed else None


def stated_extent(width: Any, height: Any) -> tuple[int, int]:
    """An image's width and height as an annotation states them, with 0 for a missing one."""
    return round(float(width or 0)), round(float(height or 0))


def check_extent(image: ImageFile, width: Any, height: Any) -> None:
    """Refuse coordinates that were drawn on another size of the image. Some tools state none."""
    stated, actual = stated_extent(width, height), image.header.extent
    if all(stated) and stated != actual:
        raise ValueError(
            f"it was drawn on {stated[0]} × {stated[1]} pixels, but {image.path.name} is "
            f"{actual[0]} × {actual[1]} when upright"
        )


def note_unannotated(count: int, where: Path) -> None:
    """Tell the user how many images count as empty for lack of an annotation file."""
    if count:
        log.info("%d images in %s have no annotation file, and count as empty", count, where)


def folded(name: str) -> str:
    """The same for spellings that differ only in case, or in the coding of an accent."""
    return unicodedata.normalize("NFC", name).casefold()
