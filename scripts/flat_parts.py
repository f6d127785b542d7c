"""Flat parts on a bench, rendered with exact poses for the tests and the benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Box, Pose, rotation_matrix

DARK, LIGHT = (45, 45, 48), (215, 215, 215)

Colour = tuple[float, float, float]

_OVERSAMPLING = 8  # samples along each side of a pixel


@dataclass(frozen=True, eq=False)
class Part:
    """A flat shape. `loops` are polygons (n, 2): first its outline, and then its holes."""

    loops: tuple[Array, ...]

    @classmethod
    def of(cls, *loops: object) -> "Part":
        """A part from polygons, moved so that the centre of its bounding box is the origin."""
        polygons = [np.array(loop, float) for loop in loops]
        centre = (polygons[0].min(axis=0) + polygons[0].max(axis=0)) / 2
        return cls(tuple(polygon - centre for polygon in polygons))

    def mirrored(self) -> "Part":
        return Part(tuple(loop * (-1, 1) for loop in self.loops))


@dataclass(frozen=True)
class Placed:
    """A part in a scene, with its centre at (x, y) and its angle in degrees."""

    part: Part
    x: float
    y: float
    angle: float = 0
    scale: float = 1
    colour: Colour = DARK

    @property
    def loops(self) -> list[Array]:
        axes = self.scale * rotation_matrix(self.angle)
        return [loop @ axes.T + (self.x, self.y) for loop in self.part.loops]

    @property
    def pose(self) -> Pose:
        width, height = (self.scale * np.ptp(self.part.loops[0], axis=0)).tolist()
        return Pose(self.x, self.y, width, height, self.angle % 360)


def circle(radius: float, x: float = 0, y: float = 0, sides: int = 96) -> Array:
    angles = np.arange(sides) * 2 * np.pi / sides
    return radius * np.column_stack([np.cos(angles), np.sin(angles)]) + (x, y)


def plate(width: float, height: float, *holes: Array) -> Part:
    return Part.of(Pose(0, 0, width, height).corners(), *holes)


def ring(outer: float, inner: float) -> Part:
    return Part.of(circle(outer), circle(inner))


def nail(length: float, width: float) -> Part:
    half = [(0, 2 * width), (4, 2 * width), (4, width / 2), (length - 2 * width, width / 2)]
    return Part.of([*half, (length, 0), *((x, -y) for x, y in half[::-1])])


def gear(teeth: int) -> Part:
    """A gear with a keyway in its bore. Only the keyway determines its angle."""
    radii = np.tile([50, 50, 41, 41], teeth)[:, None]
    bore = [*circle(16)[5:-4], (24, -5), (24, 5)]
    return Part.of(radii * circle(1, sides=4 * teeth), bore)


HOOK = Part.of(
    [(0, 0), (96, 0), (96, 44), (78, 44), (78, 20), (24, 20), (24, 76), (0, 76)], circle(5, 12, 62)
)
LEVER = Part.of([(0, 8), (30, 0), (110, 18), (110, 34), (30, 46), (0, 38)], circle(9, 24, 23))
TEE = Part.of([(0, 0), (90, 0), (90, 22), (56, 22), (56, 80), (34, 80), (34, 22), (0, 22)])
WEDGE = Part.of([(0, 0), (104, 58), (18, 58)])
NUT = Part.of(circle(46, sides=6), circle(22))


def render(
    placed: Sequence[Placed],
    shape: tuple[int, int] = (360, 480),
    background: Colour | Array = LIGHT,
    seed: int = 0,
) -> Array:
    """uint8 (h, w, 3): the parts on a colour or an image, with uneven light, blur and noise."""
    rng = np.random.default_rng(seed)
    scene = np.broadcast_to(np.asarray(background, np.float32), (*shape, 3)).copy()
    for each in placed:
        window = Box.around(each.loops[0]).grown(2).slices(shape)
        coverage = _coverage(each.loops, *window)[..., None]
        scene[window] += coverage * (np.asarray(each.colour, np.float32) - scene[window])
    light = cv2.resize(rng.uniform(0.96, 1.04, (2, 2)).astype(np.float32), shape[::-1])
    scene = cv2.GaussianBlur(scene * light[..., None], (0, 0), 0.6)
    scene += 2 * rng.standard_normal(scene.shape, np.float32)
    return np.clip(np.rint(scene), 0, 255).astype(np.uint8)


def view(part: Part, colour: Colour = DARK, background: Colour = LIGHT, scale: float = 1) -> Array:
    """A training image: the part alone and upright, with a margin of 40 pixels."""
    width, height = (2 * round(scale * n / 2 + 40) for n in np.ptp(part.loops[0], axis=0))
    return render(
        [Placed(part, width / 2, height / 2, 0, scale, colour)], (height, width), background
    )


def _coverage(loops: Sequence[Array], rows: slice, columns: slice) -> Array:
    """float32: the fraction of each pixel inside the polygons, by an even-odd scanline fill."""
    height, width = rows.stop - rows.start, columns.stop - columns.start
    heights = rows.start + (np.arange(height * _OVERSAMPLING) + 0.5) / _OVERSAMPLING
    flips = np.zeros((height * _OVERSAMPLING, width * _OVERSAMPLING + 1), np.uint8)
    for loop in loops:
        for (x0, y0), (x1, y1) in zip(loop, np.roll(loop, 1, axis=0), strict=True):
            crossed = np.flatnonzero((y0 <= heights) != (y1 <= heights))
            if len(crossed):
                xs = x0 + (heights[crossed] - y0) * (x1 - x0) / (y1 - y0) - columns.start
                flips[
                    crossed,
                    np.clip(np.rint(xs * _OVERSAMPLING), 0, width * _OVERSAMPLING).astype(int),
                ] ^= 1
    inside = np.bitwise_xor.accumulate(flips, axis=1)[:, :-1]
    return inside.reshape(height, _OVERSAMPLING, width, _OVERSAMPLING).mean(
        axis=(1, 3), dtype=np.float32
    )
