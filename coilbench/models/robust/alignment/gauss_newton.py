"""The compiled loops that align a template's points to an image, and measure the match.

Alignment is inverse-compositional Gauss-Newton (Lucas-Kanade) on local contrast, with a free gain.
Its six parameters are the shift in x and y, the scale, the angle, the aspect ratio and the shear.
A quadratic penalty holds each near its starting value.
"""

import math

import numpy as np

from coilbench.compute.compiled import f32, inline, kernel
from coilbench.models.robust import features
from coilbench.picture import Array
from coilbench.vision.warping import bilinear_sample, bilinear_weights

# The rows of a template, which is float32 (FIELDS, points). points.py fills them in.
FIELDS = 13
X, Y, CONTRAST_WEIGHT, CONTRAST, CONTRAST_DX, CONTRAST_DY = range(6)
GRADIENT_WEIGHT, GRAD_X, GRAD_Y, GREY_WEIGHT, GREY, OUTLINE_COS, OUTLINE_SIN = range(6, FIELDS)

MEASURES = 5
GRADIENT_NCC, PARTIAL_NCC, GREY_NCC, OUTLINE_AGREEMENT, IN_IMAGE = range(MEASURES)
"""The similarity measures of a match. NCC is weighted normalised cross-correlation.

GRADIENT_NCC : of the normalised gradients, over the whole object
PARTIAL_NCC : the same over the best run of adjacent sectors, for an object that is partly occluded
GREY_NCC : of the grey levels, with their means subtracted
OUTLINE_AGREEMENT : how well the image's gradients follow the contour's normals, in either polarity
IN_IMAGE : the fraction of the object that lies inside the image
"""

SECTORS = 8  # a template's points are sorted into equally full sectors around its centre
_PARTIAL_SECTORS = 5

_MIN_GAIN_NCC = 0.35  # a poorer match would get so low a gain that its steps were too long
_CONVERGED = 0.04  # the length of a step, in template pixels, at which alignment stops
_SHAPE_WEIGHT = 0.3  # in that length, of the squared parameters other than the shift
_GRADIENT_FLOOR, _GREY_FLOOR = f32(1e-3), f32(1)  # added to energies, so a flat area has NCC 0
_EPSILON = 1e-6

# The rows of `sampled`, which holds the image's values at a template's points.
_IMAGE_GRAD_X, _IMAGE_GRAD_Y, _IMAGE_GREY, _INSIDE = range(4)


def hessian(points: Array) -> Array:
    """(6, 6): the Gauss-Newton Hessian Σ w J Jᵀ of a template (FIELDS, points)."""
    x, y, dx, dy = points[[X, Y, CONTRAST_DX, CONTRAST_DY]].astype(float)
    jacobian = np.array(
        [dx, dy, dx * x + dy * y, dx * y - dy * x, dx * x - dy * y, dx * y + dy * x]
    )
    return (jacobian * points[CONTRAST_WEIGHT]) @ jacobian.T


@kernel
def align_on_level(
    level: Array,
    pixel_size: float,
    templates: tuple[Array, Array, Array, Array, int],
    steps: int,
    rows: Array,
    template_ids: Array,
    poses: Array,
    measures: Array,
) -> None:
    """Align the hypotheses at `rows`, updating `poses` (n, 6) and `measures` (n, 5) in place.

    level, pixel_size : from `FeaturePyramid.level`
    templates : the points of all the templates (FIELDS, total); each one's span of columns (t, 2),
        inverse regularised Hessian (t, 6, 6) and penalty weights (t, 6); and their resolution
    steps : the maximum number of iterations
    template_ids : (n,), the template of each hypothesis
    """
    points, spans, inverses, penalties, resolution = templates
    longest = (spans[:, 1] - spans[:, 0]).max()
    pixels, fractions = np.empty((2, longest), np.uint32), np.empty((2, longest), f32)
    contrast, sampled = np.empty(longest, f32), np.empty((4, longest), f32)
    moved, rhs = np.empty(6), np.empty(6)
    for row in rows:
        index, pose = template_ids[row], poses[row]
        first, last = spans[index]
        xs, ys = points[X, first:last], points[Y, first:last]
        moved[:] = 0
        for _ in range(steps):
            _project(level, pixel_size, xs, ys, pose, pixels, fractions)
            _sample_contrast(level, pixels, fractions, len(xs), contrast)
            _mark_inside(level, pixels, len(xs), sampled[_INSIDE])
            _fill_rhs(points, first, last, contrast, sampled[_INSIDE], rhs)
            if _step(inverses[index], penalties[index], rhs, moved, resolution, pose) < _CONVERGED:
                break
        _project(level, pixel_size, xs, ys, pose, pixels, fractions)
        _sample_gradients_and_grey(level, pixels, fractions, len(xs), sampled)
        _mark_inside(level, pixels, len(xs), sampled[_INSIDE])
        _measure(points, first, last, sampled, pose, measures[row])


