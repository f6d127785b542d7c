"""Finding and decoding image files."""

import hashlib
import mimetypes
import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from natsort import natsorted
from PIL import Image, ImageOps, UnidentifiedImageError

from coilbench.errors import UserError
from coilbench.picture import Picture

MAX_PIXELS = 250_000_000
MAX_IMAGES = 500_000
FORMATS = ("PNG", "JPEG", "PPM", "TIFF", "BMP", "WEBP", "GIF")

_READABLE = ".png .jpg .jpeg .jpe .jfif .ppm .pgm .pbm .pnm .tif .tiff .bmp .webp .gif"
_UNREADABLE = ".heic .heif .hif .avif .jxl .jp2 .psd .tga .exr .dng .raw .cr2 .cr3 .nef .arw .raf"
_SUFFIXES = frozenset(f"{_READABLE} {_UNREADABLE} .orf .rw2".split())
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})

# Pillow warns at this many pixels, and refuses twice as many from the header alone.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class ImageFile:
    """An image on disk, read upright and as 8 bits, with hidden pixels black."""

    path: Path

    @cached_property
    def digest(self) -> str:
        try:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}.") from error

    def read(self, side: int | None = None) -> Picture:
        try:
            # Given a name, Pillow would map a plain TIFF into memory and miss its orientation.
            with self.path.open("rb") as file, Image.open(file, formats=FORMATS) as image:
                return _decode(image, side)
        except Image.DecompressionBombError as error:
            raise UserError(
                f"{self.path} is larger than the limit of {MAX_PIXELS:,} pixels. Reduce it."
            ) from error
        except UnidentifiedImageError as error:
            raise UserError(
                f"Cannot read {self.path}: it is empty, damaged or in another format than "
                f"{', '.join(FORMATS)}. Convert or remove it."
            ) from error
        except (OSError, ValueError, SyntaxError) as error:
            raise UserError(f"Cannot read {self.path}: {error}. Replace or remove it.") from error


def _decode(image: Image.Image, side: int | None) -> Picture:
    longest = max(image.size)
    if side is not None and longest > 2 * side:  # a JPEG decodes much faster at a reduced scale
        image.draft(None, (-(-image.width * side // longest), -(-image.height * side // longest)))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 65535:
            raise ValueError("its pixels are not unsigned values of 8 or 16 bits")
        image = Image.fromarray((values >> 8).astype(np.uint8))
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
        image = Image.composite(image, Image.new("RGBA", image.size), image).convert("RGB")
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    if alpha is not None and alpha.min() == 255:
        alpha = None
    return Picture(np.asarray(image), alpha, max(image.size) / longest).shrunk(side)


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


def find_images(folder: Path) -> list[Path]:
    """The images in a folder and its subfolders, in natural order."""
    return natsorted(walk_images(folder), key=str)


def walk_images(folder: Path) -> list[Path]:
    """The images in a folder and its subfolders, outer ones first."""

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
        found += [Path(parent, name) for name in sorted(names) if is_image(name)]
        check_count(len(found), folder)
    return found
