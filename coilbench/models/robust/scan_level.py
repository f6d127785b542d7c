"""A scene as the scan sees it: windows of local contrast, on one level for each girth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coilbench.compute.compiled import f32
from coilbench.models.robust.features import SceneFeatures, local_contrast
from coilbench.models.robust.settings import Settings
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.resizing import downsample

_BORDER = 0.1  # of its girth: how far inside the scene an object's centre must lie

FLAT = 0.18
"""The local contrast of the faintest edge that is worth a scan."""


def window_side(settings: Settings) -> int:
    """The scan window's side in pixels, which is even."""
    return 2 * round(settings.scan_window * settings.scan_resolution / 2)


def window_covariance(scenes: Sequence[Array], settings: Settings) -> Array:
    """(side², side²): the covariance of scan windows in grey scenes."""
    side, windows = window_side(settings), []
    for number, grey in enumerate(scenes):
        contrast = local_contrast(downsample(grey.astype(f32), 2.5 + number % 3), settings)
        windows.append(sliding_window_view(contrast, (side, side))[::3, ::3].reshape(-1, side**2))
    samples = np.concatenate(windows)
    return samples.T @ samples / len(samples)


@dataclass(frozen=True)
class ScanLevel:
    """A scene's local contrast for objects of one girth, with what `Bank.scan` needs."""

    girth: float
    angle: float
    channels: Array
    allowed: Array
    origin: Array

    @classmethod
    def all_of(cls, scene: SceneFeatures, girths: Array, angle: float) -> list["ScanLevel"]:
        """One level for each girth, turned so that an object at `angle` stands upright."""
        settings, pyramid, levels = scene.settings, scene.turned_by(angle), []
        for girth in girths.tolist():
            cell = girth / settings.scan_resolution
            contrast = local_contrast(pyramid.level(cell), settings)
            padded = cv2.copyMakeBorder(
                contrast, *[window_side(settings) // 2] * 4, cv2.BORDER_CONSTANT
            )
            allowed = pyramid.inside(contrast, cell, _BORDER * girth)
            levels.append(cls(girth, angle, padded[None], allowed, pyramid.origin))
        return levels

    def lively(self, side: int, least: float) -> "ScanLevel":
        """With only the windows, `side` wide, that hold `least` pixels of edges or more."""
        edges = (np.abs(self.channels[0]) > FLAT).view(np.uint8)
        counts = cv2.boxFilter(edges, cv2.CV_16U, (side, side), normalize=False)
        rows, columns = self.allowed.shape
        enough = counts[side // 2 :, side // 2 :][:rows, :columns] >= least
        return replace(self, allowed=self.allowed & enough)

    def near(self, pose: Array, reach: int, resolution: int) -> "ScanLevel":
        """The level with only the windows within `reach` pixels of a pose's centre allowed."""
        column, row = np.rint(
            (pose[:2] - self.origin) @ rotation_matrix(self.angle) * resolution / self.girth
        )
        rows, columns = self.allowed.shape
        allowed = np.zeros_like(self.allowed)
        row, column = min(max(int(row), 0), rows - 1), min(max(int(column), 0), columns - 1)
        allowed[
            max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1
        ] = True
        return replace(self, allowed=allowed)
