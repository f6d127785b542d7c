"""Finding the local maxima of a scan without scoring every window.

The windows are treated as a chessboard. The white squares are scored first, and the black squares
only next to the best white ones. Few maxima are lost, as the neighbours of a high one score well.
"""

import cv2
import numpy as np

from coilbench.compute.compiled import kernel
from coilbench.models.robust.proposals.scan_level import ScanLevel
from coilbench.models.scene.bank import TemplateBank, TopWindows
from coilbench.picture import Array

_MIN_CHESSBOARD_WINDOWS = 400  # a smaller level is not worth two scans
_WINDOWS_PER_FOLLOW_UP = 20  # so the best tenth of the white squares are followed up,
_MIN_FOLLOW_UPS_PER_PEAK = 3  # but at least this many for each maximum that is wanted


def best_peaks(bank: TemplateBank, level: ScanLevel, bias: Array, count: int) -> TopWindows:
    """The `count` best local maxima on a level. `bias` (templates,) is added to the scores."""
    windows = int(level.allowed.sum())
    if windows < _MIN_CHESSBOARD_WINDOWS:
        return bank.scan(level.contrast, level.allowed, count, bias)
    keep = max(windows // _WINDOWS_PER_FOLLOW_UP, _MIN_FOLLOW_UPS_PER_PEAK * count)
    white = white_squares(level.allowed.shape)
    first = bank.scan(level.contrast, level.allowed & white, keep, bias, peaks=False)
    black = ~white & neighbourhood(first.points, white.shape)
    second = bank.scan(level.contrast, level.allowed & black, keep, bias, peaks=False)
    columns = zip(vars(first).values(), vars(second).values(), strict=True)
    both = TopWindows(*map(np.concatenate, columns))
    best = local_maxima(both.points, both.scores)[:count]
    return TopWindows(*(column[best] for column in vars(both).values()))


def white_squares(shape: tuple[int, ...]) -> Array:
    """A bool array of this shape in a chessboard pattern."""
    white = np.zeros(shape, bool)
    white[::2, ::2] = white[1::2, 1::2] = True
    return white


def neighbourhood(points: Array, shape: tuple[int, ...]) -> Array:
    """A bool array of this shape that marks the points (x, y) and their eight neighbours."""
    marked = np.zeros(shape, np.uint8)
    marked[points[:, 1], points[:, 0]] = 1
    return cv2.dilate(marked, np.ones((3, 3), np.uint8)) > 0


@kernel
def local_maxima(points: Array, scores: Array) -> Array:
    """The indices, best first, of the integer points (n, 2) that have no better neighbour."""
    order = np.argsort(-scores, kind="mergesort")
    if not len(order):
        return order
    suppressed = np.zeros((points[:, 0].max() + 3, points[:, 1].max() + 3), np.bool_)
    is_maximum = np.empty(len(order), np.bool_)
    for rank, p in enumerate(order):
        x, y = points[p]
        is_maximum[rank] = not suppressed[x + 1, y + 1]
        suppressed[x : x + 3, y : y + 3] = True
    return order[is_maximum]
