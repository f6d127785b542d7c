"""Binary masks of references with any background, guided by a backbone's tokens."""

import cv2
import numpy as np

from coilbench.picture import Array, Box
from coilbench.vision.resizing import resize, resize_mask
from coilbench.vision.segmentation.background import THIN_BORDER, PlainBackground
from coilbench.vision.segmentation.grabcut import grabcut_from_saliency
from coilbench.vision.segmentation.regions import (
    border_mask,
    largest_region,
    mask_size,
)
from coilbench.vision.segmentation.saliency import (
    TOKEN_COUNT,
    TokenFunction,
    colour_saliency,
    token_saliency,
)
from coilbench.vision.segmentation.shadows import restore_grey_parts, with_synthetic_shadows

_WORKING_SIDE = 200  # pixels; every image is segmented at this size
_MIN_FOREGROUND = 0.002  # of the image; with less, a uniform background shows no object
_PALE_PART_SALIENCY = 0.5  # above it, a pixel of the background's colour can be part of the object
_SHADOW_LEVELS = 64, 250  # a uniform background that is darker, or clipped white, shows no shadow
_ZOOM_MARGIN = 0.3  # of a rough mask's longer side; the background that the second pass sees
_MAX_GROWTH = 10  # pixels by which the second pass may extend a rough mask
_SALIENCY_GAMMA = 2  # keeps a shadow, which stays half salient, out of the second pass's seed
_COLOUR_WEIGHT = 0.6  # the share of its token saliency that a pixel of a background colour loses
_PRIOR_ALONE = 0.4  # the share of its prior that a pixel without saliency keeps
_CERTAIN = 0.55  # with more of both, a pixel is in the mask whatever GrabCut makes of its colour
_SHEET_FILL = 0.7  # see `_segment_scan`


def segment_photo(pixels: Array, is_scan: bool, tokens_of: TokenFunction) -> Array:
    """Segment the main object of a reference that has neither a mask nor a box.

    pixels : uint8 (h, w, 3) RGB
    is_scan : whether the image is a scan or a flat design, which may fill the whole frame

    Returns bool (h, w). A photo is segmented twice: whole, and then zoomed in on the object.
    """
    small = to_working_size(pixels)
    foreground, frame = _uniform_foreground(small), np.ones(small.shape[:2], bool)
    if is_scan:
        mask = frame if foreground is None else _segment_scan(foreground)
        return resize_mask(mask, *pixels.shape[1::-1])
    saliency = token_saliency(small, frame, tokens_of)
    if foreground is None:
        mask = _salient_object(small, frame, saliency)
    else:
        # Parts of the background's own colour, such as a white lid, show only in the tokens.
        salient = _convex_hull(foreground) & (saliency > _PALE_PART_SALIENCY)
        mask = largest_region(foreground | cv2.erode(salient.view(np.uint8), None, iterations=4))
    rough = resize_mask(mask, *pixels.shape[1::-1])
    level = np.median(small[border_mask(small.shape, THIN_BORDER)])
    may_have_shadow = foreground is None or _SHADOW_LEVELS[0] < level < _SHADOW_LEVELS[1]
    return _refine(pixels, rough, tokens_of) if may_have_shadow else rough


def segment_boxed_photo(
    pixels: Array, box_mask: Array, tokens_of: TokenFunction, prior: Array | None = None
) -> Array:
    """Segment the object that a box was drawn around.

    pixels : uint8 (h, w, 3) RGB, the box with some of the scene around it
    box_mask : bool (h, w), true inside the box
    prior : float32 (h, w), the probability that each pixel shows the object, if that is known

    Returns bool (h, w).
    """
    small = to_working_size(pixels)
    allowed = resize_mask(box_mask, *small.shape[1::-1])
    saliency = token_saliency(small, allowed, tokens_of)
    if prior is None:
        mask = _salient_object(small, allowed, saliency)
    else:
        likely = resize(prior, *small.shape[1::-1]) * (_PRIOR_ALONE + (1 - _PRIOR_ALONE) * saliency)
        mask = largest_region(_salient_object(small, allowed, likely) | (likely > _CERTAIN))
    return resize_mask(mask, *pixels.shape[1::-1]) & box_mask


def to_working_size(pixels: Array) -> Array:
    """Resize an image to the size at which it is segmented, with no side under 8 pixels."""
    zoom = _WORKING_SIDE / max(pixels.shape[:2])
    return resize(pixels, max(8, round(pixels.shape[1] * zoom)), max(8, round(len(pixels) * zoom)))


def _uniform_foreground(pixels: Array) -> Array | None:
    """uint8 (h, w): what differs from a background of one colour. None if either is missing."""
    background = PlainBackground.uniform(pixels)
    if background is None:
        return None
    foreground = cv2.medianBlur(background.foreground.view(np.uint8), 3)
    if foreground.mean() < _MIN_FOREGROUND:
        return None
    return cv2.morphologyEx(foreground, cv2.MORPH_CLOSE, None)


def _segment_scan(foreground: Array) -> Array:
    """The convex hull of a scan's foreground, or the whole frame if that is print on a sheet.

    Print on a sheet has a bounding box of over `_SHEET_FILL` of the frame, and no region that fills
    that share of its hull. The background is then the paper, which belongs to the object.
    """
    hull = _convex_hull(foreground)
    is_spread = np.prod(mask_size(foreground)) > _SHEET_FILL * foreground.size
    has_gaps = largest_region(foreground).sum() < _SHEET_FILL * hull.sum()
    return np.ones_like(hull) if is_spread and has_gaps else hull


def _refine(pixels: Array, rough: Array, tokens_of: TokenFunction) -> Array:
    """Segment an object again, zoomed in on its rough mask, and leave out its shadow."""
    if rough.all() or not rough.any():
        return rough
    left, top, width, height = cv2.boundingRect(rough.view(np.uint8))
    box = Box(left, top, left + width, top + height)
    window = box.grown(_ZOOM_MARGIN * max(width, height)).slices(rough.shape)
    zoomed = to_working_size(pixels[window])
    guess = resize_mask(rough[window], *zoomed.shape[1::-1])
    allowed = cv2.dilate(guess.view(np.uint8), None, iterations=_MAX_GROWTH).view(bool)
    shaded = with_synthetic_shadows(zoomed, allowed)
    saliency = token_saliency(shaded, allowed, tokens_of)
    mask = _salient_object(shaded, allowed, saliency**_SALIENCY_GAMMA)
    if mask.all() or np.array_equal(mask, allowed):  # no object was found
        return rough
    mask = restore_grey_parts(zoomed, mask, guess, saliency)
    refined = np.zeros_like(rough)
    refined[window] = resize_mask(mask, *rough[window].shape[::-1])
    return refined if refined.any() else rough


def _salient_object(pixels: Array, allowed: Array, saliency: Array) -> Array:
    """Weight the token saliency by colour saliency, and run GrabCut from the product."""
    by_colour = colour_saliency(pixels, border_mask(allowed.shape, THIN_BORDER) | ~allowed)
    combined = saliency * (1 - _COLOUR_WEIGHT + _COLOUR_WEIGHT * by_colour)
    return grabcut_from_saliency(pixels, allowed, combined, np.sqrt(allowed.size / TOKEN_COUNT))


def _convex_hull(mask: Array) -> Array:
    return cv2.fillConvexPoly(np.zeros_like(mask), cv2.convexHull(cv2.findNonZero(mask)), 1) > 0