@kernel
def _project(
    level: Array, size: float, xs: Array, ys: Array, pose: Array, pixels: Array, fractions: Array
) -> None:
    """Fill in each point's pixel (row, column) on the level, and its bilinear weights."""
    x, y = f32(pose[0] / size + 0.5), f32(pose[1] / size + 0.5)  # the padding, less half a pixel
    a, b, c, d = f32(pose[2] / size), f32(pose[3] / size), f32(pose[4] / size), f32(pose[5] / size)
    height, width = level.shape[:2]
    rows, columns, rights, downs = pixels[0], pixels[1], fractions[0], fractions[1]
    for p in range(len(xs)):
        u = x + a * xs[p] + b * ys[p]
        _, columns[p], rights[p], _ = bilinear_weights(u, f32(0), height, width)
    for p in range(len(xs)):
        v = y + c * xs[p] + d * ys[p]
        rows[p], _, _, downs[p] = bilinear_weights(f32(0), v, height, width)


@inline
def _sample_contrast(level: Array, pixels: Array, fractions: Array, count: int, out: Array) -> None:
    for p in range(count):
        row, column, right, down = pixels[0, p], pixels[1, p], fractions[0, p], fractions[1, p]
        out[p] = bilinear_sample(level, row, column, right, down, features.CONTRAST)


@inline
def _sample_gradients_and_grey(
    level: Array, pixels: Array, fractions: Array, count: int, out: Array
) -> None:
    for p in range(count):
        row, column, right, down = pixels[0, p], pixels[1, p], fractions[0, p], fractions[1, p]
        out[_IMAGE_GRAD_X, p] = bilinear_sample(level, row, column, right, down, features.GRAD_X)
        out[_IMAGE_GRAD_Y, p] = bilinear_sample(level, row, column, right, down, features.GRAD_Y)
        out[_IMAGE_GREY, p] = bilinear_sample(level, row, column, right, down, features.GREY)


@inline
def _mark_inside(level: Array, pixels: Array, count: int, out: Array) -> None:
    """Fill in 1 for the points inside the image, and 0 for those that touch the level's padding."""
    last_row, last_column = np.uint32(level.shape[0] - 2), np.uint32(level.shape[1] - 2)
    rows, columns = pixels[0], pixels[1]
    for p in range(count):
        inside = (rows[p] > 0) & (rows[p] < last_row) & (columns[p] > 0)
        out[p] = f32(inside & (columns[p] < last_column))


@kernel
def _fill_rhs(
    points: Array, first: int, last: int, image: Array, inside: Array, rhs: Array
) -> None:
    """Fill in the right-hand side of the normal equations, Σ w J (image / gain - template)."""
    xs, ys = points[X, first:last], points[Y, first:last]
    weights, template = points[CONTRAST_WEIGHT, first:last], points[CONTRAST, first:last]
    slopes_x, slopes_y = points[CONTRAST_DX, first:last], points[CONTRAST_DY, first:last]
    cross, image_energy, template_energy = f32(0), f32(_EPSILON), f32(_EPSILON)
    for p in range(len(xs)):
        weight = weights[p] * inside[p]
        cross += weight * image[p] * template[p]
        image_energy += weight * image[p] * image[p]
        template_energy += weight * template[p] * template[p]
    gain = max(cross / template_energy, _MIN_GAIN_NCC * math.sqrt(image_energy / template_energy))
    inverse_gain = f32(1 / gain)
    dx = dy = xx = xy = yx = yy = f32(0)
    for p in range(len(xs)):
        residual = weights[p] * inside[p] * (image[p] * inverse_gain - template[p])
        rx, ry = residual * slopes_x[p], residual * slopes_y[p]
        dx, xx, xy = dx + rx, xx + rx * xs[p], xy + rx * ys[p]
        dy, yx, yy = dy + ry, yx + ry * xs[p], yy + ry * ys[p]
    rhs[0], rhs[1] = dx, dy  # shift
    rhs[2], rhs[3] = xx + yy, xy - yx  # scale and angle
    rhs[4], rhs[5] = xx - yy, xy + yx  # aspect ratio and shear


