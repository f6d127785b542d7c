"""The input of the sliding-window scan: an image's local contrast, on one level for each size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coilbench.compute.compiled import f32
from coilbench.models.robust.features import FeaturePyramid, local_contrast
from coilbench.models.robust.settings import RobustSettings
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.resizing import downsample

MIN_EDGE_CONTRAST = 0.18  # the local contrast above which a pixel counts as an edge pixel
_BORDER_MARGIN = 0.1  # object units; an object's centre must lie this far inside the image


def window_side(settings: RobustSettings) -> int:
    """The side of the scan's window in pixels, which is even."""
    return 2 * round(settings.scan_window * settings.scan_resolution / 2)


def window_covariance(clutter: Sequence[Array], settings: RobustSettings) -> Array:
    """(side², side²): the covariance of scan windows in grey images of clutter, at three scales."""
    side, windows = window_side(settings), []
    for index, grey in enumerate(clutter):
        contrast = local_contrast(downsample(grey.astype(f32), 2.5 + index % 3), settings)
        windows.append(sliding_window_view(contrast, (side, side))[::3, ::3].reshape(-1, side**2))
    samples = np.concatenate(windows)
    return samples.T @ samples / len(samples)


@dataclass(frozen=True)
class ScanLevel:
    """An image, resampled so that objects of one size and angle fit the scan's window upright.

    sqrt_area, angle : of those objects in the image
    contrast : float32 (1, h + side, w + side), the local contrast, padded by half a window
    allowed : bool (h + 1, w + 1), the pixel corners at which to centre a window
    origin : (2,), the level's top left corner in the image
    """

    sqrt_area: float
    angle: float
    contrast: Array
    allowed: Array
    origin: Array

    @classmethod
    def build(cls, features: FeaturePyramid, sqrt_areas: Array, angle: float) -> list["ScanLevel"]:
        """One level for each of the √areas (n,), for objects at `angle` degrees."""
        settings, pyramid, levels = features.settings, features.rotated(angle), []
        padding = [window_side(settings) // 2] * 4
        for sqrt_area in sqrt_areas.tolist():
            pixel_size = sqrt_area / settings.scan_resolution
            contrast = local_contrast(pyramid.level(pixel_size), settings)
            padded = cv2.copyMakeBorder(contrast, *padding, cv2.BORDER_CONSTANT)
            allowed = pyramid.inside(contrast, pixel_size, _BORDER_MARGIN * sqrt_area)
            levels.append(cls(sqrt_area, angle, padded[None], allowed, pyramid.origin))
        return levels

    def with_edges(self, side: int, min_edge_pixels: float) -> "ScanLevel":
        """Allow only the windows, `side` pixels wide, that hold enough edge pixels."""
        edges = (np.abs(self.contrast[0]) > MIN_EDGE_CONTRAST).view(np.uint8)
        counts = cv2.boxFilter(edges, cv2.CV_16U, (side, side), normalize=False)
        rows, columns = self.allowed.shape
        enough = counts[side // 2 :, side // 2 :][:rows, :columns] >= min_edge_pixels
        return replace(self, allowed=self.allowed & enough)

    def near(self, pose: Array, radius: int, resolution: int) -> "ScanLevel":
        """Allow only the windows within `radius` of the level's pixels from a pose's centre."""
        offset = (pose[:2] - self.origin) @ rotation_matrix(self.angle)
        centre = np.rint(offset * resolution / self.sqrt_area).astype(int)
        y, x = np.clip(centre[::-1], 0, np.subtract(self.allowed.shape, 1))
        allowed = np.zeros_like(self.allowed)
        allowed[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1] = True
        return replace(self, allowed=allowed)
