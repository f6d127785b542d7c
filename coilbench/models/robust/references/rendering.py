"""A reference's features at a working resolution.

The features near an object's contour depend on its background, which is unknown. So the reference
is composited over several plain backgrounds, and the features are computed on each composite.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.features import feature_map
from coilbench.models.robust.geometry import FRAME_SIDE, FRAME_UNIT
from coilbench.models.robust.references.reference import ANY_BACKGROUND, Reference
from coilbench.models.robust.settings import RobustSettings
from coilbench.picture import Array

_BACKGROUND_OFFSETS = (40, 110)  # grey levels from an object to a darker or lighter background


class RenderedReference:
    """A reference, resampled so that its √area is about `resolution` pixels.

    grey, mask : float32 (side, side)
    features : float32 (backgrounds, side, side, 4), the `feature_map` of each composite
    sqrt_area : in these pixels; it differs from `resolution` as the side is rounded
    """

    def __init__(self, reference: Reference, resolution: int, settings: RobustSettings) -> None:
        side = round(FRAME_SIDE * resolution / FRAME_UNIT)
        mask = reference.mask / f32(255)
        grey = reference.picture.grey * (mask if reference.segmented else f32(1))
        layers = cv2.resize(np.dstack([grey, mask]), (side, side), interpolation=cv2.INTER_AREA)
        grey, mask = cv2.split(layers)
        composites = [grey + f32(g) * (1 - mask) for g in _background_greys(reference, settings)]
        # Side by side, the composites need only one call. The frame's margin keeps them apart.
        strip = feature_map(np.hstack(composites), settings)
        self.features = strip[1:-1, 1:-1].reshape(side, -1, side, 4).swapaxes(0, 1)
        self.grey = grey / np.maximum(mask, 1e-3) if reference.segmented else grey
        self.mask, self.sqrt_area = mask, side * FRAME_UNIT / FRAME_SIDE

    def mean_feature(self, channel: int) -> Array:
        """(side, side): one channel of the features, averaged over the backgrounds."""
        return sum(self.features[..., channel]) / f32(len(self.features))

    def masked_feature(self, channel: int) -> Array:
        """(side, side): `mean_feature`, set to zero outside the mask."""
        return self.mean_feature(channel) * self.mask


def _background_greys(reference: Reference, settings: RobustSettings) -> Sequence[float]:
    """The grey levels to composite a reference over. They may lie outside 0 to 255."""
    if reference.background == ANY_BACKGROUND:
        return settings.backdrop_greys if reference.segmented else (0,)
    mean = float(np.average(reference.picture.grey, weights=reference.mask))
    return [mean + reference.background * offset for offset in _BACKGROUND_OFFSETS]
