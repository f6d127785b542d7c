"""Drawing detections on an image. labels.py renders their labels, and finds room for them."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageDraw

from coilbench.io.files import SIGNATURE, atomic_write
from coilbench.picture import Array, Detection, Picture
from coilbench.reports.labels import Colour, place_labels, render_label

_FIRST_COLOUR = (255, 138, 30)
_COLOUR_LEVELS = 14  # of each channel, among which the further colours are chosen
_MIN_LIGHTNESS, _MIN_CHROMA = 35, 25  # in CIELAB; darker or greyer lines get lost in a photo
_MASK_OPACITY = 100  # of 255
_PIXELS_PER_UNIT = 400  # lines and text grow by one unit for this many pixels of the longer side


def class_colour(class_id: int) -> Colour:
    """The RGB colour in which a class is drawn. The colours repeat after about two thousand."""
    red, green, blue = _palette()[class_id % len(_palette())].tolist()
    return red, green, blue


@cache
def _palette() -> Array:
    """uint8 (n, 3): colours in an order in which each is the furthest from all before it."""
    levels = np.linspace(0, 255, _COLOUR_LEVELS)
    colours = np.array([_FIRST_COLOUR, *product(levels, repeat=3)], np.uint8)
    lab = cv2.cvtColor(colours[None] / np.float32(255), cv2.COLOR_RGB2Lab)[0]
    is_vivid = (lab[:, 0] > _MIN_LIGHTNESS) & (np.hypot(lab[:, 1], lab[:, 2]) > _MIN_CHROMA)
    colours, lab = colours[is_vivid], lab[is_vivid]
    order, distances = [], np.full(len(lab), np.inf)
    for _ in lab:
        order.append(int(distances.argmax()))
        distances = np.minimum(distances, ((lab - lab[order[-1]]) ** 2).sum(axis=1))
    return colours[order]


def draw_detections(
    picture: Picture, objects: Sequence[Detection], rotated: bool = False
) -> Image.Image:
    """Return the picture in RGB, with each object's box, label, confidence, and any mask or track.

    An object with no box gets only a label in the image's corner, as does an image with no object.

    objects : in the pixels of the original image, of which `picture` may be a reduced copy
    rotated : whether to draw each object's pose in place of its box. A dot then marks its own top
        left corner, which shows its rotation.
    """
    image = Image.fromarray(picture.rgb)
    pen, unit = ImageDraw.Draw(image), max(1, round(max(image.size) / _PIXELS_PER_UNIT))
    colours = [class_colour(class_id) for class_id in class_ids(objects)]
    for found, colour in zip(objects, colours, strict=True):
        if (mask := found.mask) is not None:
            alpha = Image.fromarray(mask * np.uint8(_MASK_OPACITY)).resize(image.size)
            image.paste(colour, mask=alpha)
    boxed, captions = [], [] if objects else [("nothing known", class_colour(0))]
    for found, colour in zip(objects, colours, strict=True):
        name = found.label if found.track is None else f"#{found.track} {found.label}"
        text, pose = f"{name} {found.confidence:.2f}", found.pose
        if found.box and not (rotated and pose):
            pose = found.box.pose()
        if pose is None:
            captions.append((text, colour))
            continue
        corners = [(x, y) for x, y in pose.scaled(picture.zoom).corners().tolist()]
        width = max(1, min(2 * unit, round(pose.size * picture.zoom / 30)))
        pen.line(corners + corners[:2], colour, width, joint="curve")
        if rotated:
            pen.circle(corners[0], 3 * unit, colour)
        boxed.append((pose.scaled(picture.zoom).box(), (text, name), colour))
    font_size, top = 6 + 6 * unit, 0
    for text, colour in captions:
        image.paste(label := render_label(" ".join(text.split()), font_size, colour), (0, top))
        top += label.height
    for label, corner in place_labels(boxed, image.size, font_size):
        image.paste(label, corner)
    return image


def class_ids(objects: Sequence[Detection]) -> list[int]:
    """Each object's `class_id`. If any lacks one, the labels are numbered in their own order."""
    known = [each.class_id for each in objects if each.class_id is not None]
    if len(known) == len(objects):
        return known
    return np.unique([each.label for each in objects], return_inverse=True)[1].tolist()


def save_drawing(drawing: Image.Image, path: Path) -> None:
    """Save the result of `draw_detections` as PNG if the path says so, and otherwise as JPEG.

    Its EXIF names coilbench as the software, so that datasets never take it for a photo.
    """
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SIGNATURE
    file_format = "PNG" if path.suffix.lower() == ".png" else "JPEG"
    with atomic_write(path) as file:
        drawing.save(file, file_format, exif=exif, quality=90)
