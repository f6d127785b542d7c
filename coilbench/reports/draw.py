"""Marking detections on an image."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import IO

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from PIL import ExifTags, Image, ImageDraw

from coilbench.io.files import SIGNATURE
from coilbench.picture import Detection, Picture
from coilbench.reports.fonts import fonts_for, no_glyph_warnings

_COLOUR = (255, 138, 30)
_DPI = 72  # at which a font's size in points is its size in pixels


def marked(picture: Picture, objects: Sequence[Detection]) -> Image.Image:
    """The picture with each object's label, confidence and box; a dot marks the box's top left."""
    image = Image.fromarray(picture.rgb)
    pen = ImageDraw.Draw(image)
    unit = max(1, round(max(image.size) / 400))
    for item in objects or [Detection("nothing known")]:
        left, top = 0.0, 0.0
        text = f"{item.label} {item.confidence:.2f}" if objects else item.label
        caption = _caption(text, font_size=6 + 6 * unit, margin=2 + unit)
        if item.pose:
            corners = [(x, y) for x, y in item.pose.scaled(picture.zoom).corners().tolist()]
            pen.line(corners + corners[:2], _COLOUR, 2 * unit, joint="curve")
            pen.circle(corners[0], 3 * unit, _COLOUR)
            left, top = min(corners, key=lambda corner: corner[1])
        left = max(0, min(left, image.width - caption.width))
        top = max(0, min(top - caption.height - 3 * unit, image.height - caption.height))
        image.paste(caption, (round(left), round(top)))
    return image


@lru_cache(1024)  # a video repeats its captions, and each takes milliseconds
def _caption(text: str, font_size: int, margin: int) -> Image.Image:
    """Black text on the boxes' colour. Matplotlib draws it, as Pillow has no font fallback."""
    text = " ".join(text.encode(errors="replace").decode().split())  # one line of valid Unicode
    font = FontProperties(family=fonts_for(text).families, size=font_size)
    with no_glyph_warnings():
        width, height, descent = RendererAgg(1, 1, _DPI).get_text_width_height_descent(
            text, font, ismath=False
        )
        size = math.ceil(width) + 2 * margin, math.ceil(height) + 2 * margin
        renderer = RendererAgg(*size, _DPI)
        renderer.draw_text(renderer.new_gc(), margin, margin + height - descent, text, font, 0)
    letters = Image.fromarray(np.asarray(renderer.buffer_rgba()))
    return Image.alpha_composite(Image.new("RGBA", size, _COLOUR), letters)


def save_drawing(
    picture: Picture, objects: Sequence[Detection], file: IO[bytes], suffix: str
) -> None:
    """Write `marked` as PNG or JPEG, signed so that it is never taken for a photo."""
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SIGNATURE
    marked(picture, objects).save(
        file, "PNG" if suffix.lower() == ".png" else "JPEG", exif=exif, quality=90
    )
