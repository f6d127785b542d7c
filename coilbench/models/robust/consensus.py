"""A reference from aligned scenes: the object is where they agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compiled import f32
from coilbench.models.robust.references import FRAME, crop
from coilbench.picture import Array
from coilbench.segment import largest_region

_OUTSIDE = -1e4  # marks what lies beyond a scene's border
_PRIOR = 1.5  # the log-odds that the mask so far is right, shared among the alike members
_OUTLIERS = 0.05
_CAUCHY = 12  # greys
_SAME_VIEW = 6  # greys of residual, beyond which a member shows another view
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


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


def consensus(
    greys: Sequence[Array], poses: Array, guess: Array, outlined: bool
) -> Consensus | None:
    """Compare each member with the first, which anchors the view.

    guess : the mask so far. If it is `outlined`, it decides where few members leave a doubt.
    """
    crops = np.array([crop(grey, pose, _OUTSIDE) for grey, pose in zip(greys, poses, strict=True)])
    present = crops >= 0
    crops = np.maximum(crops, 0)
    core = cv2.erode(guess.astype(np.uint8), _DISC).astype(bool) & present[0]
    if core.sum() < 50:
        return None
    matched = np.array([_matched(image, crops[0], core) for image in crops])
    smooth = np.array([cv2.GaussianBlur(image, (0, 0), 0.8) for image in matched])
    residuals = np.median(np.abs(smooth[:, core] - smooth[0, core]), axis=1)
    alike = residuals <= min(1.6 * residuals[1:].min() + 0.7, _SAME_VIEW)
    grey = np.median(matched[alike], axis=0).astype(f32)

    # Each member is compared with the first, or where there are enough alike, with their median.
    others, around = smooth[1:], ~cv2.dilate(guess.astype(np.uint8), _DISC).astype(bool)
    centre = cv2.GaussianBlur(grey, (0, 0), 0.8) if alike.sum() >= 5 else smooth[0]
    slope_y, slope_x = np.gradient(centre)
    texture = cv2.GaussianBlur(slope_x**2 + slope_y**2, (0, 0), 1)
    noise = (2 + 1.5 * residuals[1:, None, None]).astype(f32)
    variance = noise**2 + (noise / 10) ** 2 * np.minimum(texture, 400)
    density = np.exp(-np.minimum((others - centre) ** 2 / (2 * variance), 30)) / np.sqrt(
        2 * np.pi * variance
    )
    clutter = np.array(
        [
            _clutter_density(image, around & has)
            for image, has in zip(others, present[1:], strict=True)
        ]
    )
    ratios = np.log((1 - _OUTLIERS) * density / clutter + _OUTLIERS)
    ratios = np.where(present[1:] & present[0], ratios, -1)
    weights = np.where(alike[1:], 1, 1 / max(alike.sum() - 1, 1) ** 2)
    evidence = np.average(ratios, axis=0, weights=weights).astype(f32)

    prior = (
        (2 * cv2.GaussianBlur(guess.astype(f32), (0, 0), 2.5) - 1) * outlined * _PRIOR / alike.sum()
    )
    agreed = (cv2.GaussianBlur(evidence, (0, 0), 1.0) + prior > 0).astype(np.uint8)
    agreed = cv2.morphologyEx(agreed, cv2.MORPH_OPEN, _DISC)
    count, regions = cv2.connectedComponents(agreed)
    if count < 2:
        return None
    best = 1 + np.bincount(regions[core], minlength=count)[1:].argmax()
    mask = largest_region(
        cv2.morphologyEx((regions == best).astype(np.uint8), cv2.MORPH_CLOSE, _DISC)
    )
    inner = np.zeros((FRAME, FRAME), np.uint8)
    inner[1:-1, 1:-1] = present[0][1:-1, 1:-1] & present[1:][residuals[1:].argmin()][1:-1, 1:-1]
    rim = mask & ~cv2.erode(mask.astype(np.uint8), _DISC, borderValue=0).astype(bool)
    touching = rim & ~cv2.erode(inner, _DISC).astype(bool)
    return Consensus(
        grey, mask, float(evidence[mask].mean()), alike, touching.sum() < 0.2 * rim.sum()
    )


def _clutter_density(image: Array, around: Array) -> Array:
    """How likely each pixel's grey is as clutter: half as around the object, half uniform."""
    greys = np.clip(image, 0, 255).astype(np.intp)
    counts = np.convolve(np.bincount(greys[around], minlength=256), np.ones(17) / 17, "same")
    return (0.5 * counts / max(counts.sum(), 1) + 0.5 / 256).astype(f32)[greys]


def _matched(image: Array, target: Array, core: Array) -> Array:
    """The image under the gain and offset that best give `target`, with Cauchy weights."""
    x, y = image[core], target[core]
    gain, offset = 1.0, float(np.median(y - x))
    for _ in range(4):
        weights = 1 / (1 + ((gain * x + offset - y) / _CAUCHY) ** 2)
        weights /= weights.sum()
        mean_x, mean_y = float(weights @ x), float(weights @ y)
        spreads = float(weights @ (y - mean_y) ** 2) + 4, float(weights @ (x - mean_x) ** 2) + 4
        gain = min(max((spreads[0] / spreads[1]) ** 0.5, 0.5), 2.0)
        offset = mean_y - gain * mean_x
    return gain * image + offset
