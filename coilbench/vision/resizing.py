"""Resizing images: by area averaging where they shrink, and bicubically where they grow."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray


def resize(image: NDArray, width: int, height: int) -> NDArray:
    """The image at this size, which is at least one pixel each way."""
    shrinks = width * height < image.shape[0] * image.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return cv2.resize(image, (max(width, 1), max(height, 1)), interpolation=method)


def rescale(image: NDArray, factor: float) -> NDArray:
    """The image `factor` times as large, with each side rounded to whole pixels."""
    return resize(image, round(image.shape[1] * factor), round(image.shape[0] * factor))


def limit_side(image: NDArray, side: float) -> NDArray:
    """The image, reduced if its longer side exceeds `side` pixels."""
    factor = side / max(image.shape[:2])
    return rescale(image, factor) if factor < 1 else image


def downsample(image: NDArray, step: float) -> NDArray:
    """The image in pixels that are each `step` of its own wide. A `step` below 1 enlarges it.

    Unlike with `rescale`, coordinates divide by exactly `step`, as no side is stretched to fit.
    """
    if step == 1:
        return image
    if step > min(image.shape[:2]):
        below, beside = (max(0, math.ceil(step) - n) for n in image.shape[:2])
        image = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    method = cv2.INTER_AREA if step > 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=1 / step, fy=1 / step, interpolation=method)


def resize_mask(mask: NDArray, width: int, height: int) -> NDArray:
    """A bool mask at this size, interpolated bilinearly."""
    return cv2.resize(mask.astype(np.float32), (width, height)) > 0.5
