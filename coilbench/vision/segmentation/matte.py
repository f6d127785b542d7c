"""Alpha mattes of references. Unlike a mask, a matte keeps holes and has sub-pixel edges."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Box, Picture
from coilbench.vision.segmentation.background import PlainBackground
from coilbench.vision.segmentation.regions import (
    border_mask,
    close_gaps,
    largest_region,
    mask_size,
    relative_span,
)
from coilbench.vision.segmentation.tight_crop import tight_matte

_3X3, _5X5 = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)
_NOT_PLAIN = "has no plain background around the object"

# Finding the object
_NOISE_SIGMAS = 3  # of the noise before the blur, which reduces it
_MIN_OBJECT_PIXELS = 16
_MAX_CLOSING_SIDE = 640  # pixels; in a larger image no wider gaps are closed
_MAX_SPECK_LENGTH = 0.4  # of the object's diagonal; a longer region is a second object
_MIN_BOX_AGREEMENT = 0.8  # in area and in span, for a matte to replace the mask from a box
_MAX_BLACK = 30  # grey levels; on a darker background no shadow shows, and black paint blends in

# An untextured object. The first two are shares of its contrast with the background.
_MAX_SHADOW_CONTRAST = 0.35
_CONTRAST_TOLERANCE = 0.15
_MIN_EVEN_SHARE = 0.9  # of the object's pixels, which must lie within that tolerance
_MAX_SHADOW_SLOPE = 4  # grey levels per pixel; a steeper edge belongs to the object
_PEAK_SHARE = 0.98  # of the greatest distance nearby, at which alpha is 1; the rest is noise

# Holes in a textured object
_MIN_SHARP_RIM = 0.8  # the share of a hole's rim that must be a sharp edge
_MIN_HOLE_ON_BLACK = 0.2  # of the object's area; a smaller one is taken for black paint or shade


class NoMatteError(Exception):
    """The image shows no single object. The message is a predicate, to follow the image's name."""


@dataclass(frozen=True)
class Matte:
    """A reference picture with its alpha matte.

    alpha : float32 (h, w), the share of each pixel that the object covers
    """

    picture: Picture
    alpha: Array

    @classmethod
    def of(cls, picture: Picture) -> "Matte":
        """Compute the matte of a cut-out, a tight crop, or an object on a plain background.

        Raises `NoMatteError` for any other picture.
        """
        image = np.atleast_3d(picture.pixels).astype(np.float32)
        if picture.alpha is None or not picture.cut_out:
            alpha = tight_matte(image)
            return cls(picture, _plain_background_matte(image) if alpha is None else alpha)
        alpha = picture.alpha / np.float32(255)
        if (alpha > 0.5).sum() < _MIN_OBJECT_PIXELS:
            raise NoMatteError("is almost entirely transparent")
        return cls(picture, _boxed_matte(image, alpha) if picture.boxed else alpha)

    @property
    def box(self) -> Box:
        """The object's bounding box."""
        left, top, width, height = cv2.boundingRect((self.alpha > 0.5).astype(np.uint8))
        return Box(left, top, left + width, top + height)

    def refined(self, sharper: Picture) -> "Matte":
        """Compute the matte again, in a crop of the same image at a higher resolution.

        Returns this matte if `sharper` is no larger, or if the crop has no matte.
        """
        if sharper.zoom <= self.picture.zoom:
            return self
        box = self.box.grown(4 + self.box.pose().size / 8).scaled(sharper.zoom / self.picture.zoom)
        try:
            return Matte.of(sharper.part(*box.slices(sharper.grey.shape)))
        except NoMatteError:  # the background's texture shows at that resolution
            return self

    def edge_image(self) -> Array:
        """Return the uint8 (h, w, channels) image in which to measure the outline's edges.

        For a cut-out it is the alpha channel, as transparent pixels may hold any colour.
        """
        is_cut_out = self.picture.cut_out
        pixels = np.rint(255 * self.alpha).astype(np.uint8) if is_cut_out else self.picture.pixels
        return np.atleast_3d(pixels).copy("C")

    def unmixed(self) -> Array:
        """Return the object's own colours, as float32 (h, w, 3).

        Edge pixels are mixed with the background, so they take the colour of opaque neighbours.
        """
        colours, weights = self.picture.rgb.astype(np.float32), self.alpha**6
        sums = cv2.GaussianBlur(np.dstack([colours * weights[..., None], weights]), (0, 0), 1)
        edge = (self.alpha < 0.9) & (sums[..., 3] > 1e-12)
        colours[edge] = sums[edge][:, :3] / sums[edge][:, 3:]
        return colours


def _boxed_matte(image: Array, rough: Array) -> Array:
    """Replace a boxed object's `rough` alpha, if a plain background gives a matte that agrees."""
    try:
        alpha = _plain_background_matte(image)
    except NoMatteError:
        return rough
    mask, rough_mask = largest_region(alpha > 0.5), largest_region(rough > 0.5)
    is_inside = (mask & rough_mask).sum() >= _MIN_BOX_AGREEMENT * mask.sum()
    return alpha if is_inside and relative_span(mask, rough_mask) >= _MIN_BOX_AGREEMENT else rough


