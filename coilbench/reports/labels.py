"""The labels in a drawing: rendering them, and finding each a place where it is unambiguous."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from PIL import Image

from coilbench.picture import Array, Box
from coilbench.reports.fonts import choose_fonts, no_glyph_warnings
from coilbench.vision.boxes import (
    box_areas,
    box_containment,
    box_sizes,
    clip_boxes,
    intersection_area,
)

Colour = tuple[int, int, int]

_DPI = 72  # makes a font's size in points equal its size in pixels
_LINES_PER_BOX = 9  # the font is reduced until a typical box has room for this many lines
_FONT_SCALES, _MIN_FONT_SIZE = (1, 0.8, 0.6, 0.4), 7
_CHARACTER_WIDTH = 0.6  # a typical one, relative to the font's size
_MAX_LINES = 4
_MAX_OVERLAP = 0.15  # the share of a label inside its box that may also lie in its neighbours'
_INSIDE_ROWS, _INSIDE_COLUMNS = (0, 1, 0.25, 0.5, 0.75), (0, 0.5, 1)  # places in a box, in turn


def place_labels(
    objects: Sequence[tuple[Box, Sequence[str], Colour]], size: tuple[int, int], font_size: int
) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """Yield each object's label, with the position of its top left corner.

    A label stands above or below its box if no other box is near that place, and otherwise inside
    it. It covers no other label. In a crowd it is wrapped, set smaller, and then shortened. An
    object for which even that leaves no room has only its colour.

    objects : each one's box, its texts from the longest to the shortest, and its colour
    size : the image's width and height
    """
    boxes = clip_boxes(np.reshape([box for box, _, _ in objects], (-1, 4)), size[::-1])
    taken = np.zeros((0, 4))
    if objects:
        fitting = np.median(box_sizes(boxes).max(axis=1)) / _LINES_PER_BOX
        font_size = round(np.clip(fitting, font_size / 2, font_size))
    for index in np.argsort(box_areas(boxes), kind="stable").tolist():  # small ones have less room
        (_, texts, colour), box = objects[index], boxes[index]
        others, options = np.delete(boxes, index, axis=0), []
        for text, each_size in _versions(texts, box[2] - box[0], font_size):
            places = _places(box, _letters(text, each_size).size, size)
            places = places[~intersection_area(places, taken).any(axis=1)]
            is_inside = box_containment(places, box[None])[:, 0] > 0.95
            reach = np.outer(~is_inside, (0, -1, 0, 1)) * each_size / 2
            overlaps = box_containment(places + reach, others)
            # Inside its own box, a label may lie on a much larger box, such as one around it.
            overlaps[np.ix_(is_inside, box_areas(others) > 2 * box_areas(box))] *= _MAX_OVERLAP / 2
            costs = overlaps.sum(axis=1)
            if (is_clear := costs <= _MAX_OVERLAP * is_inside).any():
                options = [(0.0, text, each_size, places[is_clear][0])]
                break
            options += [(costs[n], text, each_size, places[n]) for n in np.flatnonzero(is_inside)]
        if options:
            _, text, each_size, place = min(options, key=lambda option: round(option[0], 1))
            taken = np.vstack([taken, place])
            yield render_label(text, each_size, colour), (int(place[0]), int(place[1]))


def render_label(text: str, font_size: int, colour: Colour) -> Image.Image:
    """Render black or white text, whichever is easier to read, on a colour."""
    letters = _letters(text, font_size)
    label = Image.new("RGB", letters.size, colour)
    label.paste("black" if np.dot(colour, (0.3, 0.59, 0.11)) > 125 else "white", mask=letters)
    return label


def _versions(texts: Sequence[str], width: float, font_size: int) -> Iterator[tuple[str, int]]:
    """Yield (text, font size) for a box of this width, from the most legible to the smallest."""
    texts = [" ".join(text.split()) for text in texts]
    sizes = list(dict.fromkeys(max(round(font_size * s), _MIN_FONT_SIZE) for s in _FONT_SCALES))
    for text in texts:
        for size in sizes:
            yield text, size
            lines = _wrapped(text, width / (_CHARACTER_WIDTH * size))
            if 1 < len(lines) <= _MAX_LINES:
                yield "\n".join(lines), size
    for length in range(min(len(texts[-1]) - 1, int(width / sizes[-1] / _CHARACTER_WIDTH)), 1, -1):
        yield f"{texts[-1][:length]}…", sizes[-1]


def _wrapped(text: str, length: float) -> list[str]:
    """Break a text into lines of about this length, after a space, a hyphen or an underscore."""
    lines = [""]
    for word in re.split(r"(?<=[ _-])", text):
        if lines[-1] and len((lines[-1] + word).strip()) > length:
            lines.append("")
        lines[-1] += word
    return [line.strip() for line in lines]


def _places(box: Array, label: tuple[int, int], size: tuple[int, int]) -> Array:
    """(n, 4): where a label of this width and height could stand in the image, the best first."""
    (left, top, right, bottom), (width, height) = np.rint(box), label
    corners = [(left, top - height), (right - width, top - height)]
    if width <= right - left and height <= bottom - top:
        corners += [
            (left + x * (right - left - width), top + y * (bottom - top - height))
            for y in _INSIDE_ROWS
            for x in _INSIDE_COLUMNS
        ]
    corners += [(left, bottom), (right - width, bottom), (left, top)]
    starts = np.clip(np.rint(corners), 0, np.maximum(np.subtract(size, label), 0))
    return np.hstack([starts, starts + label])


@lru_cache(4096)  # a video repeats its labels, and each takes milliseconds to render
def _letters(text: str, font_size: int) -> Image.Image:
    """The opacity of some lines of text. Pillow has no font fallback, but Matplotlib has."""
    lines = text.encode(errors="replace").decode().split("\n")
    font = FontProperties(family=choose_fonts("".join(lines)).families, size=font_size)
    margin, pitch = 1 + font_size // 8, math.ceil(1.2 * font_size)
    with no_glyph_warnings():
        measure = RendererAgg(1, 1, _DPI).get_text_width_height_descent
        width = max(measure(line, font, ismath=False)[0] for line in lines)
        renderer = RendererAgg(math.ceil(width) + 2 * margin, len(lines) * pitch + margin, _DPI)
        for number, line in enumerate(lines):
            baseline = margin / 2 + number * pitch + 0.95 * font_size
            renderer.draw_text(renderer.new_gc(), margin, baseline, line, font, 0)
    return Image.fromarray(np.asarray(renderer.buffer_rgba())[..., 3].copy())
