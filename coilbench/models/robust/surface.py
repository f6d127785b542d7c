"""What lies within an outline: whether it has the reference's colour, brightness and pattern."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.models.robust.references import FRAME, UNIT, Reference
from coilbench.picture import Array

SAMPLES, FEW_SAMPLES = 256, 32

TINT, BRIGHTNESS, PATTERN = range(3)
"""How far the tints lie apart; the log ratio of the mean greys, without its sign; and the
deviation in greys that a gain and an offset leave unexplained, in either direction."""

_PLAIN = 14  # greys of deviation
_DARK = 40  # greys, added to a divisor: the tint of what is darker is mostly noise
_SATURATIONS = (0.6, 1.5)  # by which light, blur and compression may scale a tint
_UNFORGIVEN = 0.3  # the share of that scaling that still counts
_MOTTLING = 0.6  # of the tints' spread over an object
_MOST_TINT = 1.2  # of one sample, so that a hidden part does not outweigh the rest


class Surfaces:
    """Those of several references.

    points : float32 (references, SAMPLES, 2), in girths; any leading ones are spread over it all
    colours : float32 (references, SAMPLES, 3)
    solid : bool (references,), whether the points are clear of the outline. A thin part's are not.
    coloured : bool (references,), whether it came from an image in colour
    plain : bool (references,), whether it has no pattern to speak of
    mottling : (references,), the TINT that its own pattern gives when it lies a little off
    """

    def __init__(self, references: Sequence[Reference]) -> None:
        points, colours, solid = zip(*map(_samples, references), strict=True)
        self.points, self.colours, self.solid = np.array(points), np.array(colours), np.array(solid)
        self.coloured = np.ptp(self.colours, axis=2).any(axis=1)
        self.plain = self.colours.std(axis=1).max(axis=1) < _PLAIN
        tints = self.colours / (self.colours.mean(axis=2, keepdims=True) + _DARK)
        tints -= tints.mean(axis=2, keepdims=True)
        spreads = np.linalg.norm(tints - tints.mean(axis=1, keepdims=True), axis=2).mean(axis=1)
        self.mottling = _MOTTLING * spreads

    def compare(self, image: Array, indices: Array, poses: Array, samples: int) -> Array:
        """(n, 3): TINT, BRIGHTNESS and PATTERN in a uint8 image (h, w, channels)."""
        differences = _compare(image, self.points, self.colours, indices, poses, samples)
        differences[:, TINT] = np.maximum(differences[:, TINT] - self.mottling[indices], 0)
        differences[:, PATTERN] *= self.solid[indices]
        return differences


def _samples(reference: Reference) -> tuple[Array, Array, bool]:
    mask = reference.mask >= reference.mask.max() / 2
    depths = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)
    solid = bool((depths > 2.5).sum() > mask.sum() / 4)
    rows, columns = np.nonzero(depths > 2.5 if solid else depths >= np.median(depths[mask]))
    golden = (np.arange(SAMPLES) * (math.sqrt(5) - 1) / 2 % 1 * len(rows)).astype(int)
    rows, columns = rows[golden], columns[golden]
    points = (np.column_stack([columns, rows]) + 0.5 - FRAME / 2) / UNIT
    return points.astype(f32), reference.shown().rgb[rows, columns].astype(f32), solid


@kernel
def _compare(
    image: Array, points: Array, colours: Array, indices: Array, poses: Array, samples: int
) -> Array:
    height, width, channels = image.shape
    result = np.zeros((len(indices), 3))
    for n, index in enumerate(indices):
        count = tint = ours = theirs = our_squares = their_squares = cross = 0.0
        for p in range(samples):
            u, v = points[index, p, 0], points[index, p, 1]
            x = poses[n, 0] + poses[n, 2] * u + poses[n, 3] * v
            y = poses[n, 1] + poses[n, 4] * u + poses[n, 5] * v
            if not (0 <= x < width and 0 <= y < height):
                continue
            row, column = int(y), int(x)
            seen, seen_red, seen_blue = _opponents(
                f32(image[row, column, 0]),
                f32(image[row, column, channels // 2]),
                f32(image[row, column, channels - 1]),
            )
            own, own_red, own_blue = _opponents(
                colours[index, p, 0], colours[index, p, 1], colours[index, p, 2]
            )
            tint += _tint_distance(own_red, own_blue, seen_red, seen_blue)
            count, ours, theirs, cross = count + 1, ours + own, theirs + seen, cross + own * seen
            our_squares, their_squares = our_squares + own * own, their_squares + seen * seen
        if count:
            ours, theirs = ours / count, theirs / count
            variances = our_squares / count - ours**2 + 1, their_squares / count - theirs**2 + 1
            explained = max(cross / count - ours * theirs, 0) ** 2 / (variances[0] * variances[1])
            result[n, TINT] = tint / count
            result[n, BRIGHTNESS] = abs(math.log((ours + _DARK / 2) / (theirs + _DARK / 2)))
            result[n, PATTERN] = math.sqrt(max(variances) * max(1 - explained, 0))
    return result


@inline
def _opponents(red: float, green: float, blue: float) -> tuple[float, float, float]:
    """The grey, and the tint along red–green and blue–yellow, which a gain leaves alone."""
    grey = (red + green + blue) * f32(1 / 3)
    scale = f32(1) / (grey + f32(_DARK))
    return grey, f32(0.866) * (red - green) * scale, (blue - f32(0.5) * (red + green)) * scale


@inline
def _tint_distance(own_red: float, own_blue: float, red: float, blue: float) -> float:
    along = (own_red * red + own_blue * blue) / (own_red**2 + own_blue**2 + f32(1e-6))
    factor = min(max(along, f32(_SATURATIONS[0])), f32(_SATURATIONS[1]))
    factor += f32(_UNFORGIVEN) * (f32(1) - factor)
    return min(
        math.sqrt((red - factor * own_red) ** 2 + (blue - factor * own_blue) ** 2), _MOST_TINT
    )
