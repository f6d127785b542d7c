"""GrabCut (Rother et al., 2004), initialised from a box, a saliency map or a rough mask."""

import cv2
import numpy as np

from coilbench.picture import Array
from coilbench.vision.segmentation.regions import box_offsets, largest_region

_ITERATIONS = 3
_BOX_CORE_RADIUS = 0.25  # the middle of a box, as a share of its sides, is certain foreground

_SEED_SALIENCY = 0.42  # of the highest saliency; the seed is one of the regions above it
_CENTRE_PRIOR_WIDTH = 0.08  # 2σ² of a Gaussian that favours central regions, in image sides
_MIN_SEED_PIXELS = 20  # both inside and outside the seed, for GrabCut's colour models
_MAX_GROWTH = 3  # cells of the saliency map; pixels further from the seed are certain background
_MIN_SEED_KEPT = 0.15  # of the seed's area; if GrabCut leaves less, the seed is used

_IMPOSSIBLE, _CERTAIN = 0.1, 0.7  # a prior beyond these fixes a pixel's label
_MIN_PRIOR_KEPT = 0.4  # of its likely pixels; if GrabCut leaves less, they are the mask


def grabcut_from_box(pixels: Array, box_mask: Array) -> Array:
    """Segment a boxed object, starting from the ellipse that is inscribed in its box.

    pixels : uint8 (h, w, 3) RGB
    box_mask : bool (h, w), true inside the box. Some pixels must lie outside it.

    Returns bool (h, w).
    """
    radii = np.hypot(*box_offsets(box_mask))
    return _grabcut(pixels, ~box_mask, radii <= _BOX_CORE_RADIUS, radii <= 1)


def grabcut_from_saliency(pixels: Array, allowed: Array, saliency: Array, cell: float) -> Array:
    """Segment an object, starting from a seed: the most salient region near the image's centre.

    pixels : uint8 (h, w, 3) RGB
    allowed : bool (h, w), where the object may be
    saliency : (h, w), from 0 to 1
    cell : the saliency map's true resolution in pixels, such as the width of a token

    Returns bool (h, w). It is `allowed` if there is no usable seed.
    """
    seed = _central_region(saliency * allowed)
    if min(seed.sum(), (~seed).sum()) < _MIN_SEED_PIXELS:
        return allowed
    depth, distance = (cv2.distanceTransform(m.view("u1"), cv2.DIST_L2, 3) for m in (seed, ~seed))
    background = ~allowed | (distance > _MAX_GROWTH * cell)
    mask = _grabcut(pixels, background, depth > max(cell, 0.5 * depth.max()), seed)
    return mask if mask.sum() > _MIN_SEED_KEPT * seed.sum() else seed


def grabcut_from_prior(pixels: Array, prior: Array) -> Array:
    """Refine a rough mask. The result may have several regions, as an occluded object has.

    pixels : uint8 (h, w, 3) RGB
    prior : (h, w), the probability that each pixel shows the object

    Returns bool (h, w).
    """
    likely = prior > prior.max() / 2
    if min(likely.sum(), (~likely).sum()) < _MIN_SEED_PIXELS:
        return likely
    background = (prior < _IMPOSSIBLE) & ~likely
    mask = _labels(pixels, background, prior > _CERTAIN, likely, iterations=2)
    return mask if (mask & likely).sum() > _MIN_PRIOR_KEPT * likely.sum() else likely


def _central_region(saliency: Array) -> Array:
    """The salient region with the most centre-weighted saliency. It is empty if there is none."""
    salient = saliency > _SEED_SALIENCY * saliency.max()
    if not salient.any():
        return salient
    labels = cv2.connectedComponents(salient.view(np.uint8))[1]
    y, x = np.indices(saliency.shape) + 0.5
    squared_radii = (x / saliency.shape[1] - 0.5) ** 2 + (y / saliency.shape[0] - 0.5) ** 2
    weights = saliency * np.exp(-squared_radii / _CENTRE_PRIOR_WIDTH)
    return labels == 1 + np.bincount(labels.ravel(), weights.ravel())[1:].argmax()


def _grabcut(pixels: Array, background: Array, foreground: Array, likely: Array) -> Array:
    """Run GrabCut, and return the largest region of its result."""
    return largest_region(_labels(pixels, background, foreground, likely, _ITERATIONS))


def _labels(
    pixels: Array, background: Array, foreground: Array, likely: Array, iterations: int
) -> Array:
    """Run GrabCut, and return bool (h, w).

    `background` and `foreground` are certain, and `likely` is the first guess at the object.
    """
    classes = [cv2.GC_BGD, cv2.GC_FGD, cv2.GC_PR_FGD]
    labels = np.select([background, foreground, likely], classes, cv2.GC_PR_BGD).astype(np.uint8)
    cv2.setRNGSeed(0)  # GrabCut starts its colour models with a randomised k-means
    cv2.grabCut(pixels, labels, None, None, None, iterations, cv2.GC_INIT_WITH_MASK)
    return np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD))
