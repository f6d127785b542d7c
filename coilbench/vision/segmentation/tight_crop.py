"""A reference that is cropped to its part's box, so that its border is no guide to the ground.

Such a picture has two shades. The part is the one that reaches all four sides in one piece.
"""

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.picture import Array
from coilbench.vision.segmentation.masks import LEAST_CONTRAST

_LEAST_SIDE = 8
_SLACK, _SLACK_SHARE = 3, 0.02  # by which a crop may be loose on a side: pixels, and of the side
_ONE_SHADE, _MOSTLY = 0.2, 0.6  # that share of the pixels lies within that share of the contrast
_LEAST_RIM = 0.06  # of the contrast
_OPEN_SHARE = 0.25  # of the ground, which must reach the border
_AMPLE_GROUND = 0.7  # of the border, from which it is a guide after all
_CORNER_OVER_SIDE = 1.25
_SHADING = 4  # greys of deviation that a plain ground may have


def tight_matte(image: Array) -> Array | None:
    """float32 (h, w): the part's share of each pixel of (h, w, channels); None for no such crop."""
    if min(image.shape[:2]) < _LEAST_SIDE:
        return None
    shades = _along_main_axis(image)
    if _is_all_part(shades):
        return np.ones(shades.shape, f32)
    shares = _two_shades(shades)
    if shares is None:
        return None
    spanning = [alpha for alpha in (shares, 1 - shares) if _spans(alpha > 0.5)]
    if not spanning:
        return None
    alpha = min(spanning, key=lambda each: _sides(each, 0).mean())
    border = np.concatenate([alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1]])
    if np.mean(border < 0.5) > _AMPLE_GROUND:
        return None
    cropped = len(spanning) == 2 or _has_rim(alpha) or _ground_is_cut(alpha > 0.5)
    return np.clip(alpha, 0, 1) if cropped and _ground_is_plain(alpha, shades) else None


def _along_main_axis(image: Array) -> Array:
    """(h, w): in greys, along the direction in which the colours differ most."""
    channels = image.shape[2]
    sample = image.reshape(-1, channels)[:: 1 + image.size // 30_000]
    axis = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))[1][:, -1]
    return image @ (axis / np.sqrt(channels)).astype(f32)


def _is_all_part(shades: Array) -> bool:
    """A plain rectangle, of whose ground only a tint is left: on each side, most in the corners."""
    core = shades[2:-2, 2:-2]
    middle = np.median(core)
    sides = _sides(shades, 0) - middle
    tint = float(np.median(sides))
    if abs(tint) < LEAST_CONTRAST / 2 or np.quantile(np.abs(core - middle), 0.995) > abs(tint):
        return False
    corners = np.median(shades[[0, 0, -1, -1], [0, -1, 0, -1]]) - middle
    return bool((sides / tint).min() > 0.3 and corners / tint > _CORNER_OVER_SIDE)


def _two_shades(shades: Array) -> Array | None:
    """(h, w): from 0 at one shade to 1 at the other, if there are two."""
    low, high = np.quantile(shades, (0.01, 0.99))
    if high - low < LEAST_CONTRAST:
        return None
    upper = shades > (low + high) / 2
    low, high = np.quantile(shades[~upper], 0.4), np.quantile(shades[upper], 0.6)
    shares = ((shades - low) / (high - low)).astype(f32)
    pure = np.minimum(np.abs(shares), np.abs(shares - 1)) < _ONE_SHADE
    return shares if high - low >= LEAST_CONTRAST and pure.mean() >= _MOSTLY else None


def _spans(mask: Array) -> bool:
    """Whether nearly all of a mask is one region, which reaches the four sides."""
    regions = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    left, top, width, height, area = regions[regions[:, cv2.CC_STAT_AREA].argmax()]
    gaps = left, top, mask.shape[1] - left - width, mask.shape[0] - top - height
    return bool(max(gaps) <= _SLACK + _SLACK_SHARE * max(mask.shape) and area > 0.9 * mask.sum())


def _sides(image: Array, depth: int) -> Array:
    """(4,): the median of each side, `depth` pixels in."""
    lines = image[depth], image[-1 - depth], image[:, depth], image[:, -1 - depth]
    return np.array([np.median(line) for line in lines])


def _has_rim(alpha: Array) -> bool:
    """Whether the ground tints the outermost pixels of every side."""
    return bool((_sides(alpha, 3) - _sides(alpha, 0)).min() > _LEAST_RIM)


def _ground_is_cut(part: Array) -> bool:
    """Whether the other shade runs out of the picture, as no object of a reference does."""
    _, labels, regions, _ = cv2.connectedComponentsWithStats((~part).astype(np.uint8))
    if np.count_nonzero(labels[[0, 0, -1, -1], [0, -1, 0, -1]]) >= 3:
        return True
    border = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    areas, cuts = regions[1:, cv2.CC_STAT_AREA], np.bincount(border, minlength=len(regions))[1:]
    return bool(areas[cuts > 0.4 * np.sqrt(areas)].sum() >= _OPEN_SHARE * areas.sum())


def _ground_is_plain(alpha: Array, shades: Array) -> bool:
    """Whether it has no more texture than the part."""
    masks = (alpha < 0.5).astype(np.uint8), (alpha > 0.5).astype(np.uint8)
    ground, part = (shades[cv2.erode(mask, np.ones((5, 5), np.uint8)) > 0] for mask in masks)
    return not (ground.size and part.size) or ground.std() <= 1.5 * part.std() + _SHADING
