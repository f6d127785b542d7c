"""How much of each pixel of a reference is the part: with its holes, to a fraction of a pixel."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.picture import Array, Box, Picture
from coilbench.vision.segmentation.masks import (
    LEAST_CONTRAST,
    border_of,
    largest_region,
    plain_background,
)
from coilbench.vision.segmentation.tight_crop import tight_matte

_LEAST_PIXELS = 16
_SPECK = 0.4  # of the part's length, which nothing else in the picture may reach
_FAINT, _EVEN = 0.35, 0.15  # of a plain part's contrast: a shadow's, and its own spread
_MOSTLY = 0.9
_PEAK = 0.98  # of the greatest distance nearby; the rest is noise
_BLACK, _LARGE_HOLE = 30, 0.2  # greys; the share of an object that a hole needs on such a ground
_NOISE_REACH = 3  # deviations, which the blur reduces
_CRISP_SLOPE = 4  # greys per pixel, which a shadow's border stays below
_NEAR = np.ones((5, 5), np.uint8)
_SAME_OBJECT = 0.8  # the overlap from which a matte confirms the mask of a box


class NoMatteError(Exception):
    """No one object stands out. The message completes "the image ..."."""


@dataclass(frozen=True)
class Matte:
    """alpha : float32 (h, w), the share of each of the picture's pixels that the object covers"""

    picture: Picture
    alpha: Array

    @classmethod
    def of(cls, picture: Picture) -> "Matte":
        """From a cut-out, a tight crop or a view on a plain ground."""
        return cls(picture, _alpha(picture))

    @property
    def box(self) -> Box:
        """The object's bounding box."""
        left, top, width, height = cv2.boundingRect((self.alpha > 0.5).astype(np.uint8))
        return Box(left, top, left + width, top + height)

    def refined(self, sharper: Picture) -> "Matte":
        """The same object, matted again in a crop of the same image at a higher resolution."""
        if sharper.zoom <= self.picture.zoom:
            return self
        box = self.box.grown(4 + self.box.pose().size / 8).scaled(sharper.zoom / self.picture.zoom)
        try:
            return Matte.of(sharper.part(*box.slices(sharper.grey.shape)))
        except NoMatteError:  # the ground's grain shows at that size
            return self

    def edge_image(self) -> Array:
        """uint8 (h, w, channels): where the outline's edges show. Hidden pixels do not count."""
        drawn = self.picture.cut_out
        pixels = np.rint(255 * self.alpha).astype(np.uint8) if drawn else self.picture.pixels
        return np.atleast_3d(pixels).copy("C")

    def unmixed(self) -> Array:
        """float32 (h, w, 3): the object's colours, without the ground's tint at its rim."""
        colours, pure = self.picture.rgb.astype(f32), self.alpha**6
        spread = cv2.GaussianBlur(np.dstack([colours * pure[..., None], pure]), (0, 0), 1)
        rim = (self.alpha < 0.9) & (spread[..., 3] > 1e-12)
        colours[rim] = spread[rim][:, :3] / spread[rim][:, 3:]
        return colours


def _alpha(picture: Picture) -> Array:
    image = np.atleast_3d(picture.pixels).astype(f32)
    if picture.alpha is None or not picture.cut_out:
        tight = tight_matte(image)
        return _on_plain_ground(image) if tight is None else tight
    drawn = picture.alpha / f32(255)
    if (drawn > 0.5).sum() < _LEAST_PIXELS:
        raise NoMatteError("is all but transparent")
    return _within_box(image, drawn) if picture.boxed else drawn


def _within_box(image: Array, drawn: Array) -> Array:
    """A box's mask is rough and has no holes, so a plain ground around it has the last word."""
    try:
        alpha = _on_plain_ground(image)
    except NoMatteError:
        return drawn
    ours, theirs = (largest_region((each > 0.5).astype(np.uint8)) for each in (alpha, drawn))
    inside = (ours & theirs).sum() >= _SAME_OBJECT * ours.sum()
    spans = [cv2.boundingRect(each.astype(np.uint8))[2:] for each in (ours, theirs)]
    return alpha if inside and np.divide(*spans).min() >= _SAME_OBJECT else drawn


