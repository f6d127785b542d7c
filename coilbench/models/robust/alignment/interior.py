"""Comparing the colour, brightness and texture inside an outline with the reference's."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.models.robust.geometry import FRAME_SIDE, FRAME_UNIT
from coilbench.models.robust.references.reference import Reference
from coilbench.picture import Array

SAMPLES = 256  # points inside each variant
QUICK_SAMPLES = 32  # those that are compared during the search

CHROMA, BRIGHTNESS, TEXTURE = range(3)
"""The differences between a reference and the image.

CHROMA : the mean distance between their chromaticities
BRIGHTNESS : the absolute log ratio of their mean grey levels
TEXTURE : the standard deviation, in grey levels, that no gain and offset explain
"""

_RIM_WIDTH = 2.5  # pixels of the frame; samples keep this far from the contour if there is room
_TEXTURELESS_STD = 14  # grey levels; an object that varies less in every channel is textureless
_DARK_OFFSET = 40  # added to the brightness that divides a colour, as dark colours are mostly noise
_SATURATION_RANGE = (0.6, 1.5)  # factors by which light, blur and compression may scale a chroma
_SATURATION_PENALTY = 0.3  # the fraction of such a change that still counts as a difference
_CHROMA_ALLOWANCE = 0.6  # the fraction of an object's own spread of chroma that is tolerated
_MAX_CHROMA_DISTANCE = 1.2  # for one sample, so that an occluded part does not outweigh the rest


class Interiors:
    """Colour samples from inside each variant's mask. Its arrays have one row for each variant.

    points : float32 (variants, SAMPLES, 2), in object units. Any prefix covers the whole object.
    colours : float32 (variants, SAMPLES, 3)
    thick : whether the samples are clear of the contour. A thin part's are not.
    coloured : whether the reference has any colour
    textureless : whether it has next to no texture
    chroma_allowance : the CHROMA difference that its own pattern causes if the pose is a little off
    """

    def __init__(self, variants: Sequence[Reference]) -> None:
        samples = zip(*map(_sample_interior, variants), strict=True)
        self.points, self.colours, self.thick = map(np.array, samples)
        self.coloured = np.ptp(self.colours, axis=2).any(axis=1)
        self.textureless = self.colours.std(axis=1).max(axis=1) < _TEXTURELESS_STD
        chroma = self.colours / (self.colours.mean(axis=2, keepdims=True) + _DARK_OFFSET)
        chroma -= chroma.mean(axis=2, keepdims=True)
        spread = np.linalg.norm(chroma - chroma.mean(axis=1, keepdims=True), axis=2).mean(axis=1)
        self.chroma_allowance = _CHROMA_ALLOWANCE * spread

    def compare(self, image: Array, variant_ids: Array, poses: Array, samples: int) -> Array:
        """(n, 3): CHROMA, BRIGHTNESS and TEXTURE for variants (n,) at poses (n, 6).

        image : uint8 (h, w, channels)
        samples : how many points of each variant to compare
        """
        result = _compare(image, self.points, self.colours, variant_ids, poses, samples)
        result[:, CHROMA] = np.maximum(result[:, CHROMA] - self.chroma_allowance[variant_ids], 0)
        result[:, TEXTURE] *= self.thick[variant_ids]
        return result


def _sample_interior(reference: Reference) -> tuple[Array, Array, bool]:
    """The points, in a golden-ratio sequence; their colours; and whether the object is thick."""
    mask = reference.mask >= reference.mask.max() / 2
    depths = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)
    thick = bool((depths > _RIM_WIDTH).sum() > mask.sum() / 4)
    rows, columns = np.nonzero(depths > _RIM_WIDTH if thick else depths >= np.median(depths[mask]))
    chosen = (np.arange(SAMPLES) * (math.sqrt(5) - 1) / 2 % 1 * len(rows)).astype(int)
    rows, columns = rows[chosen], columns[chosen]
    points = (np.column_stack([columns, rows]) + 0.5 - FRAME_SIDE / 2) / FRAME_UNIT
    return points.astype(f32), reference.picture.rgb[rows, columns].astype(f32), thick


@kernel
def _compare(
    image: Array, points: Array, colours: Array, variant_ids: Array, poses: Array, samples: int
) -> Array:
    """Below, r is a grey level of the reference, and s the one of the scene at the same point."""
    height, width, channels = image.shape
    result = np.zeros((len(variant_ids), 3))
    for n, index in enumerate(variant_ids):
        count = chroma = sum_r = sum_s = sum_rr = sum_ss = sum_rs = 0.0
        for p in range(samples):
            u, v = points[index, p, 0], points[index, p, 1]
            x = poses[n, 0] + poses[n, 2] * u + poses[n, 3] * v
            y = poses[n, 1] + poses[n, 4] * u + poses[n, 5] * v
            if not (0 <= x < width and 0 <= y < height):
                continue
            row, column = int(y), int(x)
            s, s_red, s_blue = _opponent_colours(
                f32(image[row, column, 0]),
                f32(image[row, column, channels // 2]),
                f32(image[row, column, channels - 1]),
            )
            r, r_red, r_blue = _opponent_colours(
                colours[index, p, 0], colours[index, p, 1], colours[index, p, 2]
            )
            chroma += _chroma_distance(r_red, r_blue, s_red, s_blue)
            count, sum_r, sum_s, sum_rs = count + 1, sum_r + r, sum_s + s, sum_rs + r * s
            sum_rr, sum_ss = sum_rr + r * r, sum_ss + s * s
        if count:
            mean_r, mean_s = sum_r / count, sum_s / count
            var_r, var_s = sum_rr / count - mean_r**2 + 1, sum_ss / count - mean_s**2 + 1
            explained = max(sum_rs / count - mean_r * mean_s, 0) ** 2 / (var_r * var_s)
            ratio = (mean_r + _DARK_OFFSET / 2) / (mean_s + _DARK_OFFSET / 2)
            result[n, CHROMA] = chroma / count
            result[n, BRIGHTNESS] = abs(math.log(ratio))
            result[n, TEXTURE] = math.sqrt(max(var_r, var_s) * max(1 - explained, 0))
    return result


@inline
def _opponent_colours(red: float, green: float, blue: float) -> tuple[float, float, float]:
    """The grey level, and the chromaticity along the red–green and blue–yellow axes."""
    grey = (red + green + blue) * f32(1 / 3)
    scale = f32(1) / (grey + f32(_DARK_OFFSET))
    return grey, f32(0.866) * (red - green) * scale, (blue - f32(0.5) * (red + green)) * scale


@inline
def _chroma_distance(ref_red: float, ref_blue: float, red: float, blue: float) -> float:
    """The distance between two chromaticities, which mostly forgives a change of saturation."""
    saturation = (ref_red * red + ref_blue * blue) / (ref_red**2 + ref_blue**2 + f32(1e-6))
    factor = min(max(saturation, f32(_SATURATION_RANGE[0])), f32(_SATURATION_RANGE[1]))
    factor += f32(_SATURATION_PENALTY) * (f32(1) - factor)
    distance = math.sqrt((red - factor * ref_red) ** 2 + (blue - factor * ref_blue) ** 2)
    return min(distance, _MAX_CHROMA_DISTANCE)
