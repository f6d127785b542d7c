"""Co-segmentation of aligned scenes: the object is where they agree more than clutter would.

The scenes are called members. The first is the anchor, which decides the view of the object.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.geometry import warp_to_frame
from coilbench.picture import Array
from coilbench.vision.segmentation.regions import largest_region

_OUTSIDE = -1e4  # fills what lies outside a scene
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_MIN_CORE_PIXELS = 50  # in the eroded mask, on which the members are compared
_GREY_SIGMA, _TEXTURE_SIGMA, _EVIDENCE_SIGMA, _PRIOR_SIGMA = 0.8, 1.0, 1.0, 2.5  # of the blurs

# Matching a member's gain and offset to the anchor's.
_CAUCHY_SCALE, _LIGHTING_ITERATIONS = 12, 4  # the scale is in grey levels
_VARIANCE_FLOOR = 4  # grey levels²; holds the gain of a textureless object near 1
_MIN_GAIN, _MAX_GAIN = 0.5, 2.0

# A member shows the anchor's view if its residual is at most 1.6 × the smallest + 0.7, and 6.
_RESIDUAL_FACTOR, _RESIDUAL_SLACK, _MAX_RESIDUAL = 1.6, 0.7, 6

# Optical flow, for when no member shows the anchor's view.
_WARPED_MEMBERS = 2
_FLOW_SIGMA, _FLOW_MARGIN = 3, 8  # pixels: its smoothing, and how far outside the mask it counts

# The likelihoods of a pixel.
_MIN_MEMBERS_FOR_MEDIAN = 5  # with fewer of the same view, members are compared with the anchor
_BASE_NOISE, _NOISE_PER_RESIDUAL = 2, 1.5  # a member's standard deviation, in grey levels
_NOISE_PER_PIXEL = 10  # that much noise implies a misalignment of one pixel
_MAX_TEXTURE = 400  # (grey levels per pixel)²
_MAX_EXPONENT = 30
_HISTOGRAM_WINDOW = 17  # grey levels over which the clutter's histogram is smoothed
_OUTLIER_RATE = 0.05
_OUTSIDE_LOG_RATIO = -1  # the evidence of a pixel outside a scene
_PRIOR_LOG_ODDS = 0.5  # that the mask so far is right; divided by the members of the same view

_MAX_RIM_ON_BORDER = 0.2  # the fraction of a bounded mask's rim that may lie on a border


@dataclass(frozen=True)
class Consensus:
    """The object on which the members agree, in the reference frame.

    grey, mask : (FRAME_SIDE, FRAME_SIDE), float32 and bool
    evidence : the mean log-likelihood ratio of object to clutter within the mask
    same_view : bool (members,), those that show the anchor's view
    bounded : whether the mask ends inside the frame and the scenes. If it does not, the scenes
        share a background.
    """

    grey: Array
    mask: Array
    evidence: float
    same_view: Array
    bounded: bool


@dataclass(frozen=True)
class _AlignedMembers:
    """The members in the reference frame, adjusted to the anchor's lighting.

    greys, blurred : (members, FRAME_SIDE, FRAME_SIDE)
    inside : bool, of the same shape; False outside a scene
    residuals : (members,), the median absolute difference from the anchor in the mask's core
    same_view : as in `Consensus`
    """

    greys: Array
    blurred: Array
    inside: Array
    residuals: Array
    same_view: Array

    @classmethod
    def of(cls, crops: Array, inside: Array, core: Array) -> "_AlignedMembers":
        greys = np.array([_match_lighting(image, crops[0], core) for image in crops])
        blurred = np.array([_blur(image, _GREY_SIGMA) for image in greys])
        residuals = np.median(np.abs(blurred[:, core] - blurred[0, core]), axis=1)
        limit = min(_RESIDUAL_FACTOR * residuals[1:].min() + _RESIDUAL_SLACK, _MAX_RESIDUAL)
        return cls(greys, blurred, inside, residuals, residuals <= limit)

    def warped(self, mask: Array, core: Array) -> "_AlignedMembers":
        """The best members, warped onto the anchor. No affine map rotates a solid in depth."""
        anchor, others = self.greys[0], self.greys[1 : 1 + _WARPED_MEMBERS]
        greys = np.array([anchor, *(_warp_by_flow(grey, anchor, mask) for grey in others)])
        members = _AlignedMembers.of(greys, self.inside[: len(greys)], core)
        return replace(members, same_view=np.arange(len(greys)) == 0)


def consensus(
    greys: Sequence[Array], poses: Array, mask: Array, mask_is_prior: bool, recurs: bool | None
) -> Consensus | None:
    """Segment the object that the members share, or return None if they share none.

    greys, poses : each member's image, and the frame's pose (6,) in it
    mask : bool (FRAME_SIDE, FRAME_SIDE), the estimate so far
    mask_is_prior : whether that estimate is good enough to decide where the evidence is weak
    recurs : whether the best member matches well enough to show the anchor's view. If no member
        shows it, the best ones are warped by optical flow. None never warps them.
    """
    crops = np.array([warp_to_frame(g, p, _OUTSIDE) for g, p in zip(greys, poses, strict=True)])
    inside = crops >= 0
    core = _erode(mask) & inside[0]
    if core.sum() < _MIN_CORE_PIXELS:
        return None
    members = _AlignedMembers.of(np.maximum(crops, 0), inside, core)
    same_view = members.same_view
    if recurs is not None and (not recurs or same_view.sum() < 2):
        same_view = np.arange(len(same_view)) == 0
        members = members.warped(mask, core)
    grey = np.median(members.greys[members.same_view], axis=0).astype(f32)
    evidence = _log_ratios(members, grey, background=cv2.dilate(mask.astype(np.uint8), _DISC) == 0)
    log_odds = _blur(evidence, _EVIDENCE_SIGMA)
    if mask_is_prior:
        prior = (2 * _blur(mask.astype(f32), _PRIOR_SIGMA) - 1) * _PRIOR_LOG_ODDS
        log_odds = log_odds + prior / members.same_view.sum()
    found = _region_on_core(log_odds > 0, core)
    if found is None:
        return None
    bounded = _is_bounded(found, members)
    return Consensus(grey, found, float(evidence[found].mean()), same_view, bounded)


def _match_lighting(image: Array, target: Array, core: Array) -> Array:
    """Apply the gain and offset that best match `target` within `core`, with Cauchy weights."""
    x, y = image[core], target[core]
    gain, offset = 1.0, float(np.median(y - x))
    for _ in range(_LIGHTING_ITERATIONS):
        weights = 1 / (1 + ((gain * x + offset - y) / _CAUCHY_SCALE) ** 2)
        weights /= weights.sum()
        mean_x, mean_y = float(weights @ x), float(weights @ y)
        variance_x = float(weights @ (x - mean_x) ** 2) + _VARIANCE_FLOOR
        variance_y = float(weights @ (y - mean_y) ** 2) + _VARIANCE_FLOOR
        gain = min(max((variance_y / variance_x) ** 0.5, _MIN_GAIN), _MAX_GAIN)
        offset = mean_y - gain * mean_x
    return gain * image + offset


def _warp_by_flow(image: Array, target: Array, mask: Array) -> Array:
    """Warp an image onto `target`. The flow is smoothed, so that it cannot make clutter agree."""
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(1)
    flow = dis.calc(*(np.clip(each, 0, 255).astype(np.uint8) for each in (target, image)), None)
    weights = cv2.dilate(mask.astype(f32), np.ones((2 * _FLOW_MARGIN + 1,) * 2, np.uint8))
    sums = _blur(np.dstack([flow * weights[..., None], weights]), _FLOW_SIGMA)
    rows, columns = np.indices(image.shape, f32)
    source = np.dstack([columns, rows]) + sums[..., :2] / (sums[..., 2:] + 1e-3)
    return cv2.remap(image.astype(f32), source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def _log_ratios(members: _AlignedMembers, median: Array, background: Array) -> Array:
    """Each pixel's log-likelihood ratio of object to clutter, averaged over the other members."""
    count = members.same_view.sum()
    use_median = count >= _MIN_MEMBERS_FOR_MEDIAN
    expected = _blur(median, _GREY_SIGMA) if use_median else members.blurred[0]
    others, inside = members.blurred[1:], members.inside[1:]
    as_object = _object_density(others, expected, members.residuals[1:])
    as_clutter = np.array(list(map(_clutter_density, others, background & inside)))
    ratios = np.log((1 - _OUTLIER_RATE) * as_object / as_clutter + _OUTLIER_RATE)
    ratios = np.where(inside & members.inside[0], ratios, _OUTSIDE_LOG_RATIO)
    weights = np.where(members.same_view[1:], 1, 1 / max(count - 1, 1) ** 2)
    return np.average(ratios, axis=0, weights=weights).astype(f32)


