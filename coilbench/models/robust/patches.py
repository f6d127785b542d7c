"""A scene in pieces that are each searched alone, so that its size costs time but no memory.

The overview is the whole scene, reduced, and holds the large objects. Each finer band holds the
objects that are too small for the one before, in tiles that overlap by an object's reach.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.references import HALF_FRAME, girths_of
from coilbench.picture import Array, Box, Picture
from coilbench.vision.resizing import downsample

OVERVIEW_SIDE = 640

_HANDOVER = 40  # pixels of girth, below which the next band takes an object
_MOST_FINER = 3  # than the band before
_TILE = 1100
_SLACK = 8  # pixels by which a tile's objects may lie in its neighbour's core
_LEAST_STEP = 5  # greys, of the faintest edge that is searched
_EDGE_SAMPLES = 400
_MARGIN = 0.15  # of the largest girth, left around the edges
_TINT_STEP, _GREY_SHARE = 12, 0.6  # an edge of that much tint, and less than that share of grey
_LEAST_TINT_PIXELS = 40
_EVERYWHERE = Box(-math.inf, -math.inf, math.inf, math.inf)
_EDGE = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class Patch:
    """plane : (h, w), the values to search
    origin, cell : its corner, and its pixels' width, in the scene's pixels
    girths : the least and the greatest that it is to hold, in the scene's pixels
    core : where the centres of its objects lie, in the scene's pixels
    tinted : whether the plane is the distance from the ground's tint, and not the grey
    edges : (n, 2), a sample of the places in the plane where it has any
    """

    plane: Array
    origin: Array
    cell: float
    girths: tuple[float, float] = (0, math.inf)
    core: Box = _EVERYWHERE
    tinted: bool = False
    edges: Array = field(default_factory=lambda: np.zeros((0, 2)))

    def to_scene(self, poses: Array) -> Array:
        """(n, 6)."""
        moved = poses * self.cell
        moved[:, :2] += self.origin
        return moved

    def from_scene(self, poses: Array) -> Array:
        """(n, 6)."""
        return np.column_stack([poses[:, :2] - self.origin, poses[:, 2:]]) / self.cell

    def holds(self, poses: Array) -> Array:
        """bool (n,), for poses in the scene."""
        within: Array = (poses[:, :2] >= self.core[:2]) & (poses[:, :2] <= self.core[2:])
        return within[:, 0] & within[:, 1]


def overview_cell(picture: Picture) -> float:
    """The width of the overview's pixels."""
    return max(1, max(picture.pixels.shape[:2]) / OVERVIEW_SIDE)


def patches_of(picture: Picture, least: float, most: float, tints: bool) -> Iterator[Patch]:
    """Those that hold girths from `least` to `most`.

    tints : add a tinted patch wherever there are edges that the greys do not show
    """
    top = overview_cell(picture)
    cells = np.geomspace(top, 1, 1 + math.ceil(math.log(top, _MOST_FINER) - 1e-9)).tolist()
    bounds = [math.inf, *(_HANDOVER * cell for cell in cells[:-1]), 0]
    for cell, (high, low) in zip(cells, itertools.pairwise(bounds), strict=True):
        if low > most or high < least:
            continue
        pixels = downsample(picture.pixels, cell)
        for core, (rows, columns) in _tiles(pixels.shape, HALF_FRAME * high / cell):
            part, origin = Picture(pixels[rows, columns]), np.array([columns.start, rows.start])
            patch = Patch(part.grey, origin * cell, cell, (low, high), core.scaled(cell))
            yield from _trimmed(patch)
            if tints and (plane := _hidden_tints(part)) is not None:
                yield from _trimmed(replace(patch, plane=plane, tinted=True))


def patch_around(picture: Picture, pose: Array) -> Patch:
    """One that holds an object, and any other at its place."""
    girth = float(girths_of(pose))
    cell = max(1, min(girth / _HANDOVER / 2, overview_cell(picture)))
    rows, columns = Box(*pose[:2], *pose[:2]).grown(2 * girth).slices(picture.grey.shape)
    origin = np.array([columns.start, rows.start])
    return Patch(downsample(picture.grey[rows, columns], cell), origin, cell)


def _tiles(shape: tuple[int, ...], margin: float) -> Iterator[tuple[Box, tuple[slice, slice]]]:
    """Each one's core, which has no bound where the scene ends, and its rows and columns."""
    across, down = (
        [-math.inf, *np.linspace(0, n, math.ceil(n / _TILE) + 1)[1:-1], math.inf]
        for n in shape[1::-1]
    )
    for (top, bottom), (left, right) in itertools.product(*map(itertools.pairwise, (down, across))):
        core = Box(left, top, right, bottom)
        yield core.grown(_SLACK), core.grown(margin).clipped((shape[1], shape[0])).slices(shape)


def _trimmed(patch: Patch) -> Iterator[Patch]:
    """The part of a patch that has edges, if any. Most of a bench has none."""
    smooth = cv2.blur(downsample(patch.plane, 2), (3, 3))
    edges = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, _EDGE[:3, :3]) > _LEAST_STEP
    left, top, width, height = cv2.boundingRect(edges.view(np.uint8))
    if width:
        margin = _MARGIN * min(2 * max(width, height), patch.girths[1] / patch.cell) + _SLACK
        box = Box(left, top, left + width, top + height).scaled(2).grown(margin)
        rows, columns = box.slices(patch.plane.shape)
        corner, points = (
            np.array([columns.start, rows.start]),
            cv2.findNonZero(edges.view(np.uint8)),
        )
        sample = 2 * points.reshape(-1, 2)[:: 1 + len(points) // _EDGE_SAMPLES] + 1 - corner
        origin = patch.origin + patch.cell * corner
        yield replace(patch, plane=patch.plane[rows, columns], origin=origin, edges=sample)


def _hidden_tints(part: Picture) -> Array | None:
    """float32 (h, w): the distance from the usual tint, if that has edges which the greys lack."""
    if part.pixels.ndim == 2:
        return None
    grey, red, blue = cv2.split(cv2.cvtColor(downsample(part.pixels, 2), cv2.COLOR_RGB2YCrCb))
    of_grey, of_red, of_blue = (
        cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _EDGE) for plane in (grey, red, blue)
    )
    of_tint = np.maximum(of_red, of_blue)
    strong = of_tint >= _TINT_STEP
    if (of_grey[strong] < _GREY_SHARE * of_tint[strong]).sum() < _LEAST_TINT_PIXELS:
        return None
    _, *tints = cv2.split(cv2.cvtColor(part.pixels, cv2.COLOR_RGB2YCrCb))
    return 2 * cv2.magnitude(*(tint - f32(np.median(tint[::4, ::4])) for tint in tints))
