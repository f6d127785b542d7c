"""Marking detections on an image."""

from collections.abc import Sequence
from typing import IO

from matplotlib import font_manager
from PIL import ExifTags, Image, ImageDraw, ImageFont

from coilbench.files import SIGNATURE
from coilbench.picture import Detection, Picture

_COLOUR = (255, 138, 30)


def marked(picture: Picture, objects: Sequence[Detection]) -> Image.Image:
    """The picture with each object's label, confidence and box; a dot marks the box's top left."""
    image = Image.fromarray(picture.rgb)
    pen = ImageDraw.Draw(image)
    unit = max(1, round(max(image.size) / 400))
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 6 + 6 * unit)
    for item in objects or [Detection("nothing known")]:
        left, top = 0.0, 0.0
        caption = f" {item.label} {item.confidence:.2f} " if objects else f" {item.label} "
        if item.pose:
            corners = [(x, y) for x, y in item.pose.scaled(picture.zoom).corners().tolist()]
            pen.line(corners + corners[:2], _COLOUR, 2 * unit, joint="curve")
            pen.circle(corners[0], 3 * unit, _COLOUR)
            left, top = min(corners, key=lambda corner: corner[1])
        *_, width, height = pen.textbbox((0, 0), caption, font)
        left = max(0, min(left, image.width - width))
        top = max(0, min(top - height - 5 * unit, image.height - height))
        pen.rectangle((left, top, left + width, top + height + 2 * unit), _COLOUR)
        pen.text((left, top), caption, "black", font)
    return image


def save_drawing(
    picture: Picture, objects: Sequence[Detection], file: IO[bytes], suffix: str
) -> None:
    """Write `marked` as PNG or JPEG, signed so that it is never taken for a photo."""
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SIGNATURE
    marked(picture, objects).save(
        file, "PNG" if suffix.lower() == ".png" else "JPEG", exif=exif, quality=90
    )