def _on_plain_ground(image: Array) -> Array:
    ground = _Ground.of(image)
    solid = _lone_object(ground.differs)
    distance = ground.distance * cv2.dilate(solid.astype(np.uint8), _NEAR)
    contrast = float(np.quantile(distance[solid & ground.differs], 0.75))
    if np.mean(distance[border_of(solid.shape)] > contrast / 2) >= 0.5:
        raise NoMatteError("has no plain ground around the object")
    if _is_plain(ground, solid, contrast):
        # Blur dims a thin shaft, so a thicker end has more than the usual contrast.
        alpha = np.minimum(distance / np.maximum(_PEAK * cv2.dilate(distance, _NEAR), contrast), 1)
        return alpha * largest_region(cv2.dilate((alpha > 0.5).astype(np.uint8), _NEAR))
    body = (solid & ~_holes(ground, solid)).astype(np.uint8)
    rim = distance / np.maximum(cv2.dilate(distance, _NEAR), ground.least)
    inner = cv2.erode(body, _NEAR[:3, :3], borderType=cv2.BORDER_REPLICATE)
    return np.maximum(rim * cv2.dilate(body, _NEAR[:3, :3]), inner).astype(f32)


@dataclass(frozen=True)
class _Ground:
    """distance : (h, w), of each pixel from the ground's colour
    least : the distance that is more than noise
    black : whether black paint and deep shade look like it, and no shadow can show on it
    """

    distance: Array
    least: float
    black: bool

    @classmethod
    def of(cls, image: Array) -> "_Ground":
        squares, noises, levels = np.zeros(image.shape[:2], f32), [], []
        for channel in np.moveaxis(image, 2, 0):
            fitted = plain_background(channel)
            if fitted is None:
                raise NoMatteError("has no plain ground around the object")
            squares += (cv2.GaussianBlur(channel, (0, 0), 0.5) - fitted[0]) ** 2
            noises.append(fitted[1])
            levels.append(fitted[0].mean())
        least = max(LEAST_CONTRAST, _NOISE_REACH * float(np.mean(noises)))
        return cls(np.sqrt(squares / len(noises)), least, max(levels) < _BLACK)

    @cached_property
    def differs(self) -> Array:
        return self.distance > self.least


def _lone_object(differs: Array) -> Array:
    """bool: the largest region with its holes filled, if all else is specks."""
    reach = 2 * round(min(max(differs.shape), 640) / 128) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach, reach))
    closed = cv2.morphologyEx(differs.astype(np.uint8), cv2.MORPH_CLOSE, disc)
    solid = largest_region(closed)
    if (solid & differs).sum() < _LEAST_PIXELS:
        raise NoMatteError("shows nothing that stands out from the ground")
    others = cv2.connectedComponentsWithStats(closed * ~solid)[2][1:]
    length = math.hypot(*cv2.boundingRect(solid.astype(np.uint8))[2:])
    longest = np.hypot(others[:, cv2.CC_STAT_WIDTH], others[:, cv2.CC_STAT_HEIGHT]).max(initial=0)
    if longest > _SPECK * length or (differs & ~solid).sum() > solid.sum() / 2:
        raise NoMatteError("shows several things of like size")
    return solid


def _is_plain(ground: _Ground, solid: Array, contrast: float) -> bool:
    """Whether the object has one contrast, so that what is much fainter is blur or shadow."""
    distance = ground.distance * solid
    strong = (distance > _FAINT * contrast).astype(np.uint8)
    core = cv2.erode(strong, _NEAR) > 0
    thin = core.sum() < strong.sum() / 4
    contrasts = cv2.dilate(distance, _NEAR)[strong > 0] if thin else distance[core]
    if np.mean(np.abs(contrasts / contrast - 1) < _EVEN) < _MOSTLY:
        return False
    differs = (solid & ground.differs).astype(np.uint8)
    faint = differs > cv2.dilate((distance > contrast / 2).astype(np.uint8), _NEAR, iterations=2)
    if ground.black:
        return bool(faint.sum() < 0.01 * differs.sum())
    border = differs > cv2.erode(differs, _NEAR[:3, :3])
    steep = np.hypot(*np.gradient(ground.distance)) > _CRISP_SLOPE
    return bool((border & steep & faint).sum() < 0.1 * border.sum())


def _holes(ground: _Ground, solid: Array) -> Array:
    """bool: the gaps in a textured object that have just the ground's colour and a crisp border."""
    distance, least = ground.distance, ground.least
    gaps = (solid & ~ground.differs).astype(np.uint8)
    count, labels = cv2.connectedComponents(gaps)
    border = gaps > cv2.erode(gaps, _NEAR[:3, :3])

    def share(among: Array, holds: Array) -> Array:
        totals = np.bincount(labels[among], minlength=count)
        return np.bincount(labels[among & holds], minlength=count) / np.maximum(totals, 1)

    alike = share(gaps > 0, distance < least / 2) > 0.5
    crisp = share(border, cv2.dilate(distance, _NEAR) > 3 * least) > 0.8
    large = np.bincount(labels.ravel()) > _LARGE_HOLE * solid.sum() * ground.black
    return (alike & crisp & large)[labels]
