"""The matte of an untextured object in an image that is cropped to its bounding box.

The object covers much of such an image's border, so the background cannot be estimated there.
Instead the image is split into two shades. The object is the one that reaches all four sides in
one piece.
"""

import cv2
import numpy as np

from coilbench.picture import Array
from coilbench.vision.segmentation.background import MIN_CONTRAST

_MIN_SIDE = 8  # pixels

# An object that fills the crop. Its outermost pixels are blended with the background.
_MIN_SIDE_BLEND = 0.3  # of the median side's blend, which every side must show
_MIN_CORNER_BLEND = 1.25  # of the same; a corner pixel borders the background on two sides

# Two shades
_SHADE_TOLERANCE = 0.2  # of the contrast between the shades; a pixel this near to one is pure
_MIN_PURE_SHARE = 0.6  # of the pixels
_MIN_REGION_SHARE = 0.9  # of the object's shade, which must form one region
_MAX_GAP_PIXELS, _MAX_GAP_SHARE = 3, 0.02  # to each side: pixels, plus a share of the longer side

# Evidence that the image is a tight crop
_MAX_BORDER_BACKGROUND = 0.7  # with more background on the border, it can be estimated there
_MIN_RIM_BLEND = 0.06  # the fall in alpha towards each side that shows a blend with the background
_MIN_OPEN_SHARE = 0.25  # of the background's area, which must be in regions that the border cuts
_MAX_SHADING = 4  # grey levels of standard deviation that the background may have in any case


def tight_matte(image: Array) -> Array | None:
    """Compute the alpha matte of a tightly cropped object.

    image : float32 (h, w, channels), in grey levels

    Returns float32 (h, w) from 0 to 1, or None if the image is not such a crop.
    """
    if min(image.shape[:2]) < _MIN_SIDE:
        return None
    shades = _principal_component(image)
    if _object_fills_crop(shades):
        return np.ones(shades.shape, np.float32)
    mixture = _two_shade_mixture(shades)
    if mixture is None:
        return None
    candidates = [alpha for alpha in (mixture, 1 - mixture) if _spans_image(alpha > 0.5)]
    if not candidates:
        return None
    alpha = min(candidates, key=lambda each: _side_medians(each).mean())
    if np.mean(np.concatenate(_sides(alpha)) < 0.5) > _MAX_BORDER_BACKGROUND:
        return None
    has_rim = (_side_medians(alpha, depth=3) - _side_medians(alpha)).min() > _MIN_RIM_BLEND
    is_cropped = len(candidates) == 2 or has_rim or _background_leaves_image(alpha > 0.5)
    return np.clip(alpha, 0, 1) if is_cropped and _background_is_plain(alpha, shades) else None


def _principal_component(image: Array) -> Array:
    """(h, w): the colours projected on their direction of greatest variance, in grey levels."""
    channels = image.shape[2]
    sample = image.reshape(-1, channels)[:: 1 + image.size // 30_000]
    axis = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))[1][:, -1]
    return image @ (axis / np.sqrt(channels)).astype(np.float32)


def _object_fills_crop(shades: Array) -> bool:
    """Whether the image is a plain rectangle, with only a trace of background on each side."""
    interior = shades[2:-2, 2:-2]
    shade = np.median(interior)
    sides = _side_medians(shades) - shade
    blend = float(np.median(sides))
    if abs(blend) < MIN_CONTRAST / 2 or np.quantile(np.abs(interior - shade), 0.995) > abs(blend):
        return False
    corners = np.median(_corners(shades)) - shade
    return bool((sides / blend).min() > _MIN_SIDE_BLEND and corners / blend > _MIN_CORNER_BLEND)


def _two_shade_mixture(shades: Array) -> Array | None:
    """(h, w): 0 at one shade and 1 at the other. None if the image does not have two shades."""
    low, high = np.quantile(shades, (0.01, 0.99))
    if high - low < MIN_CONTRAST:
        return None
    upper = shades > (low + high) / 2
    low, high = np.quantile(shades[~upper], 0.4), np.quantile(shades[upper], 0.6)
    mixture = ((shades - low) / (high - low)).astype(np.float32)
    pure = np.minimum(np.abs(mixture), np.abs(mixture - 1)) < _SHADE_TOLERANCE
    return mixture if high - low >= MIN_CONTRAST and pure.mean() >= _MIN_PURE_SHARE else None


def _spans_image(mask: Array) -> bool:
    """Whether nearly all of a mask is one region, which reaches the image's four sides."""
    regions = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    left, top, width, height, area = regions[regions[:, cv2.CC_STAT_AREA].argmax()]
    gap = max(left, top, mask.shape[1] - left - width, mask.shape[0] - top - height)
    max_gap = _MAX_GAP_PIXELS + _MAX_GAP_SHARE * max(mask.shape)
    return bool(gap <= max_gap and area > _MIN_REGION_SHARE * mask.sum())


def _background_leaves_image(mask: Array) -> bool:
    """Whether the shade outside `mask` runs out of the image, as a reference's object does not."""
    count, labels, regions, _ = cv2.connectedComponentsWithStats((~mask).astype(np.uint8))
    if np.count_nonzero(_corners(labels)) >= 3:
        return True
    areas = regions[1:, cv2.CC_STAT_AREA]
    border_lengths = np.bincount(np.concatenate(_sides(labels)), minlength=count)[1:]
    is_cut = border_lengths > 0.4 * np.sqrt(areas)  # and does not merely touch the border
    return bool(areas[is_cut].sum() >= _MIN_OPEN_SHARE * areas.sum())


def _background_is_plain(alpha: Array, shades: Array) -> bool:
    """Whether the background has little more texture than the object."""
    masks = (alpha < 0.5).astype(np.uint8), (alpha > 0.5).astype(np.uint8)
    outside, inside = (shades[cv2.erode(mask, np.ones((5, 5), np.uint8)) > 0] for mask in masks)
    return not (outside.size and inside.size) or outside.std() <= 1.5 * inside.std() + _MAX_SHADING


def _sides(image: Array, depth: int = 0) -> list[Array]:
    """The top and bottom rows and the left and right columns, `depth` pixels in."""
    return [image[depth], image[-1 - depth], image[:, depth], image[:, -1 - depth]]


def _side_medians(image: Array, depth: int = 0) -> Array:
    return np.array([np.median(side) for side in _sides(image, depth)])


def _corners(image: Array) -> Array:
    return image[[0, 0, -1, -1], [0, -1, 0, -1]]
