"""Reducing images of up to 16 bits to 8.

Industrial cameras often write 10, 12 or 14 bits into a 16-bit file. Its high byte alone would be
nearly black, so the depth in use must come from the file or from the user.
"""

from typing import IO, Any

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from coilbench.checks.errors import UserError
from coilbench.picture import Array

_CAMERA_DEPTHS = (10, 12, 14)
_MIN_16_BIT_PEAK = 2 ** max(_CAMERA_DEPTHS)  # a file that stays below this may use fewer bits
_UNKNOWN_WHITE = "its values are signed, floating-point or of 32 bits, so white is unknown"

# Values of the TIFF tags SampleFormat, PlanarConfiguration and PhotometricInterpretation
_SIGNED, _PLANAR, _WHITE_IS_ZERO = 2, 2, 0


class PixelFormat:
    """How a PIL image's file stores its pixels. Make it before loading them, which discards this.

    stored_bits : the bits that the file spends on a value, which Pillow's mode does not tell
    used_bits : how many of 16 bits the loaded values use, or None if the file does not say
    """

    def __init__(self, image: Image.Image) -> None:
        self.mode, self.tags = image.mode, dict(tiff_tags(image))
        self.is_planar = self.tags.get(Tag.PlanarConfiguration) == _PLANAR
        self.stored_bits = _stored_bits(image)
        self.used_bits = 16 if _is_scaled_by_pillow(image) else _tiff_depth(self.tags)

    def check(self) -> None:
        """Raise a `ValueError` if the pixels cannot be read correctly."""
        is_signed = _SIGNED in self.tags.get(Tag.SampleFormat, ())
        if self.mode == "F" or is_signed or self.stored_bits > 16:
            raise ValueError(_UNKNOWN_WHITE)
        if self.mode == "LA" and self.is_planar:
            raise ValueError("it is a planar grey TIFF with transparency")

    def to_8_bits(
        self, image: Image.Image, bits: int | None, file: IO[bytes] | None
    ) -> Image.Image:
        """Return the loaded, upright `image` with 8 bits for each value. It may change `image`.

        bits : the depth to assume if the file states none
        file : the image's open file, or None if it is no longer available
        """
        depth = self.used_bits or bits
        if self.stored_bits > 8 and image.mode.startswith("I"):
            return self._grey_to_8_bits(image, depth)
        self._rescale_transparent_value(image)
        if self.stored_bits > 8 and image.mode != "CMYK":
            return self._colour_to_8_bits(image, depth, file)
        return image

    def _rescale_transparent_value(self, image: Image.Image) -> None:
        """Pillow scales a PNG's pixels to 8 bits, but not the value that stands for transparent."""
        key = image.info.get("transparency")
        if key is not None and self.stored_bits > 8:
            image.info["transparency"] = tuple(value >> 8 for value in key)
        elif key is not None and image.mode == "L" and key < 2**self.stored_bits:
            image.info["transparency"] = key * 255 // (2**self.stored_bits - 1)

    def _grey_to_8_bits(self, image: Image.Image, depth: int | None) -> Image.Image:
        values = np.asarray(image)
        if values.dtype.kind == "i" and not 0 <= values.min() <= values.max() < 2**16:
            raise ValueError(_UNKNOWN_WHITE)
        grey = _top_byte(values, depth)
        is_inverted = self.tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO
        result = Image.fromarray(~grey if is_inverted else grey)
        if "transparency" in image.info:
            result.putalpha(Image.fromarray(values != image.info["transparency"]))
        return result

    def _colour_to_8_bits(self, image: Any, depth: int | None, file: IO[bytes] | None) -> Any:
        """Pillow keeps only a colour's high byte. If the low one may matter, OpenCV reads it."""
        peak = max(high for _, high in image.getextrema()[:3]) << 8
        if depth == 16 or (depth is None and peak > _MIN_16_BIT_PEAK):
            return image
        if self.is_planar:
            raise ValueError("it is a planar TIFF that may use only some of its 16 bits")
        if file is None:
            raise UserError("has lost the low 8 of its 16 bits in loading. Give its file's path.")
        file.seek(0)
        content = np.frombuffer(file.read(), np.uint8)
        values = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
        result = Image.fromarray(_top_byte(values[..., ::-1], depth))
        if image.mode == "RGBA":
            shift = 16 - (depth or 16)
            result.putalpha(image.getchannel("A").point(lambda alpha: min(255, alpha << shift)))
        return result


def tiff_tags(image: Image.Image) -> Any:
    """Return a mapping of a TIFF's tags by number. It is empty for other formats."""
    return getattr(image, "tag_v2", {})


def _stored_bits(image: Any) -> int:
    if image.format == "TIFF":
        return max(image.tag_v2.get(Tag.BitsPerSample, (1,)))
    if image.format == "PNG" and image.tile:  # a loaded image has no tiles
        return int(image.tile[0].args.partition(";")[2].rstrip("B") or 8)
    is_16_bit_pnm = image.format == "PPM" and image.tile and image.tile[0].args[-1] == 65535
    return 16 if is_16_bit_pnm or image.mode.startswith("I") else 8


def _is_scaled_by_pillow(image: Any) -> bool:
    """Whether Pillow itself scales the file's stated depth to the full 16 bits."""
    is_deep_pgm = image.format == "PPM" and image.mode == "I" and bool(image.tile)
    return (is_deep_pgm and image.tile[0].args != "I;16B") or image.format == "HEIF"


def _tiff_depth(tags: dict[int, Any]) -> int | None:
    """Return the depth that TIFF tags declare, if it is under 16 bits."""
    white = int(np.max(tags[Tag.MaxSampleValue])) if Tag.MaxSampleValue in tags else 0
    if white in (2**depth - 1 for depth in _CAMERA_DEPTHS):
        return white.bit_length()
    depth = max(tags.get(Tag.BitsPerSample, (16,)))
    return depth if depth < 16 else None


def _top_byte(values: Array, bits: int | None) -> Array:
    """Return the highest 8 of the `bits` in use as uint8, or refuse if the depth is in doubt."""
    peak = int(values.max())
    if bits and peak >= 2**bits:
        raise UserError(f"has values of more than {bits} bits. Correct dataset.bits, or --bits.")
    # An 8-bit image that was widened to 16 bits holds only multiples of 257, or of 256.
    if not bits and peak < _MIN_16_BIT_PEAK and (values % 257).any() and (values % 256).any():
        likely = next(depth for depth in _CAMERA_DEPTHS if peak < 2**depth)
        raise UserError(
            f"is a 16-bit file whose values reach only {peak}, and it does not state its "
            f"depth.\nSet dataset.bits to the camera's, such as {likely}, or to 16 if the image is "
            "dark. For predict, the option is --bits."
        )
    return (values >> (bits or 16) - 8).astype(np.uint8)
