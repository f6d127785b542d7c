"""Telling the object from its background in a reference that has no mask."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.models.dino.composer import SceneComposer
from coilbench.models.dino.distractors import DistractorGenerator
from coilbench.models.dino.tokens import token_centres
from coilbench.picture import Array
from coilbench.vision.resizing import resize
from coilbench.vision.segmentation.masks import largest_region
from coilbench.vision.segmentation.shadows import without_shadow

LAYERS = (9, 12)
"""Deeper than the search's: these tell whole objects apart, and those their parts."""

ReferenceKind = Literal["auto", "whole", "photo"]

_TOKENS = 256
_SIDE = 200  # pixels, at which an outline is cut
_GLANCE_TOKENS = 11
_SAMPLES = 16
_USUAL_LIKENESS, _USUAL_SQUARENESS = 0.02, 0.05
_BARE = 0.135  # a margin with less than this share of the middle's detail
_MOST_NOISE = 4  # greys, on three quarters of a plain background's border
_FILLING = 0.7  # print that spreads over this much of the frame, and leaves gaps, is on a sheet
_LEAST_SPAN = 0.8  # of a box's sides, which its object must reach
_SURELY_UNLIKE = 0.8  # from which a token is never a shadow


@dataclass
class TokenSegmenter:
    """backbone : with `LAYERS`"""

    backbone: Backbone

    def __post_init__(self) -> None:
        rng = np.random.default_rng(0)
        self._side = side = _GLANCE_TOKENS * self.backbone.patch_size
        generator = DistractorGenerator([np.zeros((1, 1, 4), np.uint8)], rng)
        composer = SceneComposer([generator.generate() for _ in range(20)], np.arange(20), [], [0])
        prints = [generator.surface(200, 160, True).astype(np.uint8) for _ in range(_SAMPLES)]
        scenes = [composer.compose(side, side, rng).pixels for _ in range(_SAMPLES)]
        scenes += [composer.compose_single(side, rng) for _ in range(_SAMPLES)]
        self._toward_print = self._glance(prints) - self._glance(scenes)

    def scan_score(self, pixels: Array) -> float:
        """Above 0 for a scan or a design, and below for a photo of things; at most about ±0.2.

        The class token is nearer to generated prints than to composed photos, edges run square to
        the frame both ways, and the margin is not bare.
        """
        grey = cv2.GaussianBlur(_working(pixels).mean(axis=2), (0, 0), 0.8)
        down, across = np.abs(np.gradient(grey))
        lengths = np.hypot(down, across)
        square = min(lengths[each < 0.05 * lengths].sum() for each in (down, across))
        squareness = square / (lengths.sum() + 1e-9) - _USUAL_SQUARENESS
        detail = np.minimum(down, across) ** 2 + 1e-6  # of which a desk's grain has little
        margin = _border(grey.shape, len(grey) // 7, grey.shape[1] // 7)
        bareness = np.log(_BARE / (detail[margin].mean() / detail[~margin].mean() + 0.02))
        likeness = self._glance([pixels]) @ self._toward_print - _USUAL_LIKENESS
        return float(likeness + 0.6 * squareness - 0.06 * max(bareness, 0))

    def segment(self, pixels: Array, flat: bool) -> Array:
        """bool (h, w): the object that an RGB reference is of. A `flat` one may fill its frame."""
        small = _working(pixels)
        differs, frame = _off_plain(small), np.ones(small.shape[:2], bool)
        if differs is None and flat:
            return _as_large_as(pixels, frame)
        if differs is None:
            unlike = self._unlikeness(small, frame)
            mask = without_shadow(small, _cut(small, frame, unlike), unlike > _SURELY_UNLIKE)
            return _as_large_as(pixels, mask)
        hull = _hull(differs)
        if flat:
            spread = np.prod(cv2.boundingRect(differs)[2:]) > _FILLING * differs.size
            on_paper = spread and largest_region(differs).sum() < _FILLING * hull.sum()
            return _as_large_as(pixels, hull | on_paper)
        unlike = self._unlikeness(small, frame)
        pale = cv2.erode((hull & (unlike > 0.5)).view(np.uint8), None, iterations=4)
        return _as_large_as(pixels, largest_region(differs | pale))

    def segment_box(self, pixels: Array, inside: Array) -> Array:
        """bool (h, w): the object that the box `inside`, a bool (h, w), was drawn around.

        Where what stands out does not span the box, it is the box with its corners rounded off.
        """
        small = _working(pixels)
        allowed = _as_large_as(small, inside)
        mask = _as_large_as(pixels, _cut(small, allowed, self._unlikeness(small, allowed))) & inside
        left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
        if min(np.divide(cv2.boundingRect(mask.view(np.uint8))[2:], (width, height))) > _LEAST_SPAN:
            return mask
        y, x = np.indices(inside.shape) + 0.5
        return mask | (
            np.abs(2 * (x - left) / width - 1) ** 3 + np.abs(2 * (y - top) / height - 1) ** 3 <= 1
        )

    def _glance(self, pictures: list[Array]) -> Array:
        """The mean of their class tokens."""
        batch = [resize(picture, self._side, self._side) for picture in pictures]
        tokens = self.backbone.embed(batch)[:, -1, 0]
        return (tokens / np.linalg.norm(tokens, axis=1, keepdims=True)).mean(axis=0)

    def _unlikeness(self, pixels: Array, allowed: Array) -> Array:
        """(h, w), from 0 to 1: how long a walk over like tokens takes to reach the background.

        That is the frame's outermost tokens, and those that are not `allowed`.
        """
        stretch = np.clip(pixels.shape[1] / len(pixels), 1 / 8, 8) ** 0.35
        columns, rows = np.rint(_TOKENS**0.5 * np.array([stretch, 1 / stretch])).astype(int)
        ground = (
            cv2.resize(allowed.astype("f4"), (columns, rows), interpolation=cv2.INTER_AREA) < 0.3
        )
        ground[[0, -1]] = ground[:, [0, -1]] = True
        patch_size = self.backbone.patch_size
        tokens = self.backbone.patch_tokens(resize(pixels, columns * patch_size, rows * patch_size))
        tokens = (tokens - 0.7 * tokens.mean(axis=(0, 1))).reshape(rows * columns, -1)
        tokens /= np.linalg.norm(tokens, axis=1, keepdims=True)
        links = np.exp((tokens @ tokens.T - 1) / 0.12) * (1 - np.eye(len(tokens)))
        going_on = 0.98 * np.where(ground.ravel(), 0.5, 1) / links.sum(axis=1)
        lengths = np.linalg.solve(
            np.eye(len(links)) - links * going_on[:, None], np.ones(len(links))
        )
        return cv2.resize(_stretched(lengths).reshape(rows, columns), pixels.shape[1::-1])


def _cut(pixels: Array, allowed: Array, unlikeness: Array) -> Array:
    """GrabCut, from the most central region that is unlike the background."""
    foreign = _foreignness(pixels, _border(allowed.shape) | ~allowed)
    belief = unlikeness * (0.4 + 0.6 * foreign) * allowed
    count, regions = cv2.connectedComponents((belief > 0.42 * belief.max()).view(np.uint8))
    if count < 2:
        return allowed
    offsets = token_centres(*belief.shape) / belief.shape[::-1] - 0.5
    mass = belief.ravel() * np.exp(-(offsets**2).sum(axis=1) / 0.08)
    region = regions == 1 + np.bincount(regions.ravel(), mass)[1:].argmax()
    if min(region.sum(), (~region).sum()) < 20:
        return allowed
    inward, outward = (
        cv2.distanceTransform(m.view("u1"), cv2.DIST_L2, 3) for m in (region, ~region)
    )
    token = np.sqrt(belief.size / _TOKENS)
    zones = ~allowed | (outward > 3 * token), inward > max(token, 0.5 * inward.max()), region
    guess = np.select(zones, [cv2.GC_BGD, cv2.GC_FGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD).astype("u1")
    cv2.setRNGSeed(0)
    cv2.grabCut(pixels, guess, None, None, None, 3, cv2.GC_INIT_WITH_MASK)
    mask = largest_region(guess & 1)
    return mask if mask.sum() > 0.15 * region.sum() else region


def _working(pixels: Array) -> Array:
    zoom = _SIDE / max(pixels.shape[:2])
    return resize(pixels, max(8, round(pixels.shape[1] * zoom)), max(8, round(len(pixels) * zoom)))


def _as_large_as(pixels: Array, mask: Array) -> Array:
    return cv2.resize(mask.astype(np.float32), pixels.shape[1::-1]) > 0.5


def _border(shape: tuple[int, ...], rows: int = 2, columns: int = 2) -> Array:
    border = np.ones(shape[:2], bool)
    border[rows:-rows, columns:-columns] = False
    return border


def _hull(mask: Array) -> Array:
    return cv2.fillConvexPoly(np.zeros_like(mask), cv2.convexHull(cv2.findNonZero(mask)), 1) > 0


def _stretched(values: Array) -> Array:
    low, high = np.quantile(values, (0.1, 0.98))
    return ((values - low) / (high - low + 1e-9)).clip(0, 1).astype(np.float32)


def _off_plain(pixels: Array) -> Array | None:
    """uint8 (h, w): what differs from a background of one colour, or None where it is not so."""
    border = _border(pixels.shape)
    off = np.abs(pixels - np.median(pixels[border], axis=0)).max(axis=2)
    noise = np.quantile(off[border], 0.75)
    differs = cv2.medianBlur((off > 10 + 2 * noise).view(np.uint8), 3)
    if noise > _MOST_NOISE or differs.mean() < 0.002:
        return None
    return cv2.morphologyEx(differs, cv2.MORPH_CLOSE, None)


def _foreignness(pixels: Array, ground: Array) -> Array:
    """(h, w), from 0 to 1: how far each colour is from the common ones on the `ground`.

    Lightness counts less, as a shadow changes it.
    """
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab) * np.array([0.3, 1, 1], np.float32)
    known = colours[ground][:: max(1, ground.sum() // 60)]
    distances = np.linalg.norm(colours[::2, ::2, None] - known, axis=3)
    near = np.partition(distances, len(known) // 8, axis=2)[..., len(known) // 8]
    return cv2.resize(
        cv2.GaussianBlur(((near - 4) / 10).clip(0, 1), (0, 0), 1), pixels.shape[1::-1]
    )
