"""Splitting an image into tiles that are searched one by one, which bounds the search's memory.

The tiles come in **tiers**, from coarse to fine. The first tier is the **overview**: the whole
image, reduced, for the large objects. Each finer tier is for the objects that are too small for the
one before. Its tiles overlap enough for any such object to lie wholly in one of them.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.geometry import FRAME_RADIUS, sqrt_areas_of
from coilbench.picture import Array, Box, Picture
from coilbench.vision.resizing import downsample

# Lengths are in the pixels of the tier.
_OVERVIEW_SIDE = 640
_MIN_TIER_SQRT_AREA = 40  # smaller objects are left to the next tier
_MAX_TIER_RATIO = 3  # between the resolutions of two successive tiers
_MAX_CORE_SIDE = 1100
_SLACK = 8  # by which a tile's core reaches into its neighbours', and its crop beyond its edges

# Cropping a tile to its edges.
_MIN_EDGE_STEP = 5  # grey levels; the faintest edge that is searched
_CROP_MARGIN = 0.15  # around the edges, as a fraction of the largest √area that the tile can hold
_MAX_EDGE_SAMPLES = 400

# A tile gets a chroma plane if it has enough pixels of edges that show only in colour.
_MIN_CHROMA_STEP = 12
_MAX_GREY_TO_CHROMA = 0.6  # the ratio of such an edge's step in grey to its step in chroma
_MIN_CHROMA_EDGE_PIXELS = 40

_EVERYWHERE = Box(-math.inf, -math.inf, math.inf, math.inf)


@dataclass(frozen=True)
class Tile:
    """A part of the image at one resolution. All but `plane` and `edges` are in image pixels.

    plane : (h, w), the values to search
    origin, pixel_size : the plane's top left corner, and the size of its pixels
    sqrt_area_range : the smallest and the largest object that the tile is for
    core : the region in which the centres of its objects lie
    is_chroma : whether the plane is the distance from the median chroma, instead of the grey level
    edges : (n, 2), a sample of the plane's edge pixels
    """

    plane: Array
    origin: Array
    pixel_size: float
    sqrt_area_range: tuple[float, float] = (0, math.inf)
    core: Box = _EVERYWHERE
    is_chroma: bool = False
    edges: Array = field(default_factory=lambda: np.zeros((0, 2)))

    def to_image(self, poses: Array) -> Array:
        """Convert poses (n, 6) from the tile's pixels to the image's."""
        converted = poses * self.pixel_size
        converted[:, :2] += self.origin
        return converted

    def from_image(self, poses: Array) -> Array:
        """Convert poses (n, 6) from the image's pixels to the tile's."""
        return np.column_stack([poses[:, :2] - self.origin, poses[:, 2:]]) / self.pixel_size

    def in_core(self, poses: Array) -> Array:
        """bool (n,): whether each pose, in the image's pixels, is centred in the tile's core."""
        within: Array = (poses[:, :2] >= self.core[:2]) & (poses[:, :2] <= self.core[2:])
        return within[:, 0] & within[:, 1]


def overview_pixel_size(picture: Picture) -> float:
    """The size of the overview's pixels in the picture's."""
    return max(1, max(picture.pixels.shape[:2]) / _OVERVIEW_SIDE)


def tiles_of(picture: Picture, smallest: float, largest: float, chroma: bool) -> Iterator[Tile]:
    """The tiles for objects whose √area is between `smallest` and `largest`, coarsest first.

    Each is cropped to its edges, and one without edges is left out.

    chroma : for an RGB picture, add a chroma tile wherever there are edges that show only in colour
    """
    coarsest = overview_pixel_size(picture)
    tiers = 1 + math.ceil(math.log(coarsest, _MAX_TIER_RATIO) - 1e-9)
    pixel_sizes = np.geomspace(coarsest, 1, tiers).tolist()
    bounds = [math.inf, *(_MIN_TIER_SQRT_AREA * size for size in pixel_sizes[:-1]), 0]
    for size, (high, low) in zip(pixel_sizes, itertools.pairwise(bounds), strict=True):
        if low > largest or high < smallest:
            continue
        pixels = downsample(picture.pixels, size)
        for core, (rows, columns) in _grid(pixels.shape, FRAME_RADIUS * high / size):
            part, origin = Picture(pixels[rows, columns]), np.array([columns.start, rows.start])
            tile = Tile(part.grey, origin * size, size, (low, high), core.scaled(size))
            yield from _crop_to_edges(tile)
            if chroma and _has_chroma_edges(part.pixels):
                plane = _chroma_plane(part.pixels)
                yield from _crop_to_edges(replace(tile, plane=plane, is_chroma=True))


def tile_around(picture: Picture, pose: Array) -> Tile:
    """A tile that holds the object at `pose` (6,), and any other of about its position and size."""
    sqrt_area = float(sqrt_areas_of(pose))
    pixel_size = max(1, min(sqrt_area / _MIN_TIER_SQRT_AREA / 2, overview_pixel_size(picture)))
    rows, columns = Box(*pose[:2], *pose[:2]).grown(2 * sqrt_area).slices(picture.grey.shape)
    origin = np.array([columns.start, rows.start])
    return Tile(downsample(picture.grey[rows, columns], pixel_size), origin, pixel_size)


def _grid(shape: tuple[int, ...], margin: float) -> Iterator[tuple[Box, tuple[slice, slice]]]:
    """Each tile's core, which is unbounded at the image's border, and its rows and columns."""
    xs, ys = (
        [-math.inf, *np.linspace(0, n, math.ceil(n / _MAX_CORE_SIDE) + 1)[1:-1], math.inf]
        for n in shape[1::-1]
    )
    for (top, bottom), (left, right) in itertools.product(*map(itertools.pairwise, (ys, xs))):
        core = Box(left, top, right, bottom)
        yield core.grown(_SLACK), core.grown(margin).clipped((shape[1], shape[0])).slices(shape)


def _crop_to_edges(tile: Tile) -> Iterator[Tile]:
    """Yield the part of the tile that has edges, if any. Most of a workbench has none."""
    halved = cv2.blur(downsample(tile.plane, 2), (3, 3))
    edges = (_local_range(halved, 3) > _MIN_EDGE_STEP).view(np.uint8)
    left, top, width, height = cv2.boundingRect(edges)
    if not width:
        return
    largest = min(2 * max(width, height), tile.sqrt_area_range[1] / tile.pixel_size)
    box = Box(left, top, left + width, top + height).scaled(2)
    rows, columns = box.grown(_CROP_MARGIN * largest + _SLACK).slices(tile.plane.shape)
    corner, points = np.array([columns.start, rows.start]), cv2.findNonZero(edges).reshape(-1, 2)
    sample = 2 * points[:: 1 + len(points) // _MAX_EDGE_SAMPLES] + 1 - corner
    origin = tile.origin + tile.pixel_size * corner
    yield replace(tile, plane=tile.plane[rows, columns], origin=origin, edges=sample)


def _has_chroma_edges(rgb: Array) -> bool:
    planes = cv2.split(cv2.cvtColor(downsample(rgb, 2), cv2.COLOR_RGB2YCrCb))
    grey_steps, red_steps, blue_steps = (_local_range(plane, 5) for plane in planes)
    chroma_steps = np.maximum(red_steps, blue_steps)
    strong = chroma_steps >= _MIN_CHROMA_STEP
    colour_only = grey_steps[strong] < _MAX_GREY_TO_CHROMA * chroma_steps[strong]
    return colour_only.sum() >= _MIN_CHROMA_EDGE_PIXELS


def _chroma_plane(rgb: Array) -> Array:
    """float32 (h, w): twice the distance from the median chroma, which is the background's."""
    _, *planes = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    return 2 * cv2.magnitude(*(plane - f32(np.median(plane[::4, ::4])) for plane in planes))


def _local_range(plane: Array, side: int) -> Array:
    return cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
