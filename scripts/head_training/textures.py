"""Generated surfaces: colours, noise, plain and banded paint, and print with text and pictures."""

import string
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from coilbench.picture import Array
from coilbench.vision.resizing import resize

_FONT_FOLDER = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
_FONTS = (
    *("DejaVuSans-Bold", "DejaVuSans", "DejaVuSans-BoldOblique", "DejaVuSerif-Bold"),
    *("DejaVuSansMono-Bold", "STIXGeneralBol", "STIXGeneralBolIta", "STIXGeneral"),
)
_SYMBOLS = "♠♣♥♦★●■▲✿☀☂♞♜✚❖0123456789AKQJ"


@dataclass(frozen=True)
class Design:
    """The random choices of a generated object, grouped by topic, such as "paint" or "size".

    A look-alike is the same design with the choices of one topic made again.

    seed : of the design
    photos : to cut printed pictures from
    changed, variant : the topic that is chosen again, and the seed for that
    """

    seed: Sequence[int]
    photos: Sequence[Array]
    changed: str = ""
    variant: int = 0

    def rng(self, topic: str, part: int = 0) -> np.random.Generator:
        """Start the stream of choices on one topic, for one part of the object."""
        variant = self.variant if topic == self.changed else 0
        return np.random.default_rng([*self.seed, zlib.crc32(topic.encode()), part, variant])


def random_colour(rng: np.random.Generator) -> Array:
    """float32 (3,): RGB. Four in ten are nearly white, grey or black."""
    is_grey = rng.random() < 0.4
    saturation = rng.uniform(0, 0.15) if is_grey else rng.uniform(0.25, 1)
    value = rng.beta(0.5, 0.5) if is_grey else rng.uniform(0.05, 1) ** 0.5
    hue = rng.uniform(0, 360) if rng.random() < 0.6 else rng.uniform(-15, 60) % 360
    hsv = np.array([[[hue, saturation, 15 + 235 * value]]], np.float32)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0]


def smooth_noise(
    height: int, width: int, cell: float, rng: np.random.Generator, stretch: float = 1
) -> Array:
    """float32 (height, width, 3): nearly grey, of deviation 1, with blobs `cell` pixels high."""
    shape = int(height / cell) + 2, int(width / cell / stretch) + 2
    coarse = rng.normal(0, 1, (*shape, 1)) + rng.normal(0, 0.25, (*shape, 3))
    return cv2.resize(coarse.astype("f4"), (width, height), interpolation=cv2.INTER_CUBIC)


def photo_crop(photos: Sequence[Array], height: int, width: int, rng: np.random.Generator) -> Array:
    """uint8 (height, width, 3): a random part of a random photo."""
    photo = photos[int(rng.integers(len(photos)))]
    zoom = min(len(photo) / height, photo.shape[1] / width) * rng.uniform(0.4, 1)
    rows, columns = max(int(height * zoom), 1), max(int(width * zoom), 1)
    top, left = rng.integers(len(photo) - rows + 1), rng.integers(photo.shape[1] - columns + 1)
    return resize(photo[top : top + rows, left : left + columns], width, height)


def paint(design: Design, part: int = 0, height: int = 48, width: int = 48) -> Array:
    """uint8 (height, width, 3): the object's main colour, perhaps mottled or with bands."""
    rng, accents = design.rng("pattern", part), design.rng("accent", part)
    own_colour = part and rng.random() < 0.4
    colour = random_colour(accents if own_colour else design.rng("paint"))
    sheet = np.full((height, width, 3), colour, np.float32)
    for _ in range(rng.choice(4, p=(0.45, 0.3, 0.15, 0.1))):
        top = rng.choice((0, int(rng.integers(height))))
        sheet[top : top + int(height * rng.uniform(0.08, 0.4))] = random_colour(accents)
    mottle = smooth_noise(height, width, height * rng.uniform(0.03, 0.3), rng)
    return (sheet * (1 + 0.2 * rng.random() ** 4 * mottle)).clip(0, 255).astype(np.uint8)


def printed(design: Design, height: int, width: int, part: int = 0) -> Array:
    """uint8 (height, width, 3): a pack's face, a label or a cover, with a brand and a flavour."""
    layout, size = design.rng("layout", part), np.array([width, height])
    sheet = Image.fromarray(paint(design, 0, height, width))
    if layout.random() < 0.2:
        sheet = Image.fromarray(photo_crop(design.photos, height, width, layout))
    draw = ImageDraw.Draw(sheet)
    topics = ["brand"] * layout.integers(3) + ["picture"] + ["brand"] * layout.integers(2)
    for number, topic in enumerate(topics):
        rng, sides = design.rng(topic, 10 * part + number), layout.uniform(0.3, 0.85, 2) * size
        corner = (layout.random(2) * (size - sides)).astype(int)
        columns, rows = sides.astype(int)
        stencil = Image.new("L", (columns, rows))
        shape = ImageDraw.Draw(stencil)
        (shape.ellipse if layout.random() < 0.6 else shape.rectangle)((0, 0, columns, rows), 255)
        fill = photo_crop(design.photos, rows, columns, rng) * rng.uniform(0.9, 1.5, 3)
        if layout.random() < 0.35:
            fill[:] = random_colour(rng)
        sheet.paste(Image.fromarray(fill.clip(0, 255).astype(np.uint8)), tuple(corner), stencil)
    for number, topic in enumerate(["brand", "title"] + ["small print"] * layout.integers(6)):
        letters = min(size) * (
            layout.uniform(0.13, 0.3) if number < 2 else layout.uniform(0.04, 0.1)
        )
        centre = layout.uniform((0.4, 0.1), (0.6, 0.9)) * size
        words = _words(design.rng(topic, 10 * part + number + 5), int(1.3 * width / letters))
        ink, edge = _ink(layout), _ink(layout)
        font, outline = _font(layout.choice(_FONTS), int(letters) + 3), int(layout.random() < 0.5)
        draw.text(
            centre, words, ink, font, "mm", stroke_width=outline * (number < 2), stroke_fill=edge
        )
    return np.asarray(sheet)


def marked(design: Design, height: int, width: int) -> Array:
    """uint8 (height, width, 3): a few symbols on one colour, as on a card, a tile or a token."""
    layout, title = design.rng("layout"), design.rng("title")
    ground = random_colour(design.rng("paint")) if layout.random() < 0.5 else (235, 232, 225)
    sheet = Image.fromarray(np.full((height, width, 3), ground, np.uint8))
    draw, ink = ImageDraw.Draw(sheet), _ink(design.rng("accent"))
    draw.rectangle((5, 5, width - 6, height - 6), None, _ink(layout), int(layout.integers(4)))
    symbol, count = title.choice(list(_SYMBOLS)), design.rng("picture").choice((1, 1, 2, 3, 4, 6))
    columns = 1 if count < 4 else 2
    font = _font(_FONTS[0], int(min(height, width) * layout.uniform(0.5, 0.8) / count**0.5))
    for row, column in np.ndindex(count // columns, columns):
        centre = (column + 1) / (columns + 1) * width, (row + 1) / (count // columns + 1) * height
        draw.text(centre, symbol, ink, font, "mm")
    return np.asarray(sheet)


def _words(rng: np.random.Generator, most: int) -> str:
    letters = rng.choice(
        list(string.ascii_lowercase + "aeiou  "), rng.integers(most // 2, most + 1)
    )
    return "".join(letters).title() if rng.integers(2) else "".join(letters).upper()


def _ink(rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(random_colour(rng).astype(int).tolist())


@cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_FONT_FOLDER / f"{name}.ttf", size)
