"""Drawing detections on an image."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from PIL import ExifTags, Image, ImageDraw

from coilbench.io.files import SIGNATURE, atomic_write
from coilbench.picture import Detection, Picture
from coilbench.reports.fonts import choose_fonts, no_glyph_warnings

_COLOUR = (255, 138, 30)
_PIXELS_PER_UNIT = 400  # lines and text grow by one unit for this many pixels of the longer side
_DPI = 72  # makes a font's size in points equal its size in pixels


def draw_detections(picture: Picture, objects: Sequence[Detection]) -> Image.Image:
    """Return the picture in RGB, with each object's label, confidence and rotated box.

    A dot marks the box's own top left corner, which shows its rotation. An object with no pose gets
    only a caption in the image's corner, as does an image with no object.

    objects : in the pixels of the original image, of which `picture` may be a reduced copy
    """
    image = Image.fromarray(picture.rgb)
    pen = ImageDraw.Draw(image)
    unit = max(1, round(max(image.size) / _PIXELS_PER_UNIT))
    for found in objects or [Detection("nothing known")]:
        left, top = 0.0, 0.0
        text = f"{found.label} {found.confidence:.2f}" if objects else found.label
        caption = _caption(text, font_size=6 + 6 * unit, margin=2 + unit)
        if found.pose:
            corners = [(x, y) for x, y in found.pose.scaled(picture.zoom).corners().tolist()]
            pen.line(corners + corners[:2], _COLOUR, 2 * unit, joint="curve")
            pen.circle(corners[0], 3 * unit, _COLOUR)
            left, top = min(corners, key=lambda corner: corner[1])
        left = max(0, min(left, image.width - caption.width))
        top = max(0, min(top - caption.height - 3 * unit, image.height - caption.height))
        image.paste(caption, (round(left), round(top)))
    return image


def save_drawing(picture: Picture, objects: Sequence[Detection], path: Path) -> None:
    """Save the result of `draw_detections` as PNG if the path says so, and otherwise as JPEG.

    Its EXIF names coilbench as the software, so that datasets never take it for a photo.
    """
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SIGNATURE
    file_format = "PNG" if path.suffix.lower() == ".png" else "JPEG"
    with atomic_write(path) as file:
        draw_detections(picture, objects).save(file, file_format, exif=exif, quality=90)


@lru_cache(1024)  # a video repeats its captions, and each takes milliseconds to render
def _caption(text: str, font_size: int, margin: int) -> Image.Image:
    """Render black text on the boxes' colour. Pillow has no font fallback, but Matplotlib has."""
    text = " ".join(text.encode(errors="replace").decode().split())  # one line of valid Unicode
    font = FontProperties(family=choose_fonts(text).families, size=font_size)
    with no_glyph_warnings():
        width, height, descent = RendererAgg(1, 1, _DPI).get_text_width_height_descent(
            text, font, ismath=False
        )
        size = math.ceil(width) + 2 * margin, math.ceil(height) + 2 * margin
        renderer = RendererAgg(*size, _DPI)
        renderer.draw_text(renderer.new_gc(), margin, margin + height - descent, text, font, 0)
    letters = Image.fromarray(np.asarray(renderer.buffer_rgba()))
    return Image.alpha_composite(Image.new("RGBA", size, _COLOUR), letters)
