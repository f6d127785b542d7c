"""The model of a plain background: its colour and noise are estimated on the image's border."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from coilbench.picture import Array
from coilbench.vision.segmentation.regions import border_mask

MIN_CONTRAST = 13
"""The grey levels by which an object must differ from a shaded background that has little noise."""

THIN_BORDER = 2, 2
"""The depth of the border, in rows and columns, of an image that is about 200 pixels long."""

_MIN_BORDER_INLIERS = 0.5  # a large object may cover the rest of the border
_FIT_ITERATIONS = 6
_MAD_TO_SIGMA = 1.48  # converts a median absolute deviation to a standard deviation
_UNIFORM_MIN_CONTRAST = 10  # grey levels, to which twice the noise is added
_UNIFORM_MAX_NOISE = 4  # grey levels, within which three quarters of the border must lie


@dataclass(frozen=True)
class PlainBackground:
    """An image's plain background, and how far each pixel is from it.

    `shaded` estimates one as a camera sees it, and `uniform` one of a single colour.

    colour : (channels,), the background's mean colour
    distance : (h, w), each pixel's distance from the background's colour there, in grey levels
    threshold : the largest distance that counts as noise
    """

    colour: Array
    distance: Array
    threshold: float

    @cached_property
    def foreground(self) -> Array:
        """bool (h, w): the pixels that differ from the background by more than its noise."""
        return self.distance > self.threshold

    @classmethod
    def shaded(cls, image: Array, sigmas: float, blur_first: bool) -> "PlainBackground | None":
        """Estimate a background whose colour may change smoothly across the image.

        The distance is the root mean square over the channels, after a slight blur against noise.

        image : (h, w) or (h, w, channels), in grey levels
        sigmas : the threshold in standard deviations of the noise, if that exceeds `MIN_CONTRAST`
        blur_first : fit the background, and measure its noise, after the blur and not before it

        Returns None if the border is not plain.
        """
        squares, noises, colour = np.zeros(image.shape[:2], np.float32), [], []
        for channel in np.moveaxis(np.atleast_3d(image).astype(np.float32), 2, 0):
            blurred = cv2.GaussianBlur(channel, (0, 0), 0.5)
            fitted = _fit_surface(blurred if blur_first else channel)
            if fitted is None:
                return None
            surface, noise = fitted
            squares += (blurred - surface) ** 2
            noises.append(noise)
            colour.append(surface.mean())
        threshold = max(MIN_CONTRAST, sigmas * float(np.mean(noises)))
        return cls(np.array(colour), np.sqrt(squares / len(colour)), threshold)

    @classmethod
    def uniform(cls, image: Array) -> "PlainBackground | None":
        """Estimate a background of a single colour, as in a catalogue picture or a scan.

        This is stricter than `shaded`, which also accepts an unevenly lit table top. The distance
        is the largest difference in any channel.

        image : (h, w, channels) in grey levels, about 200 pixels long

        Returns None if the border is not of one colour.
        """
        border = border_mask(image.shape, THIN_BORDER)
        colour = np.median(image[border], axis=0)
        distance = np.abs(image - colour).max(axis=2)
        noise = np.quantile(distance[border], 0.75)
        if noise > _UNIFORM_MAX_NOISE:
            return None
        return cls(colour, distance, _UNIFORM_MIN_CONTRAST + 2 * noise)


def _fit_surface(channel: Array) -> tuple[Array, float] | None:
    """Fit a quadratic surface to the border of a float32 (h, w) image, by trimmed least squares.

    Returns the surface (h, w) and the inliers' standard deviation, or None if they are too few.
    """
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype="f4") for n in channel.shape), indexing="ij")
    terms = np.array([np.ones_like(x), x, y, x * x, y * y, x * y])
    border = border_mask(channel.shape)
    values, design = channel[border], np.column_stack([term[border] for term in terms])
    # The first inliers are the pixels near the mode of the border's smoothed histogram.
    counts = np.convolve(np.bincount(values.astype(int), minlength=256), np.ones(9), "same")
    inliers = np.abs(values - counts.argmax()) <= 8
    ridge = np.diag([1e-6, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3]) * len(values)
    for _ in range(_FIT_ITERATIONS):
        kept = design[inliers].astype(float)
        weights = np.linalg.solve(kept.T @ kept + ridge, kept.T @ values[inliers])
        residuals = np.abs(values - design @ weights)
        noise = _MAD_TO_SIGMA * float(np.median(residuals[inliers]))
        inliers = residuals <= np.clip(3 * noise, 4, 12)
    if inliers.mean() < _MIN_BORDER_INLIERS:
        return None
    return np.tensordot(weights.astype("f4"), terms, 1), noise
