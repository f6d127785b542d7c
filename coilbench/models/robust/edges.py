"""The nearest edge along each of some normals, of either polarity, to a fraction of a pixel."""

import math

import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.picture import Array
from coilbench.vision.warping import bilinear_sample, bilinear_weights

_REACH = 4  # steps to either side of a point
_PRIORS = np.exp(-((np.arange(1 - _REACH, _REACH) / 2.5) ** 2) / 2)  # of an edge at each step
_OPPOSED = 0.4  # the weight of an edge whose polarity is not that of the others
_LEAST_EDGE, _LEAST_SHARE = 5.0, 0.2  # greys over two steps, and of the usual edge


@kernel
def nearest_edges(image: Array, placed: Array, steps: Array) -> tuple[Array, Array, Array, float]:
    """Each edge's offset in steps; whether there is one; whether the point is in the image; and
    the usual edge's contrast.

    image : uint8 (h, w, channels)
    placed : (n, 4), points and their outward normals
    steps : (n,), the distance between each one's samples
    """
    profiles = np.empty((len(placed), image.shape[2], 2 * _REACH + 1), f32)
    inside = np.empty(len(placed), np.bool_)
    offsets, strengths = np.zeros(len(placed)), np.zeros(len(placed))
    _sample(image, placed, steps, profiles, inside)
    _strongest(profiles, inside, offsets, strengths)
    usual = _usual(strengths, inside)
    return offsets, strengths >= max(_LEAST_EDGE, _LEAST_SHARE * usual), inside, usual


@kernel
def _sample(image: Array, placed: Array, steps: Array, profiles: Array, inside: Array) -> None:
    """Fill in the scene along each normal, from within the object outwards."""
    height, width, channels = image.shape
    for p in range(len(placed)):
        x, y, step = placed[p, 0] - 0.5, placed[p, 1] - 0.5, steps[p]
        inside[p] = step <= x <= width - 1 - step and step <= y <= height - 1 - step
        if not inside[p]:
            continue
        for k in range(2 * _REACH + 1):
            along = (k - _REACH) * step
            u, v = f32(x + along * placed[p, 2]), f32(y + along * placed[p, 3])
            row, column, right, down = bilinear_weights(u, v, height, width)
            for channel in range(channels):
                profiles[p, channel, k] = bilinear_sample(image, row, column, right, down, channel)


@kernel
def _strongest(profiles: Array, inside: Array, offsets: Array, strengths: Array) -> None:
    """Fill in each edge's offset in steps, and its strength."""
    channels = profiles.shape[1]
    outward = np.zeros(channels, f32)
    for p in range(len(profiles)):
        for channel in range(channels if inside[p] else 0):
            for k in range(_REACH + 1):
                outward[channel] += profiles[p, channel, 2 * _REACH] - profiles[p, channel, k]
    slopes = np.empty(2 * _REACH - 1, f32)
    for p in range(len(profiles)):
        if not inside[p]:
            continue
        for k in range(len(slopes)):
            energy = agreement = f32(0)
            for channel in range(channels):
                change = profiles[p, channel, k + 2] - profiles[p, channel, k]
                energy, agreement = energy + change * change, agreement + change * outward[channel]
            slopes[k] = math.copysign(math.sqrt(energy / channels), agreement)
        offsets[p], strengths[p] = _likeliest_peak(slopes)


@inline
def _likeliest_peak(slopes: Array) -> tuple[float, float]:
    """Its offset from the middle, by a parabola, and its height. Opposed slopes are negative."""
    offset = height = best = 0.0
    for k in range(1, len(slopes) - 1):
        sign = 1 if slopes[k] > 0 else -1
        before, peak, after = sign * slopes[k - 1], sign * slopes[k], sign * slopes[k + 1]
        merit = peak * _PRIORS[k] * (1 if sign > 0 else _OPPOSED)
        if peak >= before and peak > after and merit > best:
            offset = k - len(slopes) // 2 + (after - before) / (2 * (2 * peak - before - after))
            height, best = peak, merit
    return offset, height


@inline
def _usual(strengths: Array, inside: Array) -> float:
    """The mean strength, weighted by itself so that missing edges do not lower it."""
    squares = total = 0.0
    for p in range(len(strengths)):
        squares, total = squares + inside[p] * strengths[p] ** 2, total + inside[p] * strengths[p]
    return squares / max(total, 1e-9)
