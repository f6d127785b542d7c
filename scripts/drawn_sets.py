"""Drawings of flat objects whose classes differ only slightly, for validation.

They share no code with the training objects of head_training/, and must never be trained on.
Each function returns a uint8 (h, w, 4) RGBA image for each class.
"""

from itertools import combinations_with_replacement, product
from string import ascii_uppercase

import cv2
import numpy as np

from coilbench.picture import Array

_SIDE = 400  # pixels; the drawings are reduced later, which smooths their edges
_INK, _WOOD, _IVORY = (35, 30, 30, 255), (226, 196, 146, 255), (238, 234, 220, 255)
_STEEL, _HOLE = (150, 154, 160, 255), (150, 154, 160, 0)
_LETTER_POINTS = (1, 3, 3, 2, 1, 4, 2, 4, 1, 8, 5, 1, 3, 1, 1, 3, 10, 1, 1, 1, 1, 4, 4, 8, 4, 10)
_PIPS = ((), (4,), (0, 8), (0, 4, 8), (0, 2, 6, 8), (0, 2, 4, 6, 8), (0, 2, 3, 5, 6, 8))  # in 3 × 3


def letter_tiles() -> dict[str, Array]:
    """26 wooden tiles. The points in a corner tell N from a rotated Z."""
    tiles = {}
    for letter, points in zip(ascii_uppercase, _LETTER_POINTS, strict=True):
        tiles[letter] = tile = _slab(360, _WOOD)
        _write(tile, letter, (165, 185), 9, 22)
        _write(tile, str(points), (295, 340), 2.4, 7)
    return tiles


def dominoes() -> dict[str, Array]:
    """The 28 dominoes of a double-six set."""
    half, pieces = _SIDE // 2, {}
    for top, bottom in combinations_with_replacement(range(7), 2):
        pieces[f"{top}-{bottom}"] = piece = _slab(half, _IVORY)
        cv2.line(piece, (20, half), (half - 20, half), _INK, 5)
        for start, count in ((0, top), (half, bottom)):
            for row, column in (divmod(cell, 3) for cell in _PIPS[count]):
                cv2.circle(piece, (48 + 52 * column, start + 48 + 52 * row), 18, _INK, cv2.FILLED)
    return pieces


def gears() -> dict[str, Array]:
    """20 steel gears of one diameter: five tooth counts, each with four hole patterns."""
    wheels = {}
    for teeth, holes in product((8, 10, 12, 15, 20), (0, 3, 4, 6)):
        wheel = np.full((_SIDE, _SIDE, 4), _HOLE, np.uint8)
        turns = (np.arange(teeth)[:, None] + (0, 0.15, 0.45, 0.6)).ravel() / teeth
        cv2.fillPoly(wheel, [_polar(turns, np.tile((160, 198, 198, 160), teeth))], _STEEL)
        centre = (_SIDE // 2, _SIDE // 2)
        cv2.circle(wheel, centre, 52, (110, 113, 120, 255), cv2.FILLED)
        cv2.circle(wheel, centre, 30, _HOLE, cv2.FILLED)
        for hole in _polar(np.linspace(0, 1, holes, endpoint=False), 105).tolist():
            cv2.circle(wheel, hole, 27, _HOLE, cv2.FILLED)
        wheels[f"{teeth} teeth, {holes} holes"] = wheel
    return wheels


def _slab(width: int, colour: tuple[int, ...]) -> Array:
    """A rectangle with rounded corners and a darker bevel."""
    inner = np.pad(np.zeros((_SIDE - 48, width - 48), np.uint8), 24, constant_values=1)
    distance = cv2.distanceTransform(inner, cv2.DIST_L2, 5)
    shade = np.interp(distance, (14, 24), (1, 0.7))[..., None]
    return np.dstack([shade * colour[:3], 255 * (distance <= 24)]).astype(np.uint8)


def _write(image: Array, text: str, centre: tuple[int, int], scale: float, stroke: int) -> None:
    font, ink = cv2.FONT_HERSHEY_SIMPLEX, np.zeros(image.shape[:2], np.uint8)
    (width, height), _ = cv2.getTextSize(text, font, scale, stroke)
    origin = centre[0] - width // 2, centre[1] + height // 2
    image[cv2.putText(ink, text, origin, font, scale, 255, stroke) > 127] = _INK


def _polar(turns: Array, radii: Array | int) -> Array:
    """int32 (n, 2): points around the drawing's centre, at angles in whole turns."""
    points = radii * np.exp(2j * np.pi * turns)
    return np.rint(np.column_stack([points.real, points.imag]) + _SIDE / 2).astype(np.int32)
