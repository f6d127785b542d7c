"""A small 3D renderer: textured surfaces, a z-buffer, and Phong shading.

The y axis points up, and the camera looks along -z, at the origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from coilbench.compute.compiled import kernel
from coilbench.models.dino.rgba import trim
from coilbench.picture import Array

_CAMERA_DISTANCE = 5.0  # in radii of the object
_SUPERSAMPLING = 1.6


class Viewpoint(NamedTuple):
    """The camera's direction from an object, in degrees. (0, 0) is level with its front."""

    azimuth: float
    elevation: float


class Surface(NamedTuple):
    """A grid of vertices (rows, columns, 3), over which a uint8 RGB texture is stretched."""

    vertices: Array
    texture: Array


@dataclass(frozen=True)
class Solid:
    """A triangle mesh that fits the unit sphere.

    vertices : (n, 8), each one's position, its normal, and its x and y in `atlas`
    triangles : (m, 3), indices of vertices
    atlas : the textures of all its surfaces, one above the other
    gloss, metal : from 0 to 1, the strength of its highlights and of its reflections
    """

    vertices: Array
    triangles: Array
    atlas: Array
    gloss: float
    metal: float

    @classmethod
    def join(cls, surfaces: Sequence[Surface], gloss: float, metal: float) -> "Solid":
        """Triangulate surfaces, and centre and scale them together."""
        vertices, triangles, top, first = [], [], 0, 0
        for grid, texture in surfaces:
            rows, columns = grid.shape[:2]
            normals = np.cross(*np.gradient(grid, axis=(0, 1)))
            normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-12
            x, y = np.meshgrid(
                np.linspace(0, texture.shape[1] - 1, columns),
                np.linspace(top, top + len(texture) - 1, rows),
            )
            vertices.append(np.dstack([grid, normals, x, y]).reshape(-1, 8))
            corners = first + np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].ravel()
            for steps in ((0, 1, columns), (1, columns + 1, columns)):
                triangles.append(corners[:, None] + steps)
            top, first = top + len(texture), first + rows * columns
        joined = np.vstack(vertices).astype(np.float32)
        joined[:, :3] -= (joined[:, :3].min(axis=0) + joined[:, :3].max(axis=0)) / 2
        joined[:, :3] /= np.linalg.norm(joined[:, :3], axis=1).max()
        width = max(each.texture.shape[1] for each in surfaces)
        padded = [np.pad(t, [(0, 0), (0, width - t.shape[1]), (0, 0)], "edge") for _, t in surfaces]
        return cls(joined, np.vstack(triangles), np.vstack(padded), gloss, metal)

    def render(self, viewpoint: Viewpoint, side: float, rng: np.random.Generator) -> Array:
        """Return uint8 RGBA, about `side` pixels long, in a random light."""
        turn = Rotation.from_euler("yx", viewpoint, degrees=True).as_matrix().astype(np.float32)
        points, normals = self.vertices[:, :3] @ turn.T, self.vertices[:, 3:6] @ turn.T
        screen = points[:, :2] * (1, -1) / (_CAMERA_DISTANCE - points[:, 2:])
        screen -= screen.min(axis=0)
        screen = screen * (_SUPERSAMPLING * side / screen.max()) + 1
        width, height = np.ceil(screen.max(axis=0)).astype(int) + 2
        attributes = np.hstack([screen, points[:, 2:], normals, self.vertices[:, 6:]]).astype("f4")
        buffer = _rasterise(attributes, self.triangles, height, width)
        albedo = cv2.remap(self.atlas, buffer[4], buffer[5], cv2.INTER_LINEAR)
        covered = buffer[0] > -2
        rgba = np.zeros((height, width, 4), np.float32)
        rgba[covered, :3] = self._shade(albedo[covered], buffer[1:4, covered].T, rng)
        rgba[covered, 3] = 1
        size = max(round(width / _SUPERSAMPLING), 2), max(round(height / _SUPERSAMPLING), 2)
        rgba = cv2.resize(rgba, size, interpolation=cv2.INTER_AREA)
        rgba[..., :3] /= rgba[..., 3:] + 1e-6
        rgba[..., 3] *= 255
        return trim(rgba.clip(0, 255).astype(np.uint8))

    def _shade(self, albedo: Array, normals: Array, rng: np.random.Generator) -> Array:
        normals = normals * np.sign(normals[:, 2:])  # both sides of a surface can be seen
        light = np.array([rng.uniform(-1.2, 1.2), rng.uniform(0, 1.5), 1], np.float32)
        light /= np.linalg.norm(light)
        halfway = light + np.array([0, 0, 1], np.float32)
        ambient = rng.uniform(0.3, 0.8)
        brightness = ambient + (1.1 - ambient) * (normals @ light).clip(0)
        if self.metal:  # it mirrors a room with bright and dark bands
            bands = np.sin(normals @ rng.normal(0, 3, (3, 3)).astype("f4") + 6 * rng.random())
            brightness *= 1 + 0.3 * self.metal * bands.sum(axis=1)
        facing = (normals @ halfway / np.linalg.norm(halfway)).clip(0.5, 1)
        highlight = 220 * self.gloss * rng.random() * facing ** rng.uniform(20, 100)
        return (albedo * brightness[:, None] + highlight[:, None]).clip(0, 255)


@kernel
def _rasterise(vertices: Any, triangles: Any, height: Any, width: Any) -> Any:
    """Interpolate the attributes of the nearest triangle at each pixel.

    vertices : (n, 2 + k), each one's x and y in pixels, and then its attributes. The first of
        these is its height towards the camera, from -1 to 1.

    Returns (k, height, width). An empty pixel has the height -2.
    """
    buffer = np.zeros((vertices.shape[1] - 2, height, width), np.float32)
    buffer[0] = -2
    for triangle in triangles:
        a, b, c = vertices[triangle[0]], vertices[triangle[1]], vertices[triangle[2]]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
        if abs(area) < 1e-6:
            continue
        for y in range(int(min(a[1], b[1], c[1])), int(max(a[1], b[1], c[1])) + 1):
            for x in range(int(min(a[0], b[0], c[0])), int(max(a[0], b[0], c[0])) + 1):
                to_b = ((x - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (y - a[1])) / area
                to_c = ((b[0] - a[0]) * (y - a[1]) - (x - a[0]) * (b[1] - a[1])) / area
                to_a = 1 - to_b - to_c
                if min(to_a, to_b, to_c) < -1e-4:
                    continue
                if to_a * a[2] + to_b * b[2] + to_c * c[2] > buffer[0, y, x]:
                    for k in range(len(buffer)):
                        buffer[k, y, x] = to_a * a[k + 2] + to_b * b[k + 2] + to_c * c[k + 2]
    return buffer