def _object_density(images: Array, expected: Array, residuals: Array) -> Array:
    """A Gaussian around `expected`, which is wider for a poorer match and on texture."""
    slope_y, slope_x = np.gradient(expected)
    texture = np.minimum(_blur(slope_x**2 + slope_y**2, _TEXTURE_SIGMA), _MAX_TEXTURE)
    noise = (_BASE_NOISE + _NOISE_PER_RESIDUAL * residuals[:, None, None]).astype(f32)
    variance = noise**2 + (noise / _NOISE_PER_PIXEL) ** 2 * texture
    exponent = np.minimum((images - expected) ** 2 / (2 * variance), _MAX_EXPONENT)
    return np.exp(-exponent) / np.sqrt(2 * np.pi * variance)


def _clutter_density(image: Array, background: Array) -> Array:
    """An equal mixture of the histogram of the `background` pixels and a uniform density."""
    greys = np.clip(image, 0, 255).astype(np.intp)
    window = np.ones(_HISTOGRAM_WINDOW) / _HISTOGRAM_WINDOW
    counts = np.convolve(np.bincount(greys[background], minlength=256), window, "same")
    return (0.5 * counts / max(counts.sum(), 1) + 0.5 / 256).astype(f32)[greys]


def _region_on_core(agreed: Array, core: Array) -> Array | None:
    """The connected component that covers most of the core, with specks and gaps removed."""
    opened = cv2.morphologyEx(agreed.astype(np.uint8), cv2.MORPH_OPEN, _DISC)
    count, regions = cv2.connectedComponents(opened)
    if count < 2:
        return None
    best = 1 + np.bincount(regions[core], minlength=count)[1:].argmax()
    closed = cv2.morphologyEx((regions == best).astype(np.uint8), cv2.MORPH_CLOSE, _DISC)
    return largest_region(closed)


def _is_bounded(mask: Array, members: _AlignedMembers) -> bool:
    """Whether the rim mostly avoids the borders of the frame, the anchor and the best member."""
    best = 1 + members.residuals[1:].argmin()
    interior = np.pad((members.inside[0] & members.inside[best])[1:-1, 1:-1], 1)
    rim = mask & ~cv2.erode(mask.astype(np.uint8), _DISC, borderValue=0).astype(bool)
    return (rim & ~_erode(interior)).sum() < _MAX_RIM_ON_BORDER * rim.sum()


def _blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _erode(mask: Array) -> Array:
    return cv2.erode(mask.astype(np.uint8), _DISC).astype(bool)
