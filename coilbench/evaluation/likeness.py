"""Whether two images show the same view: a copy, or another shot of one burst.

One is laid over the other, its exposure is matched, and what differs most in any one place
decides. A measure over the whole image would miss a small part that moved on a large bench. The
constants were chosen on COIL-100's views, and on simulated bursts of those and of real photos.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Picture

SIDE = 64
_MOST_SHIFT, _MOST_STRETCH = SIDE / 6, 0.12
_MOST_NOISE, _MOST_TINT = 2.0, 60.0  # greys

_INNER = np.pad(np.ones((SIDE - 10, SIDE - 10), np.float32), 5)
_WINDOW = np.sqrt(np.outer(np.hanning(SIDE), np.hanning(SIDE)), dtype=np.float32)
_Y, _X = np.indices((SIDE, SIDE), np.float32) - (SIDE - 1) / 2
_CENTRE = np.array([(SIDE - 1) / 2, (SIDE - 1) / 2, 1])
_CORNERS = np.array([[1, 1, 3, 3], [1, 3, 1, 3], [4 / SIDE] * 4]) * SIDE / 4


@dataclass(frozen=True)
class Thumbnail:
    """pixels : uint8 (SIDE, SIDE, 3), smoothed so that fine print does not alias as it shifts
    frame : the image's height and width
    """

    pixels: Array
    frame: tuple[int, ...]

    @classmethod
    def of(cls, picture: Picture) -> "Thumbnail":
        double = cv2.resize(picture.rgb, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_AREA)
        pixels = cv2.resize(_blur(double, 0.7), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        return cls(pixels, picture.extent[::-1])

    def signature(self) -> Array:
        """The coarse spectrum, of unit length. Shifts and exposure hardly change it."""
        grey = _grey(self.pixels)
        spectrum = np.abs(np.fft.rfft2((grey - grey.mean()) * _WINDOW))
        low = np.sqrt(spectrum[np.r_[-10:11], :11], dtype=np.float32).ravel()
        return low / (np.linalg.norm(low) + 1e-9)


def same_view(first: Thumbnail, second: Thumbnail) -> bool:
    """Whether two images differ by no more than noise, exposure and a hand's shake."""
    darker, brighter = sorted((first.pixels, second.pixels), key=lambda pixels: int(pixels.sum()))
    warp = _alignment(_grey(brighter), _grey(darker))
    if warp is None:
        return False
    shift, resized = np.abs(warp @ _CENTRE - _CENTRE[:2]).max(), first.frame != second.frame
    if shift < 1 and not resized:  # then a change of shape is the object's own
        warp = _rigid(warp, first.frame)
    laid, shared = _warped(darker, warp, cv2.INTER_CUBIC), _shared(warp)
    gain = (brighter[shared].mean() + 1) / (laid[shared].mean() + 1)
    # A turntable's camera stands still, so each sign of another shot allows for more: a camera
    # that moved adds parallax, another exposure other clipping, and resampling jagged edges.
    signs = 0.15 * min(shift, 3) + 10 * max(0, gain - 1.05) + 1.25 * resized
    alike = _worst_difference(laid, brighter, shared) < 0.8 + min(signs, 1.4)
    return alike and _same_hues(np.minimum(laid * gain, 255), brighter, shared)


def _same_hues(image: Array, model: Array, shared: Array) -> bool:
    """Whether no place has another colour than white balance explains.

    A grey copy has none to compare.
    """
    pair = image.astype(np.float32), model.astype(np.float32)
    ours, theirs = (each[..., ::2] - each[..., 1:2] for each in pair)
    if not (ours.any() and theirs.any()):
        return True
    return bool(np.abs(_blur(ours - theirs, 2))[shared].max() < _MOST_TINT)


