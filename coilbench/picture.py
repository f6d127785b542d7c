"""What passes between the layers: pictures, boxes, poses and detections.

Coordinates are continuous, with the origin at the image's top left corner, so the first
pixel's centre is (0.5, 0.5). Angles are in degrees, counter-clockwise on screen.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_SHARP_LENGTH = 300  # pixels, from which more of them show little more of an object


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded image.

    pixels : uint8 (h, w) grey or (h, w, 3) RGB
    alpha : uint8 (h, w) opacity, or None where the whole picture is opaque
    zoom : this picture's pixels for each pixel of the original
    angle, object_size : of the object in this picture, only where a protocol gives them to a model
    original : the original's width and height, if this picture is another size
    reread : gives it again with at most that longer side, for a model that asks for finer pixels
    boxed : whether it is an object cut from a scene, whose hidden pixels still show that scene
    """

    pixels: Array
    alpha: Array | None = None
    zoom: float = 1.0
    angle: float | None = None
    object_size: float | None = None
    original: tuple[int, int] | None = None
    reread: "Callable[[int], Picture] | None" = None
    boxed: bool = False

    @property
    def extent(self) -> tuple[int, int]:
        """The original's width and height."""
        return self.original or (self.pixels.shape[1], self.pixels.shape[0])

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

    @property
    def cut_out(self) -> bool:
        """Whether any pixel is transparent."""
        return self.visible is not None and not self.visible.all()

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
        return Picture(pixels, alpha, self.zoom * factor, original=self.extent)

    def shrunk(self, side: int | None) -> "Picture":
        """The picture with its longer side at most `side` pixels long."""
        return self if side is None or max(self.pixels.shape[:2]) <= side else self.resized(side)

    def sharp_for(self, length: float) -> "Picture":
        """Itself, or a finer copy if an object this long is small in it and there is one."""
        if self.reread is None or length >= _SHARP_LENGTH:
            return self
        return self.reread(round(1.3 * _SHARP_LENGTH * max(self.grey.shape) / max(length, 1)))

    def part(self, rows: slice, columns: slice) -> "Picture":
        """A copy of some of the pixels."""
        alpha = None if self.alpha is None else self.alpha[rows, columns].copy()
        return Picture(self.pixels[rows, columns].copy(), alpha, self.zoom)


class Box(NamedTuple):
    """An upright box."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: Any) -> "Box":
        """The tight box of points (n, 2)."""
        return cls(*np.min(points, axis=0).tolist(), *np.max(points, axis=0).tolist())

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def scaled(self, factor: float) -> "Box":
        """The same box in an image `factor` times as large."""
        return Box(*(edge * factor for edge in self))

    def grown(self, margin: float) -> "Box":
        """With `margin` more on each side."""
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def clipped(self, extent: tuple[int, int]) -> "Box":
        """The part that lies in an image of this width and height."""
        return Box(*(min(max(v, 0.0), float(n)) for v, n in zip(self, extent * 2, strict=True)))

    def rounded(self, digits: int) -> "Box":
        return Box(*(round(float(edge), digits) for edge in self))

    def slices(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """The rows and columns that it covers in an array of this shape: at least one of each."""

        def span(low: float, high: float, length: int) -> slice:
            start = min(max(round(low), 0), length - 1)
            return slice(start, min(max(round(high), start + 1), length))

        return span(self.top, self.bottom, shape[0]), span(self.left, self.right, shape[1])

    def pose(self) -> "Pose":
        x, y = (self.left + self.right) / 2, (self.top + self.bottom) / 2
        return Pose(x, y, self.width, self.height)


@dataclass(frozen=True)
class Pose:
    """A box that turns with its object: the centre, the unrotated sides, and the angle."""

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

    def box(self) -> Box:
        """The upright box around it."""
        return Box.around(self.corners())

    def distance(self, other: "Pose") -> float:
        """Between the two centres."""
        return math.hypot(self.x - other.x, self.y - other.y)


@dataclass(frozen=True)
class Detection:
    """One object that a model finds in an image.

    score : higher is surer; the scale is the model's own
    view : the index of the training image that won, where there is one
    confidence : from 0 to 1, and comparable across classes and images
    box : around the whole object; by default, around its pose
    rivals : the same object as other classes, best first
    """

    label: str
    score: float = 0.0
    pose: Pose | None = None
    view: int | None = None
    confidence: float = 1.0
    box: Box | None = None
    rivals: tuple["Detection", ...] = ()


def turn(angle: float) -> Array:
    """(2, 2): the matrix that turns an (x, y) offset counter-clockwise on screen."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return np.array([[cos, sin], [-sin, cos]])
