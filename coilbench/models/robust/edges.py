"""Sub-pixel edge search along the normals of a contour, for edges of either polarity."""

import math

import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.picture import Array
from coilbench.vision.warping import bilinear_sample, bilinear_weights

_RADIUS = 4  # samples on either side of a point
_PRIOR = np.exp(-((np.arange(1 - _RADIUS, _RADIUS) / 2.5) ** 2) / 2)  # favours the nearer edges
_OPPOSITE_WEIGHT = 0.4  # of an edge whose polarity is opposite to that of the contour as a whole
_MIN_STRENGTH = 5.0  # grey levels across two steps
_MIN_RELATIVE_STRENGTH = 0.2  # as a fraction of the contour's typical edge strength


@kernel
def nearest_edges(image: Array, points: Array, steps: Array) -> tuple[Array, Array, Array, float]:
    """Find the most likely edge on the normal through each point.

    image : uint8 (h, w, channels)
    points : (n, 4), each point's x and y and its outward unit normal
    steps : (n,), the distance in pixels between the samples on each normal

    Returns each edge's outward offset in steps (n,), whether an edge was found (n,), whether the
    point is inside the image (n,), and the typical strength of the edges in grey levels.
    """
    profiles = np.empty((len(points), image.shape[2], 2 * _RADIUS + 1), f32)
    inside = np.empty(len(points), np.bool_)
    offsets, strengths = np.zeros(len(points)), np.zeros(len(points))
    _sample_profiles(image, points, steps, profiles, inside)
    _locate_edges(profiles, inside, offsets, strengths)
    typical = _typical_strength(strengths, inside)
    found = strengths >= max(_MIN_STRENGTH, _MIN_RELATIVE_STRENGTH * typical)
    return offsets, found, inside, typical


@kernel
def _sample_profiles(
    image: Array, points: Array, steps: Array, profiles: Array, inside: Array
) -> None:
    """Fill in `inside`, and `profiles` with the image along each normal, going outwards."""
    height, width, channels = image.shape
    for p in range(len(points)):
        x, y, step = points[p, 0] - 0.5, points[p, 1] - 0.5, steps[p]
        inside[p] = step <= x <= width - 1 - step and step <= y <= height - 1 - step
        if not inside[p]:
            continue
        for k in range(2 * _RADIUS + 1):
            along = (k - _RADIUS) * step
            u, v = f32(x + along * points[p, 2]), f32(y + along * points[p, 3])
            row, column, right, down = bilinear_weights(u, v, height, width)
            for channel in range(channels):
                profiles[p, channel, k] = bilinear_sample(image, row, column, right, down, channel)


@kernel
def _locate_edges(profiles: Array, inside: Array, offsets: Array, strengths: Array) -> None:
    """Fill in each edge's offset and strength.

    A slope counts as positive if it agrees with `polarity`, the change of colour from the object to
    its background, summed over the whole contour.
    """
    channels = profiles.shape[1]
    polarity = np.zeros(channels, f32)
    for p in range(len(profiles)):
        for channel in range(channels if inside[p] else 0):
            for k in range(_RADIUS + 1):
                polarity[channel] += profiles[p, channel, 2 * _RADIUS] - profiles[p, channel, k]
    slopes = np.empty(2 * _RADIUS - 1, f32)
    for p in range(len(profiles)):
        if not inside[p]:
            continue
        for k in range(len(slopes)):
            energy = agreement = f32(0)
            for channel in range(channels):
                change = profiles[p, channel, k + 2] - profiles[p, channel, k]
                energy, agreement = energy + change * change, agreement + change * polarity[channel]
            slopes[k] = math.copysign(math.sqrt(energy / channels), agreement)
        offsets[p], strengths[p] = _best_peak(slopes)


@inline
def _best_peak(slopes: Array) -> tuple[float, float]:
    """The best extremum's offset from the middle, by parabolic interpolation, and its height."""
    offset = height = best = 0.0
    for k in range(1, len(slopes) - 1):
        sign = 1 if slopes[k] > 0 else -1
        before, peak, after = sign * slopes[k - 1], sign * slopes[k], sign * slopes[k + 1]
        score = peak * _PRIOR[k] * (1 if sign > 0 else _OPPOSITE_WEIGHT)
        if peak >= before and peak > after and score > best:
            offset = k - len(slopes) // 2 + (after - before) / (2 * (2 * peak - before - after))
            height, best = peak, score
    return offset, height


@inline
def _typical_strength(strengths: Array, inside: Array) -> float:
    """The mean strength, weighted by itself so that missing edges do not lower it."""
    squares = total = 0.0
    for p in range(len(strengths)):
        squares, total = squares + inside[p] * strengths[p] ** 2, total + inside[p] * strengths[p]
    return squares / max(total, 1e-9)
