"""Expanding `predict`'s arguments and standard input into image and video files."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.images import check_count, find_images, is_our_svg, walk_files
from coilbench.datasets.own.csv_rows import read_rows
from coilbench.datasets.own.listing import listed_file

STANDARD_INPUT = "-"

_VIDEO_SUFFIXES = ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .mts .m2ts .ts .3gp .wmv .flv .ogv"
_LISTING_SUFFIXES = (".csv", ".tsv")
_MAX_LINE_BYTES = 65_536  # standard input with a longer line is not a list of paths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputFile:
    """An image or a video to predict on.

    name : what the output calls it: the path as it was typed or listed, or as it is reached from
        the folder that was given
    drawing_path : where its drawing goes, relative to the folder of `--draw`
    """

    name: str
    path: Path
    drawing_path: Path

    @property
    def is_video(self) -> bool:
        return _is_video(self.path.name)


def input_groups(
    arguments: Sequence[str], drawings_folder: Path | None, failures: list[UserError]
) -> Iterator[list[InputFile]]:
    """Yield the files of all the arguments as one group, then those of standard input in groups.

    arguments : paths of images, videos, folders and listings, or `STANDARD_INPUT`
    drawings_folder : that of `--draw`, which is skipped where it lies inside an input folder
    failures : collects an error for each folder or listing that cannot be read
    """

    def expand_all(paths: Iterable[str]) -> list[InputFile]:
        files = []
        for path in paths:
            try:
                files += _expand(path, drawings_folder)
            except UserError as error:
                failures.append(error)
        return files

    if files := expand_all(path for path in arguments if path != STANDARD_INPUT):
        yield list({(file.name, file.path): file for file in files}.values())
    if STANDARD_INPUT in arguments:
        yield from filter(None, map(expand_all, _piped_paths()))


def _piped_paths() -> Iterator[list[str]]:
    """Yield whatever paths have arrived on standard input, without waiting for more."""
    unfinished = b""
    while chunk := sys.stdin.buffer.read1():  # type: ignore[union-attr]
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        if b"\0" in chunk or len(unfinished) > _MAX_LINE_BYTES:
            raise UserError("Standard input must be text in UTF-8, with one path on each line.")
        yield _decode_paths(lines)
    yield _decode_paths([unfinished])


def _decode_paths(lines: Iterable[bytes]) -> list[str]:
    """Spaces and quotes around a path are dropped, unless they are part of a file's name."""
    texts = (os.fsdecode(line).lstrip("\ufeff").rstrip("\r") for line in lines)
    return [t if os.path.lexists(t) else t.strip().strip('"') for t in texts if t.strip()]


def _expand(argument: str, drawings_folder: Path | None) -> list[InputFile]:
    path = Path(argument)
    if os.path.isdir(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        return _images_in_folder(argument, drawings_folder)
    if path.suffix.lower() in _LISTING_SUFFIXES and path.exists():
        return _files_in_listing(path)
    return [InputFile(argument, path, Path(path.name))]


def _images_in_folder(folder: str, drawings_folder: Path | None) -> list[InputFile]:
    """The images under a folder, except our own SVG plots and the drawings of `--draw`."""
    root = Path(folder)
    images = [path for path in find_images(root) if not is_our_svg(path)]
    if drawings_folder and root.resolve() in drawings_folder.resolve().parents:
        images = [p for p in images if drawings_folder.resolve() not in p.resolve().parents]
    if videos := walk_files(root, _is_video):
        log.info("Skipping videos, which are read only if given by name: %s", short_list(videos))
    if not images:
        raise UserError(f"{folder} holds no images.")
    return [
        InputFile(os.path.join(folder, path), root / path, path)  # noqa: PTH118 (keeps a typed "./")
        for path in (image.relative_to(root) for image in images)
    ]


def _files_in_listing(listing: Path) -> list[InputFile]:
    """The distinct files in the `image` column of a CSV or TSV file."""
    files: dict[Path, InputFile] = {}
    for line, row in read_rows(listing, ["image"]):
        if not (name := row.get("image")):
            raise UserError(f"{listing}, line {line} has no image. Fill in or delete the row.")
        path, drawing_path = listed_file(name, listing.parent), Path(name.replace("\\", "/"))
        if drawing_path.anchor or ".." in drawing_path.parts:  # it would leave the --draw folder
            drawing_path = Path(path.name)
        files.setdefault(path, InputFile(name, path, drawing_path))
        check_count(len(files), listing)
    if not files:
        raise UserError(f"{listing} lists no images below its header.")
    return list(files.values())


def _is_video(name: str) -> bool:
    return Path(name).suffix.lower() in _VIDEO_SUFFIXES.split()
