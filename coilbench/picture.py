"""What passes between the layers: pictures, poses and detections.

Coordinates are continuous, with the origin at the image's top left corner, so the first
pixel's centre is (0.5, 0.5). Angles are in degrees, counter-clockwise on screen.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded image.

    pixels : uint8 (h, w) grey or (h, w, 3) RGB
    alpha : uint8 (h, w) opacity, or None where the whole picture is opaque
    zoom : this picture's pixels for each pixel of the original
    angle, size : the object's, in this picture, only where the protocol gives them to the model
    """

    pixels: Array
    alpha: Array | None = None
    zoom: float = 1.0
    angle: float | None = None
    size: float | None = None

    @cached_property
    def grey(self) -> Array:
        """uint8 (h, w)."""
        plain = self.pixels.ndim == 2
        return self.pixels if plain else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)

    @cached_property
    def rgb(self) -> Array:
        """uint8 (h, w, 3)."""
        plain = self.pixels.ndim == 2
        return cv2.cvtColor(self.pixels, cv2.COLOR_GRAY2RGB) if plain else self.pixels

    @cached_property
    def visible(self) -> Array | None:
        """bool (h, w): the pixels that count, or None where all do."""
        return None if self.alpha is None else self.alpha >= 128

    def resized(self, side: int) -> "Picture":
        """The picture with its longer side `side` pixels long."""
        height, width = self.pixels.shape[:2]
        factor = side / max(height, width)
        if factor == 1:
            return self
        shape = (max(1, round(width * factor)), max(1, round(height * factor)))
        method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        pixels = cv2.resize(self.pixels, shape, interpolation=method)
        alpha = None if self.alpha is None else cv2.resize(self.alpha, shape, interpolation=method)
        return Picture(pixels, alpha, self.zoom * factor)

    def shrunk(self, side: int | None) -> "Picture":
        """The picture with its longer side at most `side` pixels long."""
        return self if side is None or max(self.pixels.shape[:2]) <= side else self.resized(side)


@dataclass(frozen=True)
class Pose:
    """An object's box: its centre, its unrotated width and height, and its angle."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0.0

    @property
    def size(self) -> float:
        """The longer side of the unrotated box."""
        return max(self.width, self.height)

    def scaled(self, factor: float) -> "Pose":
        """The same box in an image `factor` times as large."""
        x, y, width, height = (v * factor for v in (self.x, self.y, self.width, self.height))
        return replace(self, x=x, y=y, width=width, height=height)

    def corners(self) -> Array:
        """(4, 2): the corners, clockwise on screen from the object's top left."""
        offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (self.width, self.height) / 2
        return offsets @ turn(self.angle).T + (self.x, self.y)

    def distance(self, other: "Pose") -> float:
        """Between the two centres."""
        return math.hypot(self.x - other.x, self.y - other.y)


@dataclass(frozen=True)
class Detection:
    """One object in an image, found or true.

    score : higher is surer; the scale is the model's own
    view : the index of the training image that won, where there is one
    """

    label: str
    score: float = 0.0
    pose: Pose | None = None
    view: int | None = None


def turn(angle: float) -> Array:
    """(2, 2): the matrix that turns an (x, y) offset counter-clockwise on screen."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return np.array([[cos, sin], [-sin, cos]])
