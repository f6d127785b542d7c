"""The types that all the layers share: pictures, boxes, poses and detections.

Coordinates are continuous, with the origin at the image's top left corner, so the first
pixel's centre is (0.5, 0.5). Angles are in degrees, counter-clockwise on screen.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from coilbench.vision.resizing import rescale
from coilbench.vision.rle import Rle, decode_rle

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded image.

    pixels : uint8 (h, w) grey or (h, w, 3) RGB
    alpha : uint8 (h, w) opacity, or None where the whole picture is opaque
    zoom : the scale of this picture relative to the original image; 0.5 if it is half as wide
    angle, object_size : the object's rotation and longer side in this picture. They are set only
        where the experiment's protocol gives them to the model.
    original : the original image's width and height, if this picture has another size
    boxed : whether it is an object cut from a scene, whose transparent pixels still hold that scene
    """

    pixels: Array
    alpha: Array | None = None
    zoom: float = 1.0
    angle: float | None = None
    object_size: float | None = None
    original: tuple[int, int] | None = None
    boxed: bool = False

    @property
    def extent(self) -> tuple[int, int]:
        """The original image's width and height."""
        return self.original or (self.pixels.shape[1], self.pixels.shape[0])

    @cached_property
    def grey(self) -> Array:
        """The pixels as a greyscale image, uint8 (h, w)."""
        is_grey = self.pixels.ndim == 2
        return self.pixels if is_grey else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)

    @cached_property
    def rgb(self) -> Array:
        """The pixels as an RGB image, uint8 (h, w, 3)."""
        is_grey = self.pixels.ndim == 2
        return cv2.cvtColor(self.pixels, cv2.COLOR_GRAY2RGB) if is_grey else self.pixels

    @cached_property
    def visible(self) -> Array | None:
        """bool (h, w): the pixels that are at least half opaque, or None without an alpha."""
        return None if self.alpha is None else self.alpha >= 128

    @property
    def cut_out(self) -> bool:
        """Whether any pixel is transparent."""
        return self.visible is not None and not self.visible.all()

    def resized(self, side: int) -> "Picture":
        """The picture with its longer side `side` pixels long."""
        factor = side / max(self.pixels.shape[:2])
        if factor == 1:
            return self
        pixels = rescale(self.pixels, factor)
        alpha = None if self.alpha is None else rescale(self.alpha, factor)
        return Picture(pixels, alpha, self.zoom * factor, original=self.extent)

    def shrunk(self, side: int | None) -> "Picture":
        """The picture with its longer side at most `side` pixels long."""
        return self if side is None or max(self.pixels.shape[:2]) <= side else self.resized(side)

    def part(self, rows: slice, columns: slice) -> "Picture":
        """A copy of a rectangular crop."""
        alpha = None if self.alpha is None else self.alpha[rows, columns].copy()
        return Picture(self.pixels[rows, columns].copy(), alpha, self.zoom)


class Box(NamedTuple):
    """An axis-aligned box, in pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: Any) -> "Box":
        """The bounding box of points (n, 2)."""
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
        """The box with `margin` pixels added on each side."""
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def clipped(self, extent: tuple[int, int]) -> "Box":
        """The part that lies in an image of this width and height."""
        return Box(*(min(max(v, 0.0), float(n)) for v, n in zip(self, extent * 2, strict=True)))

    def rounded(self, digits: int) -> "Box":
        return Box(*(round(float(edge), digits) for edge in self))

    @classmethod
    def from_slices(cls, rows: slice, columns: slice) -> "Box":
        """The box that covers these rows and columns of an array. See `slices`."""
        return cls(columns.start, rows.start, columns.stop, rows.stop)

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
    """A rotated box: its centre, its sides before the rotation, and the angle."""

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
        return offsets @ rotation_matrix(self.angle).T + (self.x, self.y)

    def box(self) -> Box:
        """The axis-aligned box around the rotated one."""
        return Box.around(self.corners())

    def distance(self, other: "Pose") -> float:
        """The distance between the two centres."""
        return math.hypot(self.x - other.x, self.y - other.y)


LIKELY_ALPHA = 170
"""A `Silhouette.alpha` that leaves it to a pixel's colour whether it shows the object."""


class Silhouette(NamedTuple):
    """A detector's rough estimate of an object's pixels, from which its mask is refined.

    alpha : uint8 (rows, columns), from 0 where there is certainly no object to 255
    transform : (2, 3), which maps (x, y, 1) in that array to the image
    appearance : uint8 grey or RGB, in the same grid: what the object should look like. If it is
        given, the pixels that look otherwise are taken to be occluded.
    """

    alpha: Array
    transform: Array
    appearance: Array | None = None

    @classmethod
    def in_pose(cls, alpha: Array, pose: Pose) -> "Silhouette":
        """The silhouette whose array fills a rotated box."""
        axes = rotation_matrix(pose.angle) * (pose.width, pose.height) / alpha.shape[::-1]
        return cls(alpha, np.column_stack([axes, pose.corners()[0]]))

    def scaled(self, factor: float) -> "Silhouette":
        """The same silhouette in an image `factor` times as large."""
        return self._replace(transform=self.transform * factor)


@dataclass(frozen=True)
class Detection:
    """One object that a model finds in an image.

    score : the model's raw score, on a scale of its own; higher is better
    view : the index of the training image that matched best, if the model knows it
    confidence : from 0 to 1, and comparable across classes and images
    box : the axis-aligned box of the whole object; by default, the one around its pose
    rivals : the same object under its next best classes, best first
    silhouette : roughly which pixels show it, if the model knows more than its pose

    A `Recogniser` fills in the rest:

    class_id : the index of `label` among the model's classes
    segmentation : if masks are asked for, its visible pixels in COCO's run-length encoding
    track : if a video is tracked, a number that the object keeps from frame to frame
    """

    label: str
    score: float = 0.0
    pose: Pose | None = None
    view: int | None = None
    confidence: float = 1.0
    box: Box | None = None
    rivals: tuple["Detection", ...] = ()
    silhouette: Silhouette | None = field(default=None, compare=False, repr=False)
    class_id: int | None = field(default=None, compare=False, repr=False)
    segmentation: Rle | None = field(default=None, hash=False, repr=False)
    track: int | None = None

    @property
    def mask(self) -> Array | None:
        """bool (h, w), as large as the image: the `segmentation`, decoded on each use."""
        return None if self.segmentation is None else decode_rle(self.segmentation)


def rotation_matrix(angle: float) -> Array:
    """(2, 2): the matrix that rotates an (x, y) offset counter-clockwise on screen."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return np.array([[cos, sin], [-sin, cos]])
