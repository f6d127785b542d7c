"""Converting an 8-bit PIL image to sRGB pixels and an alpha channel."""

import io
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from coilbench.picture import Array

_STRIP_PIXELS = 4_000_000  # images are converted in strips of this size, to bound the memory

# An image is a cut-out if more than this fraction of it is transparent. Otherwise the transparent
# pixels are taken as stray, and the image as an opaque photo.
_MAX_STRAY_FRACTION = 0.005
_MAX_STRAY_CORNER_PIXELS = 16  # the same limit as a count, if all four corners are transparent
_MIN_OPAQUE_ALPHA = 128


def to_srgb(image: Image.Image, profile: bytes | None, step: int) -> tuple[Array, Array | None]:
    """Convert an image to sRGB, and composite it on black if it is a cut-out.

    profile : its ICC profile, if it has one
    step : the whole factor by which to downscale it

    Returns the pixels, uint8 (h, w) or (h, w, 3), and a cut-out's alpha, uint8 (h, w), or None.
    """
    is_plain = image.mode in ("L", "RGB") and not (profile or image.has_transparency_data)
    if is_plain and image.width * image.height <= _STRIP_PIXELS:
        return np.array(image), None
    is_cut_out = image.has_transparency_data and _is_cut_out(image)
    pixels, alphas = [], []
    for strip in _strips(image, step):
        colours = _apply_profile(strip, profile)
        if is_cut_out:
            alpha = _alpha(strip)
            colours = Image.composite(colours, Image.new(colours.mode, strip.size), alpha)
            alphas.append(np.asarray(alpha.reduce(step)))
        pixels.append(np.asarray(colours.reduce(step)))
    return np.concatenate(pixels), np.concatenate(alphas) if is_cut_out else None


def _strips(image: Image.Image, step: int = 1) -> Iterator[Image.Image]:
    """Yield the image in horizontal strips, whose height is a multiple of `step`."""
    rows = step * max(1, _STRIP_PIXELS // (image.width * step))
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def _alpha(image: Image.Image) -> Image.Image:
    return image.convert("RGBA").getchannel("A")


def _count_transparent(image: Image.Image) -> int:
    return sum(_alpha(image).histogram()[:_MIN_OPAQUE_ALPHA])


def _is_cut_out(image: Image.Image) -> bool:
    """Whether transparency outlines an object, if only by rounding the corners of a card."""
    count = sum(map(_count_transparent, _strips(image)))
    corners = [(x, y, x + 1, y + 1) for x in (0, image.width - 1) for y in (0, image.height - 1)]
    if count > _MAX_STRAY_CORNER_PIXELS and all(_count_transparent(image.crop(c)) for c in corners):
        return True
    return count > _MAX_STRAY_FRACTION * image.width * image.height


def _apply_profile(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Return the image as sRGB or grey, without alpha."""
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    image = image.convert("RGBA") if image.mode == "P" else image
    image = image if image.mode in (mode, "CMYK") else image.convert(mode)
    transform = _transform(profile, image.mode) if profile else None
    return (transform.apply(image) if transform else image).convert(mode)


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from a profile to sRGB, or None if the profile is for another `mode`.

    Converting an image to grey often leaves its RGB profile behind.
    """
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space.strip() != {"L": "GRAY"}.get(mode, mode):
            return None
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError) as error:
        raise ValueError("its colour profile is damaged") from error