@kernel
def _step(
    inverse: Array, penalties: Array, rhs: Array, moved: Array, resolution: int, pose: Array
) -> float:
    """Solve for a step, clip it to one template pixel, and compose `pose` with its inverse.

    `moved` (6,) accumulates the change of the parameters. Returns the step's unclipped length.
    """
    step = np.zeros(6)
    for i in range(6):
        for j in range(6):
            step[i] += inverse[i, j] * (rhs[j] + penalties[j] * moved[j])
    squared = step[0] ** 2 + step[1] ** 2 + _SHAPE_WEIGHT * np.sum(step[2:] ** 2)
    length = resolution * math.sqrt(squared)
    step /= max(length, 1)
    moved -= step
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
def _measure(points: Array, first: int, last: int, sampled: Array, pose: Array, out: Array) -> None:
    sums, outline = _gradient_sums(points, first, last, sampled, pose)
    out[GRADIENT_NCC] = _sector_ncc(sums, 0, SECTORS)
    best = -1.0
    for sector in range(SECTORS):
        best = max(best, _sector_ncc(sums, sector, _PARTIAL_SECTORS))
    out[PARTIAL_NCC], out[OUTLINE_AGREEMENT] = best, outline
    out[GREY_NCC], out[IN_IMAGE] = _grey_ncc(points, first, last, sampled)


@inline
def _gradient_sums(
    points: Array, first: int, last: int, sampled: Array, pose: Array
) -> tuple[Array, float]:
    """Each sector's cross term and two energies (SECTORS, 3), and OUTLINE_AGREEMENT.

    Both need the image's gradients rotated into the template's frame, so they share one loop.
    """
    angle = math.atan2(pose[3] - pose[4], pose[2] + pose[5])
    cos, sin = f32(math.cos(angle)), f32(math.sin(angle))
    sums, outline = np.zeros((SECTORS, 3)), f32(0)
    for sector in range(SECTORS):
        low, high = (last - first) * sector // SECTORS, (last - first) * (sector + 1) // SECTORS
        start, stop = first + low, first + high
        weights = points[GRADIENT_WEIGHT, start:stop]
        tx, ty = points[GRAD_X, start:stop], points[GRAD_Y, start:stop]
        edge_cos, edge_sin = points[OUTLINE_COS, start:stop], points[OUTLINE_SIN, start:stop]
        image_x, image_y = sampled[_IMAGE_GRAD_X, low:high], sampled[_IMAGE_GRAD_Y, low:high]
        inside = sampled[_INSIDE, low:high]
        cross, image_energy, template_energy = f32(0), _GRADIENT_FLOOR, _GRADIENT_FLOOR
        for p in range(high - low):
            x, y = cos * image_x[p] - sin * image_y[p], sin * image_x[p] + cos * image_y[p]
            weight = weights[p] * inside[p]
            cross += weight * (x * tx[p] + y * ty[p])
            image_energy += weight * (x * x + y * y + _GRADIENT_FLOOR)
            template_energy += weight * (tx[p] * tx[p] + ty[p] * ty[p])
            outline += inside[p] * (edge_cos[p] * (x * x - y * y) + f32(2) * edge_sin[p] * x * y)
        sums[sector, 0], sums[sector, 1], sums[sector, 2] = cross, image_energy, template_energy
    return sums, outline


@kernel
def _sector_ncc(sums: Array, first: int, count: int) -> float:
    """The NCC of the gradients over `count` adjacent sectors."""
    cross = image_energy = template_energy = 0.0
    for step in range(count):
        sector = (first + step) % SECTORS
        cross += sums[sector, 0]
        image_energy += sums[sector, 1]
        template_energy += sums[sector, 2]
    return cross / math.sqrt(image_energy * template_energy)


@inline
def _grey_ncc(points: Array, first: int, last: int, sampled: Array) -> tuple[float, float]:
    """GREY_NCC over the points inside the image, and IN_IMAGE."""
    image, inside = sampled[_IMAGE_GREY], sampled[_INSIDE]
    weights, template = points[GREY_WEIGHT, first:last], points[GREY, first:last]
    offset = image[(last - first) // 2]  # subtracted, so that float32 keeps the variance
    whole, total = f32(0), f32(_EPSILON)
    image_sum = template_sum = cross = image_energy = template_energy = f32(0)
    for p in range(last - first):
        weight, grey = weights[p] * inside[p], image[p] - offset
        whole, total = whole + weights[p], total + weight
        image_sum, template_sum = image_sum + weight * grey, template_sum + weight * template[p]
        cross += weight * grey * template[p]
        image_energy += weight * (grey * grey + _GREY_FLOOR)
        template_energy += weight * (template[p] * template[p] + _GREY_FLOOR)
    variances = (image_energy - image_sum**2 / total) * (template_energy - template_sum**2 / total)
    covariance = cross - image_sum * template_sum / total
    return covariance / math.sqrt(max(variances, _EPSILON)), min(total / whole, 1)