def _plain_background_matte(image: Array) -> Array:
    """Alpha is a pixel's distance from the background, relative to that of the object nearby."""
    background = PlainBackground.shaded(image, _NOISE_SIGMAS, blur_first=False)
    if background is None:
        raise NoMatteError(_NOT_PLAIN)
    silhouette = _single_object(background.foreground)
    distance = background.distance * cv2.dilate(silhouette.astype(np.uint8), _5X5)
    contrast = float(np.quantile(distance[silhouette & background.foreground], 0.75))
    if np.mean(distance[border_mask(image.shape)] > contrast / 2) >= 0.5:
        raise NoMatteError(_NOT_PLAIN)
    local_peak = cv2.dilate(distance, _5X5)
    if _is_untextured(background, silhouette, contrast):
        # Blur dims a thin shaft, so a thicker end can have more than the typical contrast.
        alpha = np.minimum(distance / np.maximum(_PEAK_SHARE * local_peak, contrast), 1)
        return alpha * largest_region(cv2.dilate((alpha > 0.5).astype(np.uint8), _5X5))
    body = (silhouette & ~_holes(background, silhouette)).astype(np.uint8)
    edge_alpha = distance / np.maximum(local_peak, background.threshold)
    interior = cv2.erode(body, _3X3, borderType=cv2.BORDER_REPLICATE)
    return np.maximum(edge_alpha * cv2.dilate(body, _3X3), interior).astype(np.float32)


def _single_object(foreground: Array) -> Array:
    """bool (h, w): the largest region with its holes filled. All the others must be specks."""
    closed = close_gaps(foreground, min(max(foreground.shape), _MAX_CLOSING_SIDE))
    silhouette = largest_region(closed)
    if (silhouette & foreground).sum() < _MIN_OBJECT_PIXELS:
        raise NoMatteError("shows nothing that stands out from the background")
    others = cv2.connectedComponentsWithStats(closed * ~silhouette)[2][1:]
    longest = np.hypot(others[:, cv2.CC_STAT_WIDTH], others[:, cv2.CC_STAT_HEIGHT]).max(initial=0)
    max_length = _MAX_SPECK_LENGTH * math.hypot(*mask_size(silhouette))
    if longest > max_length or (foreground & ~silhouette).sum() > silhouette.sum() / 2:
        raise NoMatteError("shows several things of similar size")
    return silhouette


def _is_untextured(background: PlainBackground, silhouette: Array, contrast: float) -> bool:
    """Whether the object has one contrast, so that anything much fainter is blur or shadow."""
    distance = background.distance * silhouette
    strong = (distance > _MAX_SHADOW_CONTRAST * contrast).astype(np.uint8)
    core = cv2.erode(strong, _5X5) > 0
    is_thin = core.sum() < strong.sum() / 4
    contrasts = cv2.dilate(distance, _5X5)[strong > 0] if is_thin else distance[core]
    if np.mean(np.abs(contrasts / contrast - 1) < _CONTRAST_TOLERANCE) < _MIN_EVEN_SHARE:
        return False
    # A faint area beside the strong one is a shadow, or else a pale part of a textured object.
    foreground = (silhouette & background.foreground).astype(np.uint8)
    faint = foreground > cv2.dilate((distance > contrast / 2).astype(np.uint8), _5X5, iterations=2)
    if background.colour.max() < _MAX_BLACK:
        return bool(faint.sum() < 0.01 * foreground.sum())
    rim = foreground > cv2.erode(foreground, _3X3)
    sharp = np.hypot(*np.gradient(background.distance)) > _MAX_SHADOW_SLOPE
    return bool((rim & sharp & faint).sum() < 0.1 * rim.sum())


def _holes(background: PlainBackground, silhouette: Array) -> Array:
    """bool (h, w): the gaps in a textured object with the background's colour and a sharp rim."""
    distance, threshold = background.distance, background.threshold
    gaps = (silhouette & ~background.foreground).astype(np.uint8)
    count, labels = cv2.connectedComponents(gaps)
    rim = gaps > cv2.erode(gaps, _3X3)

    def share_by_gap(among: Array, condition: Array) -> Array:
        totals = np.bincount(labels[among], minlength=count)
        return np.bincount(labels[among & condition], minlength=count) / np.maximum(totals, 1)

    is_background = share_by_gap(gaps > 0, distance < threshold / 2) > 0.5
    is_sharp = share_by_gap(rim, cv2.dilate(distance, _5X5) > 3 * threshold) > _MIN_SHARP_RIM
    min_share = _MIN_HOLE_ON_BLACK if background.colour.max() < _MAX_BLACK else 0
    is_large = np.bincount(labels.ravel()) > min_share * silhouette.sum()
    return (is_background & is_sharp & is_large)[labels]
