"""The inner loops: aligning a template's points to a scene, and measuring the match.

Alignment is inverse-compositional Gauss-Newton on local contrast, with a free gain. Its six
parameters are the shift, scale, angle, aspect and shear; a spring holds each near its start.
"""

import math

import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.models.robust import features
from coilbench.picture import Array
from coilbench.vision.warping import bilinear_sample, bilinear_weights

FIELDS = 13
(X, Y, CONTRAST_WEIGHT, CONTRAST, SLOPE_X, SLOPE_Y, GRADIENT_WEIGHT, ACROSS, DOWN) = range(9)
GREY_WEIGHT, GREY, OUTLINE_COS, OUTLINE_SIN = range(9, FIELDS)

MEASURES = 5
GRADIENTS, PART, GREYS, OUTLINE, VISIBLE = range(MEASURES)
"""The correlation of gradients, over the whole object and over its best part; that of greys; how
well the scene's edges follow the outline; and the share of the object that lies in the scene."""

SECTORS, PART_SECTORS = 8, 5
"""A template's points come in equal sectors around its centre. A part is some adjacent ones."""

_LEAST_CORRELATION = 0.35  # below it, a fitted gain would make the steps too long
_SETTLED = 0.04  # pixels
_GRADIENT_FLOOR, _GREY_FLOOR = f32(1e-3), f32(1)  # added to energies: what is flat correlates at 0
_TINY = 1e-6  # keeps a divisor above zero

_SEEN_ACROSS, _SEEN_DOWN, _SEEN_GREY, _SHOWN = range(4)
"""The rows of what the scene has at a template's points. `_SHOWN` is 0 beyond its border."""


def hessian(points: Array) -> Array:
    """(6, 6): Σ w J Jᵀ over a template's points."""
    x, y, dx, dy = points[[X, Y, SLOPE_X, SLOPE_Y]].astype(float)
    jacobian = np.array(
        [dx, dy, dx * x + dy * y, dx * y - dy * x, dx * x - dy * y, dx * y + dy * x]
    )
    return (jacobian * points[CONTRAST_WEIGHT]) @ jacobian.T


@kernel
def fit(
    level: Array,
    cell: float,
    points: Array,
    spans: Array,
    solvers: Array,
    springs: Array,
    resolution: int,
    steps: int,
    rows: Array,
    indices: Array,
    poses: Array,
    measures: Array,
) -> None:
    """Update `poses` and `measures` at `rows`, for the templates that `indices` has there."""
    most = (spans[:, 1] - spans[:, 0]).max()
    cells, shares = np.empty((2, most), np.uint32), np.empty((2, most), f32)
    contrast, seen = np.empty(most, f32), np.empty((4, most), f32)
    strain, pull = np.empty(6), np.empty(6)
    for row in rows:
        index, pose = indices[row], poses[row]
        first, last = spans[index]
        xs, ys = points[X, first:last], points[Y, first:last]
        strain[:] = 0
        for _ in range(steps):
            _locate(level, cell, xs, ys, pose, cells, shares)
            _sample_contrast(level, cells, shares, len(xs), contrast)
            _mark_shown(level, cells, len(xs), seen[_SHOWN])
            _pull(points, first, last, contrast, seen[_SHOWN], pull)
            if _step(solvers[index], springs[index], pull, strain, resolution, pose) < _SETTLED:
                break
        _locate(level, cell, xs, ys, pose, cells, shares)
        _sample_gradients_and_greys(level, cells, shares, len(xs), seen)
        _mark_shown(level, cells, len(xs), seen[_SHOWN])
        _measure(points, first, last, seen, pose, measures[row])


@kernel
def _locate(
    level: Array, cell: float, xs: Array, ys: Array, pose: Array, cells: Array, shares: Array
) -> None:
    """Fill in each point's pixel (row, column), and its shares (right, down) of the next ones."""
    x, y = f32(pose[0] / cell + 0.5), f32(pose[1] / cell + 0.5)  # the frame, less half a pixel
    a, b, c, d = f32(pose[2] / cell), f32(pose[3] / cell), f32(pose[4] / cell), f32(pose[5] / cell)
    height, width = level.shape[:2]
    rows, columns, rights, downs = cells[0], cells[1], shares[0], shares[1]
    for p in range(len(xs)):
        _, columns[p], rights[p], _ = bilinear_weights(
            x + a * xs[p] + b * ys[p], f32(0), height, width
        )
    for p in range(len(xs)):
        rows[p], _, _, downs[p] = bilinear_weights(f32(0), y + c * xs[p] + d * ys[p], height, width)


