"""Segmenting references with the backbone, and telling scans from photos.

The segmentation itself is in `coilbench.vision.segmentation.photos`.
"""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.models.dino.tokens import normalised
from coilbench.picture import Array
from coilbench.vision.resizing import resize
from coilbench.vision.segmentation.photos import segment_boxed_photo, segment_photo, to_working_size
from coilbench.vision.segmentation.regions import border_mask

LAYERS = (9, 12)
"""Deeper layers than the detector's: these separate whole objects, and those their parts."""

ReferenceKind = Literal["auto", "whole", "photo"]

_CLASS_TOKEN_GRID = 11  # patches along each side of an image whose class token is taken

# The terms of `scan_score`
_NEUTRAL_SIMILARITY = 0.02
_NEUTRAL_ALIGNMENT, _ALIGNMENT_WEIGHT = 0.05, 0.6
_BARE_MARGIN_DETAIL, _BARENESS_WEIGHT = 0.135, 0.06  # a margin with less relative detail is bare


@dataclass(frozen=True)
class TokenSegmenter:
    """Segments the references that have no mask.

    backbone : one that returns `LAYERS`
    scan_direction : the mean `class_token` of generated prints, less that of composed photos
    """

    backbone: Backbone
    scan_direction: Array

    def scan_score(self, pixels: Array) -> float:
        """Score how much a uint8 (h, w, 3) RGB image looks like a scan or a flat design.

        Three things raise the score: a class token that is nearer to generated prints than to
        composed photos, edges that are aligned with both axes, and a margin that is not bare.

        Returns a value within about ±0.2, which is positive for a scan and negative for a photo.
        """
        grey = cv2.GaussianBlur(to_working_size(pixels).mean(axis=2), (0, 0), 0.8)
        dy, dx = np.abs(np.gradient(grey))
        magnitude = np.hypot(dy, dx)
        aligned = min(magnitude[each < 0.05 * magnitude].sum() for each in (dy, dx))
        alignment = aligned / (magnitude.sum() + 1e-9) - _NEUTRAL_ALIGNMENT
        detail = np.minimum(dy, dx) ** 2 + 1e-6  # low for a desk's grain, which runs one way
        margin = border_mask(grey.shape, (len(grey) // 7, grey.shape[1] // 7))
        margin_detail = detail[margin].mean() / detail[~margin].mean()
        bareness = max(np.log(_BARE_MARGIN_DETAIL / (margin_detail + 0.02)), 0)
        similarity = class_token(pixels, self.backbone) @ self.scan_direction - _NEUTRAL_SIMILARITY
        return float(similarity + _ALIGNMENT_WEIGHT * alignment - _BARENESS_WEIGHT * bareness)

    def segment(self, pixels: Array, is_scan: bool) -> Array:
        """Return the bool (h, w) mask of an RGB reference's object; see `segment_photo`."""
        return segment_photo(pixels, is_scan, self._tokens)

    def segment_box(self, pixels: Array, box_mask: Array, prior: Array | None = None) -> Array:
        """Return the bool (h, w) mask of a boxed object; see `segment_boxed_photo`."""
        return segment_boxed_photo(pixels, box_mask, self._tokens, prior)

    def _tokens(self, pixels: Array, rows: int, columns: int) -> Array:
        patch_size = self.backbone.patch_size
        return self.backbone.patch_tokens(resize(pixels, columns * patch_size, rows * patch_size))


def class_token(pixels: Array, backbone: Backbone) -> Array:
    """An RGB image's class token in the backbone's last layer, scaled to unit length."""
    side = _CLASS_TOKEN_GRID * backbone.patch_size
    return normalised(backbone.embed([resize(pixels, side, side)])[0, -1, 0])
