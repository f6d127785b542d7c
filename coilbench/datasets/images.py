"""Image files, and finding them."""

import hashlib
import mimetypes
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from coilbench.checks.errors import UserError
from coilbench.io.decoding import RAW_SUFFIXES, decode, is_signed, opened, upright_extent
from coilbench.io.files import SVG_MARK
from coilbench.picture import Picture

MAX_IMAGES = 500_000

_READABLE = ".png .jpg .jpeg .jpe .jfif .ppm .pgm .pbm .pnm .tif .tiff .bmp .webp .gif"
_READABLE += " .avif .heic .heif .hif"
_SUFFIXES = {*_READABLE.split(), ".jxl", ".jp2", ".psd", ".tga", ".exr", *RAW_SUFFIXES}
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})
_SVG_HEAD_BYTES = 4096


class Header(NamedTuple):
    """What a file says before it is decoded.

    extent : the upright image's width and height
    signed : whether coilbench wrote it
    stored_extent : the width and height before the EXIF orientation is applied
    """

    extent: tuple[int, int]
    signed: bool
    stored_extent: tuple[int, int]


@dataclass(frozen=True)
class ImageFile:
    """An image on disk. `bits` is its depth, if it is a 16-bit file that does not state one."""

    path: Path
    bits: int | None = None

    @cached_property
    def digest(self) -> str:
        try:
            with self.path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}.") from error
        return f"{content} {self.bits}" if self.bits else content

    @cached_property
    def header(self) -> Header:
        """Raises a `UserError` for a file that is past the limits, or of a kind that is refused."""
        with opened(self.path) as image:
            return Header(upright_extent(image), is_signed(image), image.size)

    @property
    def ours(self) -> bool:
        """Whether it is a drawing or a plot of coilbench's. Raises as `header` does."""
        return is_our_svg(self.path) or self.header.signed

    def read(self, side: int | None = None) -> Picture:
        return decode(self.path, side, self.bits)


def is_drawing(path: Path) -> bool:
    """Whether a file is a drawing or a plot of ours, which is never learnt and may be replaced."""
    try:
        return ImageFile(path).ours
    except UserError:
        return False


def is_our_svg(path: Path) -> bool:
    """Whether a file is a plot of ours in the one format that we write and cannot decode."""
    if path.suffix.lower() != ".svg" or not path.is_file():
        return False
    with path.open("rb") as file:
        return SVG_MARK.encode() in file.read(_SVG_HEAD_BYTES)


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that operating systems and archivers leave behind."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def is_image(name: str) -> bool:
    """Whether a file is meant as an image, be it one that we can decode or not."""
    if is_clutter(name):
        return False
    if name[name.rfind(".") :].lower() in _SUFFIXES:
        return True
    return (mimetypes.guess_type(name)[0] or "").startswith("image/")


def check_count(count: int, where: Path) -> None:
    """Refuse more images than a dataset may hold."""
    if count > MAX_IMAGES:
        raise UserError(f"{where} holds more than the limit of {MAX_IMAGES:,} images. Split it.")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without clutter, in natural order."""
    return natsorted((e for e in folder.iterdir() if not is_clutter(e.name)), key=str)


def find_images(folder: Path) -> list[Path]:
    """The images in a folder and its subfolders, in natural order."""
    return natsorted(walk_images(folder), key=str)


def walk_images(folder: Path) -> list[Path]:
    """The images in a folder and its subfolders, outer ones first."""
    return walk_files(folder, is_image)


def walk_files(folder: Path, wanted: Callable[[str], bool]) -> list[Path]:
    """The same for files of any wanted name."""

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.")

    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:  # a link back to a folder that is already done
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        found += [
            Path(parent, name) for name in sorted(filter(wanted, names)) if not is_clutter(name)
        ]
        check_count(len(found), folder)
    return found