@inline
def _sample_contrast(level: Array, cells: Array, shares: Array, count: int, out: Array) -> None:
    for p in range(count):
        row, column, right, down = cells[0, p], cells[1, p], shares[0, p], shares[1, p]
        out[p] = bilinear_sample(level, row, column, right, down, features.CONTRAST)


@inline
def _sample_gradients_and_greys(
    level: Array, cells: Array, shares: Array, count: int, seen: Array
) -> None:
    for p in range(count):
        row, column, right, down = cells[0, p], cells[1, p], shares[0, p], shares[1, p]
        seen[_SEEN_ACROSS, p] = bilinear_sample(level, row, column, right, down, features.ACROSS)
        seen[_SEEN_DOWN, p] = bilinear_sample(level, row, column, right, down, features.DOWN)
        seen[_SEEN_GREY, p] = bilinear_sample(level, row, column, right, down, features.GREY)


@inline
def _mark_shown(level: Array, cells: Array, count: int, shown: Array) -> None:
    """A point that touches the level's frame is beyond the scene."""
    last_row, last_column = np.uint32(level.shape[0] - 2), np.uint32(level.shape[1] - 2)
    rows, columns = cells[0], cells[1]
    for p in range(count):
        inside = (rows[p] > 0) & (rows[p] < last_row) & (columns[p] > 0)
        shown[p] = f32(inside & (columns[p] < last_column))


@kernel
def _pull(points: Array, first: int, last: int, seen: Array, shown: Array, pull: Array) -> None:
    """Σ w J (seen / gain - template)."""
    xs, ys = points[X, first:last], points[Y, first:last]
    weights, own = points[CONTRAST_WEIGHT, first:last], points[CONTRAST, first:last]
    slopes_x, slopes_y = points[SLOPE_X, first:last], points[SLOPE_Y, first:last]
    cross, theirs, ours = f32(0), f32(_TINY), f32(_TINY)
    for p in range(len(xs)):
        weight = weights[p] * shown[p]
        cross += weight * seen[p] * own[p]
        theirs += weight * seen[p] * seen[p]
        ours += weight * own[p] * own[p]
    inverse_gain = f32(1 / max(cross / ours, _LEAST_CORRELATION * math.sqrt(theirs / ours)))
    dx = dy = xx = xy = yx = yy = f32(0)
    for p in range(len(xs)):
        residual = weights[p] * shown[p] * (seen[p] * inverse_gain - own[p])
        across, down = residual * slopes_x[p], residual * slopes_y[p]
        dx, xx, xy = dx + across, xx + across * xs[p], xy + across * ys[p]
        dy, yx, yy = dy + down, yx + down * xs[p], yy + down * ys[p]
    pull[0], pull[1] = dx, dy  # shift
    pull[2], pull[3] = xx + yy, xy - yx  # scale and angle
    pull[4], pull[5] = xx - yy, xy + yx  # aspect and shear


@kernel
def _step(
    solver: Array, springs: Array, pull: Array, strain: Array, resolution: int, pose: Array
) -> float:
    """Compose the pose with the inverse of one step of at most a pixel; return its length."""
    step = np.zeros(6)
    for i in range(6):
        for j in range(6):
            step[i] += solver[i, j] * (pull[j] + springs[j] * strain[j])
    length = resolution * math.sqrt(step[0] ** 2 + step[1] ** 2 + 0.3 * np.sum(step[2:] ** 2))
    step /= max(length, 1)
    strain -= step
    p, q = 1 + step[2] + step[4], step[3] + step[5]
    r, s = step[5] - step[3], 1 + step[2] - step[4]
    det = p * s - q * r
    a, b = (pose[2] * s - pose[3] * r) / det, (pose[3] * p - pose[2] * q) / det
    c, d = (pose[4] * s - pose[5] * r) / det, (pose[5] * p - pose[4] * q) / det
    pose[0] -= a * step[0] + b * step[1]
    pose[1] -= c * step[0] + d * step[1]
    pose[2], pose[3], pose[4], pose[5] = a, b, c, d
    return length


