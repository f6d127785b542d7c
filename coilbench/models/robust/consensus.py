"""A reference from aligned scenes: the object is where they agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.references import FRAME, crop
from coilbench.picture import Array
from coilbench.vision.segmentation.masks import largest_region

_OUTSIDE = -1e4  # marks what lies beyond a scene's border
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_LEAST_CORE = 50  # pixels
_GREY_SIGMA, _TEXTURE_SIGMA, _EVIDENCE_SIGMA, _PRIOR_SIGMA = 0.8, 1.0, 1.0, 2.5  # of blurs

_CAUCHY = 12  # greys
_MATCHING_PASSES = 4
_SPREAD_FLOOR = 4  # greys², which holds the gain of a flat object near 1
_LEAST_GAIN, _MOST_GAIN = 0.5, 2.0
_ALIKE_FACTOR, _ALIKE_SLACK = 1.6, 0.7  # from the least residual to the most that is alike
_SAME_VIEW = 6  # greys of residual, beyond which a member shows another view

_LEAST_FOR_MEDIAN = 5  # alike members
_LEAST_NOISE, _NOISE_PER_RESIDUAL = 2, 1.5  # a member's deviation on the object, in greys
_NOISE_PER_SHIFT = 10  # greys of noise that go with a misalignment of one pixel
_MOST_TEXTURE = 400  # (greys per pixel)²
_MOST_EXPONENT = 30
_HISTOGRAM_WINDOW = 17  # greys
_OUTLIERS = 0.05
_UNSEEN = -1  # the log-likelihood ratio beyond a scene's border

_NEAREST = 2  # members that are bent, where none shows the first one's view
_FLOW_SIGMA, _FLOW_REACH = 3, 8  # pixels: of its smoothing, and beyond the mask so far
_PRIOR = 0.5  # the log-odds that the mask so far is right, shared among the alike members
_MOST_TOUCHING = 0.2  # the share of a bounded mask's rim that may lie on a border


@dataclass(frozen=True)
class Consensus:
    """grey, mask : (FRAME, FRAME), float32 and bool

    evidence : the mean log-likelihood ratio in the mask, of object against clutter
    alike : bool (members,), those that show the first one's view
    bounded : whether the agreement ends inside the frame and the scene. Where it does not, the
        scenes share a background.
    """

    grey: Array
    mask: Array
    evidence: float
    alike: Array
    bounded: bool


@dataclass(frozen=True)
class _Members:
    """The scenes under the frame, in the lighting of the first.

    greys, smooth, present : (members, FRAME, FRAME); `present` is False beyond a scene's border
    residuals : (members,), the median difference from the first in the core of the mask
    alike : as in `Consensus`
    """

    greys: Array
    smooth: Array
    present: Array
    residuals: Array
    alike: Array

    @classmethod
    def of(cls, crops: Array, present: Array, core: Array) -> "_Members":
        greys = np.array([_matched(image, crops[0], core) for image in crops])
        smooth = np.array([_blurred(image, _GREY_SIGMA) for image in greys])
        residuals = np.median(np.abs(smooth[:, core] - smooth[0, core]), axis=1)
        most = min(_ALIKE_FACTOR * residuals[1:].min() + _ALIKE_SLACK, _SAME_VIEW)
        return cls(greys, smooth, present, residuals, residuals <= most)

    def bent(self, guess: Array, core: Array) -> "_Members":
        """The nearest members, each bent onto the first. An affine map cannot turn a solid."""
        first = self.greys[0]
        greys = [first, *(_bent(grey, first, guess) for grey in self.greys[1 : 1 + _NEAREST])]
        bent = _Members.of(np.array(greys), self.present[: len(greys)], core)
        return replace(bent, alike=np.arange(len(greys)) == 0)


def consensus(
    greys: Sequence[Array], poses: Array, guess: Array, outlined: bool, recurs: bool | None
) -> Consensus | None:
    """Compare each member with the first, which anchors the view.

    guess : the mask so far. If it is `outlined`, it decides where few members leave a doubt.
    recurs : whether the best member matches so well that it may show the same view; None where
        the members are not to be bent
    """
    crops, present = _cropped(greys, poses)
    core = _eroded(guess) & present[0]
    if core.sum() < _LEAST_CORE:
        return None
    members = _Members.of(crops, present, core)
    alike = members.alike
    if recurs is not None and (not recurs or alike.sum() < 2):
        alike = np.arange(len(alike)) == 0
        members = members.bent(guess, core)
    grey = np.median(members.greys[members.alike], axis=0).astype(f32)
    evidence = _evidence(members, grey, around=~_dilated(guess))
    log_odds = _blurred(evidence, _EVIDENCE_SIGMA)
    if outlined:
        log_odds = log_odds + _prior(guess) / members.alike.sum()
    mask = _region_on_core(log_odds > 0, core)
    if mask is None:
        return None
    bounded = _is_bounded(mask, members)
    return Consensus(grey, mask, float(evidence[mask].mean()), alike, bounded)


def _bent(image: Array, target: Array, guess: Array) -> Array:
    """The image along its optical flow to `target`, smoothed so that clutter cannot follow it."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(1)
    shifts = flow.calc(*(np.clip(each, 0, 255).astype(np.uint8) for each in (target, image)), None)
    weights = cv2.dilate(guess.astype(f32), np.ones((2 * _FLOW_REACH + 1,) * 2, np.uint8))
    sums = _blurred(np.dstack([shifts * weights[..., None], weights]), _FLOW_SIGMA)
    rows, columns = np.indices(image.shape, f32)
    places = np.dstack([columns, rows]) + sums[..., :2] / (sums[..., 2:] + 1e-3)
    return cv2.remap(image.astype(f32), places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def _cropped(greys: Sequence[Array], poses: Array) -> tuple[Array, Array]:
    """What lies under the frame in each scene, and where the frame is inside that scene."""
    crops = np.array([crop(grey, pose, _OUTSIDE) for grey, pose in zip(greys, poses, strict=True)])
    return np.maximum(crops, 0), crops >= 0


def _evidence(members: _Members, median: Array, around: Array) -> Array:
    """Each pixel's log-likelihood ratio of object against clutter, averaged over the others.

    They are compared with the first member, or where there are enough alike, with their median.
    """
    alike_count = members.alike.sum()
    centre = members.smooth[0]
    if alike_count >= _LEAST_FOR_MEDIAN:
        centre = _blurred(median, _GREY_SIGMA)
    others, present = members.smooth[1:], members.present[1:]
    as_object = _object_density(others, centre, members.residuals[1:])
    pairs = zip(others, present, strict=True)
    as_clutter = np.array([_clutter_density(image, around & has) for image, has in pairs])
    ratios = np.log((1 - _OUTLIERS) * as_object / as_clutter + _OUTLIERS)
    ratios = np.where(present & members.present[0], ratios, _UNSEEN)
    weights = np.where(members.alike[1:], 1, 1 / max(alike_count - 1, 1) ** 2)
    return np.average(ratios, axis=0, weights=weights).astype(f32)


def _object_density(images: Array, centre: Array, residuals: Array) -> Array:
    """A Gaussian around `centre`, which is wider for a poorer match and where there is texture."""
    slope_y, slope_x = np.gradient(centre)
    texture = np.minimum(_blurred(slope_x**2 + slope_y**2, _TEXTURE_SIGMA), _MOST_TEXTURE)
    noise = (_LEAST_NOISE + _NOISE_PER_RESIDUAL * residuals[:, None, None]).astype(f32)
    variance = noise**2 + (noise / _NOISE_PER_SHIFT) ** 2 * texture
    exponent = np.minimum((images - centre) ** 2 / (2 * variance), _MOST_EXPONENT)
    return np.exp(-exponent) / np.sqrt(2 * np.pi * variance)


def _clutter_density(image: Array, around: Array) -> Array:
    """How likely each pixel's grey is as clutter: half as around the object, half uniform."""
    greys = np.clip(image, 0, 255).astype(np.intp)
    window = np.ones(_HISTOGRAM_WINDOW) / _HISTOGRAM_WINDOW
    counts = np.convolve(np.bincount(greys[around], minlength=256), window, "same")
    return (0.5 * counts / max(counts.sum(), 1) + 0.5 / 256).astype(f32)[greys]


def _prior(guess: Array) -> Array:
    """Log-odds that pass smoothly from `_PRIOR` inside the mask to its negative outside."""
    return (2 * _blurred(guess.astype(f32), _PRIOR_SIGMA) - 1) * _PRIOR


def _region_on_core(agreed: Array, core: Array) -> Array | None:
    """The connected region that covers most of the core, without specks and gaps."""
    opened = cv2.morphologyEx(agreed.astype(np.uint8), cv2.MORPH_OPEN, _DISC)
    count, regions = cv2.connectedComponents(opened)
    if count < 2:
        return None
    best = 1 + np.bincount(regions[core], minlength=count)[1:].argmax()
    closed = cv2.morphologyEx((regions == best).astype(np.uint8), cv2.MORPH_CLOSE, _DISC)
    return largest_region(closed)


def _is_bounded(mask: Array, members: _Members) -> bool:
    """Whether the rim is mostly clear of the borders of the frame and the two most alike scenes."""
    nearest = 1 + members.residuals[1:].argmin()
    in_both = members.present[0] & members.present[nearest]
    inner = np.zeros((FRAME, FRAME), bool)
    inner[1:-1, 1:-1] = in_both[1:-1, 1:-1]
    rim = mask & ~cv2.erode(mask.astype(np.uint8), _DISC, borderValue=0).astype(bool)
    touching = rim & ~_eroded(inner)
    return touching.sum() < _MOST_TOUCHING * rim.sum()


def _matched(image: Array, target: Array, core: Array) -> Array:
    """The image under the gain and offset that best give `target`, with Cauchy weights."""
    x, y = image[core], target[core]
    gain, offset = 1.0, float(np.median(y - x))
    for _ in range(_MATCHING_PASSES):
        weights = 1 / (1 + ((gain * x + offset - y) / _CAUCHY) ** 2)
        weights /= weights.sum()
        mean_x, mean_y = float(weights @ x), float(weights @ y)
        spread_x = float(weights @ (x - mean_x) ** 2) + _SPREAD_FLOOR
        spread_y = float(weights @ (y - mean_y) ** 2) + _SPREAD_FLOOR
        gain = min(max((spread_y / spread_x) ** 0.5, _LEAST_GAIN), _MOST_GAIN)
        offset = mean_y - gain * mean_x
    return gain * image + offset


def _blurred(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _eroded(mask: Array) -> Array:
    return cv2.erode(mask.astype(np.uint8), _DISC).astype(bool)


def _dilated(mask: Array) -> Array:
    return cv2.dilate(mask.astype(np.uint8), _DISC).astype(bool)
