"""From an image file or a PIL image to a `Picture`: upright, 8-bit sRGB, with hidden pixels black.

Pillow decodes. What is decided here is what its pixels mean, and what is refused.
"""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, ImageSequence, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from coilbench.checks.errors import UserError
from coilbench.io.files import SIGNATURE
from coilbench.picture import Array, Picture

MAX_PIXELS = 250_000_000
FORMATS = ("PNG", "JPEG", "PPM", "TIFF", "BMP", "WEBP", "GIF", "AVIF", "HEIF")
RAW_SUFFIXES = (".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef")

_STRAY_SHARE = 0.005  # of the pixels: with fewer hidden, an image is a photo and no cut-out
_SMALL_BYTES = 100_000
_STRIP_PIXELS = 4_000_000
_HUGE_PIXELS = 32_000_000  # a larger image is reduced strip by strip
_DOUBTFUL_BELOW = 2**14  # a 16-bit file that stays below this may hold fewer bits
_UNKNOWN_WHITE = "its values are signed, floating-point or of 32 bits, so white is unknown"

pillow_heif.register_heif_opener()
TiffImagePlugin.READ_LIBTIFF = True  # Pillow's own reader scrambles planes of 16 bits
# Pillow warns at this many pixels, and refuses twice as many from the header alone.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The file's image, with only its header read. Any failure is a `UserError` that names it."""
    with _as_user_errors(str(path)):
        if path.suffix.lower() in RAW_SUFFIXES:  # many are TIFFs, whose preview Pillow would read
            raise ValueError("it is a camera's raw file")
        # Given a name, Pillow would map a plain TIFF into memory and miss its orientation.
        with _file(path) as file, Image.open(file, formats=FORMATS) as image:
            _check_pixel_format(image)
            _check_single_frame(image)
            yield image


@contextmanager
def _as_user_errors(name: str) -> Iterator[None]:
    """Turns a failure to decode the image called `name` into a `UserError`."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{name} {error}") from error
    except Image.DecompressionBombError as error:
        raise UserError(
            f"{name} is larger than the limit of {MAX_PIXELS:,} pixels. Reduce it."
        ) from error
    except UnidentifiedImageError as error:
        kind = f"in another format than {', '.join(FORMATS)}"
        if name.lower().endswith((".tif", ".tiff")):
            kind = "a rare TIFF: signed, floating-point or of 32 bits, or big-endian WhiteIsZero"
        raise UserError(
            f"Cannot read {name}: it is empty, damaged or {kind}. Convert or remove it."
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        raise UserError(f"Cannot read {name}: {reason}. Convert, replace or remove it.") from error


def _file(path: Path) -> IO[bytes]:
    """A small one is read at once, as each of Pillow's calls on a file makes threads take turns."""
    file = path.open("rb")
    if not 0 < os.fstat(file.fileno()).st_size <= _SMALL_BYTES:
        return file
    with file:
        return io.BytesIO(file.read())


def is_signed(image: Image.Image) -> bool:
    """Whether coilbench wrote the image."""
    if SIGNATURE.encode() in image.info.get("exif", b""):  # `getexif` decodes a PNG that has none
        return image.getexif().get(Tag.Software) == SIGNATURE
    return image.info.get("Software") == SIGNATURE