@kernel
def _measure(points: Array, first: int, last: int, seen: Array, pose: Array, out: Array) -> None:
    sums, outline = _gradient_sums(points, first, last, seen, pose)
    out[GRADIENTS] = _correlation(sums, 0, SECTORS)
    out[PART] = _best_part(sums)
    out[OUTLINE] = outline
    out[GREYS], out[VISIBLE] = _grey_correlation(points, first, last, seen)


@inline
def _gradient_sums(
    points: Array, first: int, last: int, seen: Array, pose: Array
) -> tuple[Array, float]:
    """(SECTORS, 3): each sector's cross term and two energies; and the measure of the outline.

    Both need the scene's gradients turned into the template's frame, so they share one pass.
    """
    angle = math.atan2(pose[3] - pose[4], pose[2] + pose[5])
    cos, sin = f32(math.cos(angle)), f32(math.sin(angle))
    sums, outline = np.zeros((SECTORS, 3)), f32(0)
    for sector in range(SECTORS):
        low, high = (last - first) * sector // SECTORS, (last - first) * (sector + 1) // SECTORS
        start, stop = first + low, first + high
        weights = points[GRADIENT_WEIGHT, start:stop]
        own_x, own_y = points[ACROSS, start:stop], points[DOWN, start:stop]
        edge_cos, edge_sin = points[OUTLINE_COS, start:stop], points[OUTLINE_SIN, start:stop]
        seen_x, seen_y = seen[_SEEN_ACROSS, low:high], seen[_SEEN_DOWN, low:high]
        shown = seen[_SHOWN, low:high]
        cross, theirs, ours = f32(0), _GRADIENT_FLOOR, _GRADIENT_FLOOR
        for p in range(high - low):
            x, y = cos * seen_x[p] - sin * seen_y[p], sin * seen_x[p] + cos * seen_y[p]
            weight = weights[p] * shown[p]
            cross += weight * (x * own_x[p] + y * own_y[p])
            theirs += weight * (x * x + y * y + _GRADIENT_FLOOR)
            ours += weight * (own_x[p] * own_x[p] + own_y[p] * own_y[p])
            outline += shown[p] * (edge_cos[p] * (x * x - y * y) + f32(2) * edge_sin[p] * x * y)
        sums[sector, 0], sums[sector, 1], sums[sector, 2] = cross, theirs, ours
    return sums, outline


@inline
def _best_part(sums: Array) -> float:
    best = -1.0
    for sector in range(SECTORS):
        best = max(best, _correlation(sums, sector, PART_SECTORS))
    return best


@inline
def _grey_correlation(points: Array, first: int, last: int, seen: Array) -> tuple[float, float]:
    """Over the points that are shown; and their share of the weight."""
    greys, shown = seen[_SEEN_GREY], seen[_SHOWN]
    weights, own = points[GREY_WEIGHT, first:last], points[GREY, first:last]
    middle = greys[(last - first) // 2]  # taken out, so that float32 keeps the variance
    whole, total = f32(0), f32(_TINY)
    their_sum = our_sum = cross = theirs = ours = f32(0)
    for p in range(last - first):
        weight, grey = weights[p] * shown[p], greys[p] - middle
        whole, total = whole + weights[p], total + weight
        their_sum, our_sum = their_sum + weight * grey, our_sum + weight * own[p]
        cross += weight * grey * own[p]
        theirs += weight * (grey * grey + _GREY_FLOOR)
        ours += weight * (own[p] * own[p] + _GREY_FLOOR)
    variances = (theirs - their_sum**2 / total) * (ours - our_sum**2 / total)
    covariance = cross - their_sum * our_sum / total
    return covariance / math.sqrt(max(variances, _TINY)), min(total / whole, 1)


@kernel
def _correlation(sums: Array, first: int, count: int) -> float:
    """Over adjacent sectors, from each one's cross term and two energies."""
    cross = theirs = ours = 0.0
    for step in range(count):
        sector = (first + step) % SECTORS
        cross += sums[sector, 0]
        theirs += sums[sector, 1]
        ours += sums[sector, 2]
    return cross / math.sqrt(theirs * ours)
