"""Binary masks of references with any background, guided by a backbone's tokens."""

import cv2
import numpy as np

from coilbench.picture import Array
from coilbench.vision.resizing import resize, resize_mask
from coilbench.vision.segmentation.background import THIN_BORDER, PlainBackground
from coilbench.vision.segmentation.grabcut import grabcut_from_saliency
from coilbench.vision.segmentation.regions import (
    border_mask,
    largest_region,
    mask_size,
    relative_span,
    rounded_box,
)
from coilbench.vision.segmentation.saliency import (
    TOKEN_COUNT,
    TokenFunction,
    colour_saliency,
    token_saliency,
)
from coilbench.vision.segmentation.shadows import without_shadow

_WORKING_SIDE = 200  # pixels; every image is segmented at this size
_MIN_FOREGROUND = 0.002  # of the image; with less, a uniform background shows no object
_PALE_PART_SALIENCY = 0.5  # above it, a pixel of the background's colour can be part of the object
_NO_SHADOW_SALIENCY = 0.8  # above it, a pixel is never removed as a shadow
_COLOUR_WEIGHT = 0.6  # the share of its token saliency that a pixel of a background colour loses
_MIN_BOX_SPAN = 0.8  # of a box's width and height; a smaller mask has lost part of the object
_SHEET_FILL = 0.7  # see `_segment_scan`


def segment_photo(pixels: Array, is_scan: bool, tokens_of: TokenFunction) -> Array:
    """Segment the main object of a reference that has neither a mask nor a box.

    pixels : uint8 (h, w, 3) RGB
    is_scan : whether the image is a scan or a flat design, which may fill the whole frame

    Returns bool (h, w).
    """
    small = to_working_size(pixels)
    foreground, frame = _uniform_foreground(small), np.ones(small.shape[:2], bool)
    if is_scan:
        mask = frame if foreground is None else _segment_scan(foreground)
    elif foreground is None:
        saliency = token_saliency(small, frame, tokens_of)
        mask = _salient_object(small, frame, saliency)
        mask = without_shadow(small, mask, saliency > _NO_SHADOW_SALIENCY)
    else:
        # Parts of the background's own colour, such as a white lid, show only in the tokens.
        salient = token_saliency(small, frame, tokens_of) > _PALE_PART_SALIENCY
        pale = cv2.erode((_convex_hull(foreground) & salient).view(np.uint8), None, iterations=4)
        mask = largest_region(foreground | pale)
    return resize_mask(mask, *pixels.shape[1::-1])


def segment_boxed_photo(pixels: Array, box_mask: Array, tokens_of: TokenFunction) -> Array:
    """Segment the object that a box was drawn around.

    pixels : uint8 (h, w, 3) RGB, the box with some of the scene around it
    box_mask : bool (h, w), true inside the box

    Returns bool (h, w). If the salient region does not span the box, the box with rounded corners
    is added to it.
    """
    small = to_working_size(pixels)
    allowed = resize_mask(box_mask, *small.shape[1::-1])
    mask = _salient_object(small, allowed, token_saliency(small, allowed, tokens_of))
    mask = resize_mask(mask, *pixels.shape[1::-1]) & box_mask
    return mask if relative_span(mask, box_mask) > _MIN_BOX_SPAN else mask | rounded_box(box_mask)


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


def _salient_object(pixels: Array, allowed: Array, saliency: Array) -> Array:
    """Weight the token saliency by colour saliency, and run GrabCut from the product."""
    by_colour = colour_saliency(pixels, border_mask(allowed.shape, THIN_BORDER) | ~allowed)
    combined = saliency * (1 - _COLOUR_WEIGHT + _COLOUR_WEIGHT * by_colour)
    return grabcut_from_saliency(pixels, allowed, combined, np.sqrt(allowed.size / TOKEN_COUNT))


def _convex_hull(mask: Array) -> Array:
    return cv2.fillConvexPoly(np.zeros_like(mask), cv2.convexHull(cv2.findNonZero(mask)), 1) > 0
