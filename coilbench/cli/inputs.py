"""What `predict` is given: images, videos, folders, listings, and paths on standard input."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.images import check_count, find_images, is_our_svg, walk_files
from coilbench.datasets.own.csv_rows import rows_of
from coilbench.datasets.own.listing import listed_file
from coilbench.picture import Detection

if TYPE_CHECKING:
    from coilbench.io.video import Frame

STANDARD_INPUT = "-"

_VIDEOS = ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .mts .m2ts .ts .3gp .wmv .flv .ogv"
_LISTINGS = (".csv", ".tsv")
_LONGEST_LINE = 65_536

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """An image or a video.

    name : for the rows: as it was typed or listed, or as it is reached from its folder
    below : its path under a folder of drawings
    """

    name: str
    path: Path
    below: Path

    @property
    def is_video(self) -> bool:
        return _is_video(self.path.name)


@dataclass(frozen=True)
class Answered:
    """An image or a frame, with its upright width and height, and the objects in it."""

    source: Input
    extent: tuple[int, int]
    objects: Sequence[Detection]
    frame: "Frame | None" = None


def input_groups(
    arguments: Sequence[str], drawn: Path | None, failures: list[UserError]
) -> Iterator[list[Input]]:
    """Those of all the arguments; then those of standard input, as they arrive."""

    def group(words: Iterable[str]) -> list[Input]:
        found = []
        for word in words:
            try:
                found += _inputs(word, drawn)
            except UserError as error:
                failures.append(error)
        return found

    if typed := group(word for word in arguments if word != STANDARD_INPUT):
        yield list({(each.name, each.path): each for each in typed}.values())
    if STANDARD_INPUT in arguments:
        yield from filter(None, map(group, _arriving_lines()))


def _arriving_lines() -> Iterator[list[str]]:
    """As many at a time as are there, so that a slow producer gets each answer at once."""
    rest = b""
    while chunk := sys.stdin.buffer.read1():  # type: ignore[union-attr]
        *lines, rest = (rest + chunk).split(b"\n")
        if b"\0" in chunk or len(rest) > _LONGEST_LINE:
            raise UserError("Standard input must be text in UTF-8, with one path on each line.")
        yield _paths(lines)
    yield _paths([rest])


def _paths(lines: Iterable[bytes]) -> list[str]:
    """Spaces and quotes around a path are dropped, unless they are part of a file's name."""
    texts = (os.fsdecode(line).lstrip("\ufeff").rstrip("\r") for line in lines)
    return [t if os.path.lexists(t) else t.strip().strip('"') for t in texts if t.strip()]


def _inputs(word: str, drawn: Path | None) -> list[Input]:
    path = Path(word)
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        return _in_folder(word, drawn)
    if path.suffix.lower() in _LISTINGS and path.exists():
        return _listed(path)
    return [Input(word, path, Path(path.name))]


def _in_folder(word: str, drawn: Path | None) -> list[Input]:
    root = Path(word)
    found = [path for path in find_images(root) if not is_our_svg(path)]
    videos = walk_files(root, _is_video)
    if drawn and root.resolve() in drawn.resolve().parents:  # not our own earlier drawings
        found = [path for path in found if drawn.resolve() not in path.resolve().parents]
    if videos:
        log.info("Passing over videos, which are read only by name: %s", short_list(videos))
    if not found:
        raise UserError(f"{word} holds no images.")
    return [
        Input(os.path.join(word, below), root / below, below)  # noqa: PTH118 (keeps "./" as typed)
        for below in (path.relative_to(root) for path in found)
    ]


def _listed(listing: Path) -> list[Input]:
    """Each file of the column `image` once."""
    found: dict[Path, Input] = {}
    for line, row in rows_of(listing, ["image"]):
        if not (name := row.get("image")):
            raise UserError(f"{listing}, line {line} has no image. Fill in or delete the row.")
        path, written = listed_file(name, listing.parent), Path(name.replace("\\", "/"))
        outside = written.anchor or ".." in written.parts
        found.setdefault(path, Input(name, path, Path(path.name) if outside else written))
        check_count(len(found), listing)
    if not found:
        raise UserError(f"{listing} lists no images below its header.")
    return list(found.values())


def _is_video(name: str) -> bool:
    return Path(name).suffix.lower() in _VIDEOS.split()