def upright_extent(image: Image.Image) -> tuple[int, int]:
    """The width and height once the EXIF orientation is applied, as Pillow's are for a TIFF."""
    stated = image.format != "TIFF" and (image.format != "PNG" or "exif" in image.info)
    turned = stated and image.getexif().get(Tag.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if turned else image.size


def decode(path: Path, side: int | None = None, bits: int | None = None) -> Picture:
    """The picture, at most `side` long. `bits` is the depth of 16-bit files that state none."""
    with opened(path) as image:
        return _decoded_file(image, side, bits)


def decode_pil(image: Image.Image, side: int | None = None, bits: int | None = None) -> Picture:
    """As `decode`, for the current frame of a caller's PIL image, which is left unchanged."""
    with _as_user_errors("this PIL image"):
        if not image.width or not image.height:
            raise ValueError("it has no pixels")
        _check_pixel_format(image)
        if reopened := _reopened(image):
            return _decoded_file(reopened, side, bits)
        upright = _upright_in_8_bits(image, None, bits)
        return _picture(upright, image.info.get("icc_profile"), upright.size, side)


def _reopened(image: Any) -> Image.Image | None:
    """A second image on the same open file, if the caller has neither loaded nor altered the first.

    Loading loses the low bytes of 16-bit colours, and a JPEG's fast decoding at a reduced size.
    """
    if not getattr(image, "tile", None):
        return None
    if image.fp is None:
        raise ValueError("its file was closed before its pixels were loaded")
    if image.format not in (*FORMATS, "MPO") or image.tell():
        return None
    second = Image.open(image.fp, formats=FORMATS)
    return second if (second.size, second.mode) == (image.size, image.mode) else None


def _decoded_file(image: Any, side: int | None, bits: int | None) -> Picture:
    """The picture of an image that we opened and have not loaded. The image is used up."""
    file = image.fp  # Pillow forgets it on loading
    extent, longest = upright_extent(image), max(image.size)
    if side is not None and longest > 2 * side:  # a JPEG decodes much faster when reduced
        width, height = (-(-length * side // longest) for length in image.size)
        image.draft(None, (width, height))
    profile = image.info.get("icc_profile")
    return _picture(_upright_in_8_bits(image, file, bits), profile, extent, side)


def _picture(
    upright: Image.Image, profile: bytes | None, extent: tuple[int, int], side: int | None
) -> Picture:
    """An upright 8-bit image in sRGB, at most `side` long. `extent` is the original's size."""
    huge = upright.width * upright.height > _HUGE_PIXELS
    step = max(1, max(upright.size) // (4 * side)) if side and huge else 1
    pixels, alpha = _flattened(upright, profile, step)
    zoom = max(pixels.shape[:2]) / max(extent)
    return Picture(pixels, alpha, zoom, original=extent).shrunk(side)


def _check_pixel_format(image: Image.Image) -> None:
    tags = _tiff_tags(image)
    if image.mode == "F" or 2 in tags.get(Tag.SampleFormat, ()) or _stored_bits(image) > 16:
        raise ValueError(_UNKNOWN_WHITE)
    if image.mode == "LA" and tags.get(Tag.PlanarConfiguration) == 2:
        raise ValueError("it is a planar grey TIFF with transparency")


def _check_single_frame(image: Image.Image) -> None:
    tags = _tiff_tags(image)
    # A JPEG's further frames are a phone's depth and gain maps; a TIFF's may be previews.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        frames = ImageSequence.Iterator(image)
        if not tags or sum(not _tiff_tags(f).get(Tag.NewSubfileType, 0) & 5 for f in frames) > 1:
            raise UserError("has several pages or frames. Save each as a file of its own.")
        image.seek(0)


def _tiff_tags(image: Image.Image) -> Any:
    return getattr(image, "tag_v2", {})


def _stored_bits(image: Any) -> int:
    """The bits that the file spends on a value, which Pillow's mode does not tell."""
    if image.format == "TIFF":
        return max(image.tag_v2.get(Tag.BitsPerSample, (1,)))
    if image.format == "PNG" and image.tile:  # a loaded image has no tiles
        return int(image.tile[0].args.partition(";")[2].rstrip("B") or 8)
    deep_pnm = image.format == "PPM" and image.tile and image.tile[0].args[-1] == 65535
    return 16 if deep_pnm or image.mode.startswith("I") else 8


def _upright_in_8_bits(image: Image.Image, file: IO[bytes] | None, bits: int | None) -> Image.Image:
    """`file` is the one from which we opened the image, or None for an image of the caller's."""
    # Loading the pixels discards what these are read from.
    stored, tags = _stored_bits(image), dict(_tiff_tags(image))
    depth = 16 if _is_widened(image) else (tags and _stated_bits(tags)) or bits
    if file is None:
        image = ImageOps.exif_transpose(image)  # always a copy
    else:
        ImageOps.exif_transpose(image, in_place=True)
    if stored > 8 and image.mode.startswith("I"):
        return _narrowed_grey(image, depth, tags.get(Tag.PhotometricInterpretation) == 0)
    _rescale_transparent_value(image, stored)
    if stored > 8 and image.mode != "CMYK":
        return _narrowed_colour(image, depth, file, tags.get(Tag.PlanarConfiguration) == 2)
    return image


def _is_widened(image: Any) -> bool:
    """Whether Pillow itself spreads the file's stated depth over 16 bits."""
    deep_pgm = image.format == "PPM" and image.mode == "I" and bool(image.tile)
    return (deep_pgm and image.tile[0].args != "I;16B") or image.format == "HEIF"


def _rescale_transparent_value(image: Image.Image, stored: int) -> None:
    """Pillow brings a PNG's pixels to 8 bits, but not the value that stands for transparent."""
    key = image.info.get("transparency")
    if key is not None and stored > 8:
        image.info["transparency"] = tuple(value >> 8 for value in key)
    elif key is not None and image.mode == "L" and key < 2**stored:
        image.info["transparency"] = key * 255 // (2**stored - 1)


def _narrowed_grey(image: Image.Image, depth: int | None, white_is_zero: bool) -> Image.Image:
    values = np.asarray(image)
    if values.dtype.kind == "i" and not 0 <= values.min() <= values.max() < 2**16:
        raise ValueError(_UNKNOWN_WHITE)
    grey = _top_byte(values, depth)
    narrow = Image.fromarray(~grey if white_is_zero else grey)
    if "transparency" in image.info:
        narrow.putalpha(Image.fromarray(values != image.info["transparency"]))
    return narrow


def _narrowed_colour(
    image: Any, depth: int | None, file: IO[bytes] | None, planar: bool
) -> Image.Image:
    """Pillow keeps only a colour's high byte, so where the low one may matter, OpenCV reads it."""
    brightest = max(high for _, high in image.getextrema()[:3]) << 8
    if depth == 16 or (depth is None and brightest > _DOUBTFUL_BELOW):
        return image
    if planar:
        raise ValueError("it is a planar TIFF that may use only some of its 16 bits")
    if file is None:
        raise UserError("has lost the low 8 of its 16 bits in loading. Give its file's path.")
    file.seek(0)
    values = cv2.imdecode(
        np.frombuffer(file.read(), np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    )
    narrow = Image.fromarray(_top_byte(values[..., ::-1], depth))
    if image.mode == "RGBA":
        narrow.putalpha(image.getchannel("A").point(lambda a: min(255, a << 16 - (depth or 16))))
    return narrow


def _stated_bits(tags: dict[int, Any]) -> int | None:
    """The depth that a TIFF declares, where it is under 16 bits."""
    depth = max(tags.get(Tag.BitsPerSample, (16,)))
    white = int(np.max(tags.get(Tag.MaxSampleValue, 0)))
    if white in (2**10 - 1, 2**12 - 1, 2**14 - 1):
        return white.bit_length()
    return depth if depth < 16 else None


def _top_byte(values: Array, bits: int | None) -> Array:
    """uint8: the highest 8 of the `bits` that are in use."""
    brightest = int(values.max())
    if bits and brightest >= 2**bits:
        raise UserError(f"has values of more than {bits} bits. Correct dataset.bits, or --bits.")
    if not bits and brightest < _DOUBTFUL_BELOW and (values % 257).any() and (values % 256).any():
        likely = next(depth for depth in (10, 12, 14) if brightest < 2**depth)
        raise UserError(
            f"is a 16-bit file whose values reach only {brightest}, and it does not state its "
            f"depth.\nSet dataset.bits to the camera's, such as {likely}, or to 16 if the image is "
            "dark. For predict, the option is --bits."
        )
    return (values >> (bits or 16) - 8).astype(np.uint8)


def _flattened(image: Image.Image, profile: bytes | None, step: int) -> tuple[Array, Array | None]:
    """The sRGB pixels on black, and a cut-out's alpha, both reduced by `step`."""
    plain = image.mode in ("L", "RGB") and not (profile or image.has_transparency_data)
    if plain and image.width * image.height <= _STRIP_PIXELS:
        return np.array(image), None
    cut_out = image.has_transparency_data and _is_cut_out(image)
    pixels, alphas = [], []
    for strip in _strips(image, step):
        colours = _in_srgb(strip, profile)
        if cut_out:
            alpha = _alpha(strip)
            colours = Image.composite(colours, Image.new(colours.mode, strip.size), alpha)
            alphas.append(np.asarray(alpha.reduce(step)))
        pixels.append(np.asarray(colours.reduce(step)))
    return np.concatenate(pixels), np.concatenate(alphas) if cut_out else None


def _strips(image: Image.Image, step: int = 1) -> Iterator[Image.Image]:
    """The image in bands, so that no conversion copies all of a large one."""
    rows = step * max(1, _STRIP_PIXELS // (image.width * step))
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def _alpha(image: Image.Image) -> Image.Image:
    return image.convert("RGBA").getchannel("A")


def _is_cut_out(image: Image.Image) -> bool:
    """Whether more than stray pixels are hidden, or all four corners, as a card's are."""
    hidden = sum(sum(_alpha(strip).histogram()[:128]) for strip in _strips(image))
    corners = [(x, y, x + 1, y + 1) for x in (0, image.width - 1) for y in (0, image.height - 1)]
    rounded = all(np.asarray(_alpha(image.crop(corner))).item() < 128 for corner in corners)
    return hidden > _STRAY_SHARE * image.width * image.height or (rounded and hidden > 16)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A grey or RGB image without alpha."""
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    own = image.convert("RGBA") if image.mode == "P" else image
    own = own if own.mode in (mode, "CMYK") else own.convert(mode)
    transform = _transform(profile, own.mode) if profile else None
    return (transform.apply(own) if transform else own).convert(mode)


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile of other channels, which a conversion to grey often leaves behind."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space.strip() != {"L": "GRAY"}.get(mode, mode):
            return None
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError) as error:
        raise ValueError("its colour profile is damaged") from error