def _worst_difference(image: Array, model: Array, shared: Array) -> float:
    """The largest local difference in detail, in units of what noise and resampling explain."""
    grey, exposed = _grey(model), _exposed_like(image, model, shared)
    raw = cv2.cvtColor(model - exposed, cv2.COLOR_RGB2GRAY) * shared
    smooth = _blur(raw, 0.8)
    noise = min(np.abs(raw - smooth)[shared].mean(), _MOST_NOISE)
    defocus = cv2.Laplacian(grey, -1) * shared
    focused = smooth - defocus * (defocus * smooth).sum() / ((defocus**2).sum() + 1e-6)
    detail = focused - _blur(focused, 2)  # less any change in the lighting
    edges = cv2.dilate(cv2.magnitude(*_slopes(grey)), None)
    lift = np.abs(cv2.cvtColor(exposed - image, cv2.COLOR_RGB2GRAY))
    explained = 0.3 + 2 * noise + 0.01 * grey[shared].std() + 0.05 * edges + 0.04 * lift
    return float(np.sqrt(_blur((detail / explained) ** 2 * shared, 2).max()))


def _alignment(fixed: Array, moving: Array) -> Array | None:
    """The (2, 3) warp from `fixed` to `moving`, or None if it is more than a hand's shake."""
    shift, _ = cv2.phaseCorrelate(fixed - fixed.mean(), moving - moving.mean(), _WINDOW)
    warp = np.column_stack([np.eye(2), np.multiply(shift, np.abs(shift).max() < _MOST_SHIFT)])
    across, down = _slopes(fixed)
    motions = [across * _X, across * _Y, across, down * _X, down * _Y, down]
    tones = [np.ones_like(fixed), fixed, fixed**2 / 255]
    shared = _shared(warp)
    terms = np.array([term[shared] for term in motions + tones], float)
    solver = np.linalg.inv(terms @ terms.T + np.eye(len(terms)))[:6] @ terms
    spread = fixed[shared].std() + 1e-3
    for _ in range(4):  # Gauss-Newton, in the inverse compositional form
        laid = _warped(moving, warp, cv2.INTER_LINEAR)[shared]
        step = (solver @ laid).reshape(2, 3) * spread / (laid.std() + 1e-3)
        step[:, 2] -= step[:, :2].sum(axis=1) * (SIDE - 1) / 2
        warp = warp @ (np.eye(3) - np.vstack([step, np.zeros(3)]))
    change = warp - np.eye(2, 3)
    small = np.abs(change[:, :2]).max() < _MOST_STRETCH
    return warp if small and np.abs(change @ _CORNERS).max() < _MOST_SHIFT else None


def _rigid(warp: Array, frame: tuple[int, ...]) -> Array:
    """The nearest warp that only shifts, turns and zooms the image."""
    aspect = frame[0] / frame[1]
    zoom, turn = np.trace(warp) / 2, (warp[1, 0] * aspect - warp[0, 1] / aspect) / 2
    linear = np.array([[zoom, -turn * aspect], [turn / aspect, zoom]])
    return np.column_stack([linear, warp @ _CENTRE - linear @ _CENTRE[:2]])


def _exposed_like(image: Array, model: Array, shared: Array) -> Array:
    """`image` with each channel's tones mapped to those of `model`, clipped highlights too."""
    mask, tables = shared.view(np.uint8), []
    for channel in range(3):
        own, wanted = (cv2.calcHist([i], [channel], mask, [256], [0, 256]) for i in (image, model))
        ranks = np.cumsum(own) - own.ravel() / 2
        tables.append(np.interp(ranks, np.r_[0, np.cumsum(wanted)], np.arange(257) - 0.5))
    return cv2.LUT(image, np.dstack(tables).astype(np.float32))


def _shared(warp: Array) -> Array:
    """bool: the pixels that lie well inside both images."""
    return _warped(_INNER, warp, cv2.INTER_NEAREST) * _INNER > 0


def _warped(image: Array, warp: Array, method: int) -> Array:
    flags = method | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, warp, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _grey(image: Array) -> Array:
    return _blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), 0.8)


def _blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _slopes(grey: Array) -> tuple[Array, Array]:
    return cv2.Sobel(grey, -1, 1, 0, scale=1 / 8), cv2.Sobel(grey, -1, 0, 1, scale=1 / 8)
