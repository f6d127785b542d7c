"""Generated 3D objects of several kinds: vessels, packs, cards, tools, fruit, toys and parts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from coilbench.picture import Array
from head_training.rendering import Solid, Surface
from head_training.textures import Design, marked, paint, printed

_ROWS, _COLUMNS = 36, 29  # of the grid of a surface of revolution
_ALONG = np.linspace(0, 1, _ROWS)
_PRINT_SIDE = 224  # pixels


class Kind(NamedTuple):
    """A kind of generated object.

    build : makes its surfaces
    share : its relative frequency
    topics : the choices in which its look-alikes may differ; see `Design`
    azimuth : references show it from up to this many degrees to either side
    elevations : and from this range of heights
    upright : the probability that it stands upright in a scene, and does not lie at any angle
    metal : the probability that it is of metal
    """

    build: Callable[[Design], list[Surface]]
    share: float
    topics: tuple[str, ...]
    azimuth: float
    elevations: tuple[float, float]
    upright: float
    metal: float = 0.0

    def solid(self, design: Design) -> Solid:
        """Build one object of this kind."""
        rng = design.rng("material")
        return Solid.join(self.build(design), rng.random() ** 2, float(rng.random() < self.metal))


def _lathe(radii: Array, heights: Array, depth: float = 1, squareness: float = 2) -> Array:
    """The grid of a closed surface around the y axis, from the top down.

    radii, heights : (rows,), its profile
    depth : its extent along z, relative to that along x
    squareness : the exponent of its cross-section, which is a superellipse
    """
    angles = np.linspace(-np.pi, np.pi, _COLUMNS)
    x, z = np.sin(angles), np.cos(angles)
    norms = (np.abs(x) ** squareness + np.abs(z) ** squareness) ** (1 / squareness)
    radii = np.concatenate([[1e-4, 0.98 * radii[0]], radii, [0.98 * radii[-1], 1e-4]])[:, None]
    y = np.pad(heights, 2, "edge")[:, None] + 0 * x
    return np.dstack([radii * x / norms, y, depth * radii * z / norms])


def _ring(radius: float, thickness: float) -> Array:
    """The grid of a torus in the xy plane."""
    around, across = np.meshgrid(np.linspace(0, 2 * np.pi, 21), np.linspace(0, 2 * np.pi, 9))
    reach = radius + thickness * np.cos(across)
    return np.dstack([reach * np.cos(around), reach * np.sin(around), thickness * np.sin(across)])


def _cuboid(size: Array, textures: list[Array]) -> list[Surface]:
    """Six faces. The `textures` are for the front and back, the sides, and the top and bottom."""
    right, down = np.meshgrid(np.linspace(-0.5, 0.5, 6), np.linspace(-0.5, 0.5, 6))
    front = np.dstack([right, -down, np.full_like(right, 0.5)]).reshape(-1, 3)
    turns = ("y", 0), ("y", 180), ("y", 90), ("y", 270), ("x", 90), ("x", 270)
    faces = (Rotation.from_euler(axis, angle, degrees=True).apply(front) for axis, angle in turns)
    return [Surface(face.reshape(6, 6, 3) * size, textures[n // 2]) for n, face in enumerate(faces)]


def _profile(design: Design, knots: int | np.integer, variation: float) -> Array:
    """(rows,): radii of up to 1. The upper third is the topic "detail"."""
    values = design.rng("profile").uniform(1 - variation, 1, knots)
    upper = max(knots // 3, 1)
    values[:upper] = design.rng("detail").uniform(1 - variation, 1, upper)
    radii = np.interp(_ALONG, np.linspace(0, 1, knots), values)
    return np.convolve(np.pad(radii, 1, "edge"), np.ones(3) / 3, "valid")


def _proportion(design: Design, low: float, high: float) -> float:
    """A log-uniform length, times a factor that is the topic "size"."""
    return (
        low * (high / low) ** design.rng("length").random() * design.rng("size").uniform(0.65, 1.4)
    )


def _label(design: Design, probability: float) -> Array:
    """Print that runs twice around a vessel, below a cap; or else plain paint."""
    rng = design.rng("label")
    if rng.random() > probability:
        return paint(design)
    cap = paint(design, 1, int(rng.integers(16, 70)), 280)
    return np.vstack([cap, np.roll(np.tile(printed(design, 150, 140), (1, 2, 1)), 70, axis=1)])


def _bottle(design: Design) -> list[Surface]:
    """A bottle, a jar or a can."""
    rng = design.rng("build")
    radii = _profile(design, rng.integers(2, 7), 0.5 * rng.random() ** 2)
    if rng.random() < 0.55:
        neck = rng.uniform(0.08, 0.3)
        radii *= np.interp(
            _ALONG, (neck, neck + rng.uniform(0.03, 0.25)), (rng.uniform(0.3, 0.8), 1)
        )
    section = (1, 2) if rng.random() < 0.7 else (rng.uniform(0.4, 1), rng.uniform(2, 8))
    grid = _lathe(radii, -_ALONG * _proportion(design, 1.8, 6), *section)
    return [Surface(grid, _label(design, 0.75))]


def _cup(design: Design) -> list[Surface]:
    """An open vessel, from a plate to a jug, perhaps with a handle."""
    rng, height = design.rng("build"), _proportion(design, 0.3, 3.5)
    taper = 1 - rng.uniform(0, 0.6 if height < 1.5 else 0.3) * _ALONG ** rng.uniform(1, 3)
    radii = _profile(design, 4, 0.35 * rng.random() ** 2) * taper
    section = (1, 2) if rng.random() < 0.8 else (rng.uniform(0.5, 1), 6)
    outside = _lathe(radii, -_ALONG * height, *section)[1:]
    inside = outside[1:] * (0.93, 0.95, 0.93)
    inside[0] = outside[0]
    surfaces = [Surface(outside, _label(design, 0.3)), Surface(inside, paint(design, 2))]
    if (handle := rng.random()) < 0.45 and height > 1:
        loop = _ring(min(0.3 * height, 0.7), rng.uniform(0.06, 0.13))
        loop = loop[:, np.r_[15:20, 0:6]] + (0.9 * radii[_ROWS // 2], -0.45 * height, 0)
        surfaces.append(Surface(loop, paint(design, 3)))
    elif handle < 0.25:
        rod = _lathe(np.full(_ROWS, 0.1), _ALONG * 1.6)[..., [1, 0, 2]] + (0.9, -0.1, 0)
        surfaces.append(Surface(rod, paint(design, 3)))
    return surfaces


def _pack(design: Design) -> list[Surface]:
    """A printed box, a carton or a book."""
    rng = design.rng("build")
    size = np.array([1, rng.uniform(0.7, 2.6), 0.1 * 9 ** rng.random()])
    columns, rows = (size[:2] / size[:2].max() * _PRINT_SIDE).astype(int)
    sides = printed(design, rows // 2, max(int(columns * size[2] / 2), 24), 1)
    return _cuboid(size, [printed(design, rows, columns), sides, paint(design, 1)])


def _card(design: Design) -> list[Surface]:
    """A card, a tile or a die, with symbols."""
    rng = design.rng("build")
    size = np.array([1, rng.uniform(1, 1.6), rng.choice((0.01, 0.3, 0.8))])
    face = marked(design, int(128 * size[1]), 128)
    return _cuboid(size, [face, face[2:4, 2:4], face[2:4, 2:4]])


def _tool(design: Design) -> list[Surface]:
    """A slender object: a pen, a screw, a piece of cutlery, or scissors."""
    rng, length = design.rng("build"), _proportion(design, 7, 26)
    radii, depth, style = (
        _profile(design, rng.integers(3, 9), 0.4 * rng.random()),
        1.0,
        rng.random(),
    )
    tip = np.interp(_ALONG, (rng.uniform(0.7, 0.95), 1), (1, rng.choice((0.1, 0.5, 1))))
    if style < 0.3:  # a head and a thread
        length, head = 0.6 * length, design.rng("detail").uniform(0.04, 0.2) > _ALONG
        radii = np.where(head, rng.uniform(1.2, 1.9), 0.85 + 0.17 * (np.arange(_ROWS) % 2 * 2 - 1))
    elif style < 0.6:  # a flat blade or bowl on a handle
        blade = np.sin(np.pi * np.clip(_ALONG / rng.uniform(0.25, 0.5) + 0.1, 0, 1)) ** 2
        radii, depth = 0.7 * radii + design.rng("detail").uniform(0.3, 2) * blade**0.4, 0.3
    grid = _lathe(radii * tip, -_ALONG * length, depth, rng.choice((2, 2, 6)))
    grid[..., 0] += rng.choice((0, 0, 0, 0.5)) * rng.random() * grid[..., 1] ** 2 / length
    surfaces = [Surface(grid, paint(design))]
    if style > 0.88:
        for x in rng.choice(((-2.2, 2.2), (0, 0))):
            surfaces.append(Surface(_ring(2.2, 0.6) + np.array([x, 2, 0]), paint(design, 1)))
    return surfaces


def _fruit(design: Design) -> list[Surface]:
    """A rounded and slightly dented body."""
    rng = design.rng("build")
    radii = np.sin(np.pi * _ALONG.clip(0.01, 0.99)) * _profile(design, 4, 0.6 * rng.random() ** 2)
    grid = _lathe(
        radii, np.cos(np.pi * _ALONG) * _proportion(design, 0.85, 1.4), rng.uniform(0.7, 1)
    )
    grid *= 1 + 0.08 * rng.random() ** 2 * np.sin(grid @ rng.normal(0, 3, (3, 3)))
    return [Surface(grid, paint(design))]


def _figure(design: Design) -> list[Surface]:
    """A turned piece, such as a chessman or a knob."""
    radii = _profile(design, design.rng("build").integers(7, 15), 0.75) * (0.6 + 0.5 * _ALONG**2)
    return [Surface(_lathe(radii, -_ALONG * _proportion(design, 1.5, 4)), paint(design))]


def _assembly(design: Design) -> list[Surface]:
    """A toy, an appliance or a machine part: blocks, rods, balls and rings that intersect."""
    build, surfaces = design.rng("build"), []
    count, boxy = build.integers(2, 8), build.random()
    for part in range(count):
        rng = design.rng("detail" if part in (1, 3) else "profile", part)
        size, texture = rng.uniform(0.25, 1, 3) * (1.5 if part == 0 else 1), paint(design, part)
        if rng.random() < 0.7 * boxy:
            pieces = _cuboid(size, [texture] * 3)
        elif (style := rng.random()) < 0.2:
            pieces = [Surface(_ring(0.5 * size[0], 0.15 * size[1]), texture)]
        else:
            radii = np.sin(np.pi * _ALONG.clip(0.01, 0.99)) ** (1 if style < 0.6 else 0.05)
            grid = _lathe(0.5 * size[0] * radii[::2], 0.6 * size[1] * np.cos(np.pi * _ALONG[::2]))
            pieces = [Surface(grid, texture)]
        angles = rng.integers(4, size=3) * 90 + rng.normal(0, 30, 3) * (rng.random() > boxy)
        turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        shift = rng.uniform(-0.45, 0.45, 3) * (part > 0)
        surfaces += [Surface(grid @ turn.T + shift, texture) for grid, _ in pieces]
    return surfaces


_PRINT_TOPICS = "paint", "picture", "title", "accent", "layout"
KINDS = (
    Kind(_bottle, 14, (*_PRINT_TOPICS, "paint", "size"), 60, (0, 50), 0.85, 0.15),
    Kind(_cup, 12, ("paint", "paint", "accent", "size", "build"), 180, (10, 55), 0.95, 0.2),
    Kind(_pack, 18, _PRINT_TOPICS, 15, (0, 15), 0.7),
    Kind(_card, 7, ("title", "title", "picture", "accent"), 10, (0, 25), 0.4),
    Kind(
        _tool, 19, ("paint", "accent", "size", "size", "detail", "build"), 30, (0, 35), 0.05, 0.45
    ),
    Kind(_fruit, 6, ("paint", "paint", "size", "pattern"), 180, (0, 50), 0.4),
    Kind(_figure, 6, ("detail", "detail", "profile", "paint"), 180, (0, 40), 0.8, 0.2),
    Kind(_assembly, 18, ("detail", "detail", "profile", "paint"), 180, (10, 60), 0.65, 0.15),
)
