"""A small renderer for the demo's toys: painted prisms on a turntable."""

from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Picture
from coilbench.vision.resizing import resize

SIDE = 128  # of a view, in pixels
_OVERSAMPLE = 2  # views are drawn this much larger and then downscaled, to smooth their edges
_TILT = np.radians(22)  # how far the camera looks down on the turntable
_LIGHT = np.array([-0.35, 0.55, 0.76])  # the direction to the lamp, in camera coordinates
_AMBIENT, _DIFFUSE = 0.55, 0.45  # the weights of the Lambertian shading

# Each shape is a stack of frustums, bottom first: sides, lower radius, upper radius, height.
SHAPES = {
    "tower": ((4, 0.55, 0.55, 1.0), (4, 0.32, 0.32, 0.55)),
    "pot": ((7, 0.5, 0.85, 0.6), (7, 0.85, 0.55, 0.55)),
    "tent": ((3, 0.9, 0.45, 0.85), (3, 0.45, 0.1, 0.6)),
}
# The dark stripes on each side face: left, bottom, width and height, as fractions of the face.
_STRIPES: dict[str, list[tuple[float, ...]]] = {
    "tower": [(0, 0.1 + 0.22 * n, 1, 0.1) for n in range(4)],
    "pot": [],
    "tent": [(0.1 + 0.22 * n, 0, 0.1, 1) for n in range(4)],
}
# The colours are equally bright, so that only a colour cue tells them apart.
COLOURS = {"red": (245, 135, 120), "green": (95, 205, 150), "blue": (125, 170, 252)}


@dataclass(frozen=True)
class Toy:
    """A toy as flat polygons, in drawing order.

    colour : RGB
    polygons : for each, its vertices (n, 3) with y up, a factor on the colour, and its normal (3,)
    """

    colour: tuple[int, int, int]
    polygons: list[tuple[Array, float, Array]]

    @classmethod
    def make(cls, shape: str, colour: str, rng: np.random.Generator) -> "Toy":
        """Build a toy from keys of `SHAPES` and `COLOURS`, with patches at random places."""
        polygons = []
        floor = -sum(part[3] for part in SHAPES[shape]) / 2
        for sides, lower, upper, height in SHAPES[shape]:
            bottom, top = _ring(sides, lower, floor), _ring(sides, upper, floor + height)
            for left in range(sides):
                right = (left + 1) % sides
                face = np.array([bottom[left], bottom[right], top[right], top[left]])
                normal = np.cross(face[1] - face[0], face[3] - face[0])
                normal /= np.linalg.norm(normal)
                polygons.append((face, 1.0, normal))
                polygons += [(_on_face(face, stripe), 0.5, normal) for stripe in _STRIPES[shape]]
                polygons += [(_patch(face, rng), shade, normal) for shade in (0.2, 0.75)]
            polygons.append((top, 1.0, np.array([0.0, 1.0, 0.0])))
            floor += height
        return cls(COLOURS[colour], polygons)

    def view(self, degrees: float) -> Picture:
        """Render the toy on black, with the turntable rotated by `degrees`."""
        spin = cv2.Rodrigues(np.array([0.0, np.radians(degrees), 0.0]))[0]
        camera = cv2.Rodrigues(np.array([_TILT, 0.0, 0.0]))[0] @ spin
        side = SIDE * _OVERSAMPLE
        canvas = np.zeros((side, side, 3), np.uint8)
        for points, shade, normal in self.polygons:
            facing = camera @ normal
            if facing[2] > 0:
                light = shade * (_AMBIENT + _DIFFUSE * max(0.0, float(facing @ _LIGHT)))
                screen = (points @ camera.T)[:, :2] * (0.5, -0.5) * side + side / 2
                paint = [light * channel for channel in self.colour]
                cv2.fillConvexPoly(canvas, np.round(screen).astype(np.int32), paint)
        return Picture(resize(canvas, SIDE, SIDE))


def _ring(sides: int, radius: float, height: float) -> Array:
    """Return a frustum's corners (sides, 3), unevenly spaced so that no two views look alike."""
    angles = 2 * np.pi * (np.arange(sides) + 0.3) / sides
    angles += 0.25 * np.sin(angles + 1)
    return np.stack([radius * np.sin(angles), np.full(sides, height), radius * np.cos(angles)], 1)


def _patch(face: Array, rng: np.random.Generator) -> Array:
    """Return the corners (4, 3) of a patch of fixed size, at a random place on a face."""
    return _on_face(face, (*rng.uniform(0.08, 0.57, 2), 0.35, 0.35))


def _on_face(face: Array, box: tuple[float, ...]) -> Array:
    """Map a box (left, bottom, width, height, as fractions) to corners (4, 3) on a face (4, 3)."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * box[2:] + box[:2]
    u, v = corners[:, :1], corners[:, 1:]
    return (1 - v) * ((1 - u) * face[0] + u * face[1]) + v * ((1 - u) * face[3] + u * face[2])
