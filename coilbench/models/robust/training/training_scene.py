"""An unsegmented training image, and the best match that has been found in it so far."""

import numpy as np

from coilbench.models.robust.alignment.templates import RIGID
from coilbench.models.robust.features import FeaturePyramid
from coilbench.models.robust.geometry import sqrt_areas_of
from coilbench.models.robust.proposals.scan_level import ScanLevel
from coilbench.models.robust.references.reference import Reference
from coilbench.models.robust.settings import RobustSettings
from coilbench.models.scene.pyramid import geometric_scales
from coilbench.picture import Array, Picture

_MAX_SHORTER_SIDE = 224  # pixels; larger scenes are reduced
_CONFIDENT_NCC = 0.55  # after such a match, the scene is searched only around it,
_CONFIDENT_SIZE_RATIO = 1.2  # and only within this factor of its size
_LEVEL_SLACK = 0.03  # in log size; a level this close to a range of sizes counts as inside it


class TrainingScene:
    """A cluttered image that shows one object somewhere.

    angle : the object's angle, or None if it is unknown
    view : the index of the training example

    reference, pose, ncc : the best match so far, and its GRADIENT_NCC
    used : whether the scene has been a seed's anchor, or has gone into a reference
    """

    def __init__(
        self, picture: Picture, angle: float | None, view: int, settings: RobustSettings
    ) -> None:
        longer_side = round(_MAX_SHORTER_SIDE * max(picture.grey.shape) / min(picture.grey.shape))
        small = Picture(picture.grey, zoom=picture.zoom).shrunk(longer_side)
        self.grey, self.zoom, self.angle, self.view = small.grey, small.zoom, angle, view
        self.angle_stiffness = 0.0 if angle is None else RIGID
        self.features = FeaturePyramid(self.grey, settings)
        self.side = min(self.grey.shape)
        self.reference: Reference | None = None
        self.pose, self.ncc, self.used = np.zeros(6), 0.0, False
        low, high = settings.train_size_range
        self._sqrt_areas = geometric_scales(low * self.side, high * self.side, settings.scale_step)
        self._levels: dict[float, ScanLevel] = {}

    def relative_size(self, poses: Array) -> Array:
        """The √areas of poses (..., 6), as fractions of the scene's shorter side."""
        return sqrt_areas_of(poses) / self.side

    def mark_used(self, pose: Array, ncc: float) -> None:
        """Record that the scene has gone into a new reference, which lies at `pose` in it."""
        self.used, self.pose, self.ncc = True, pose, max(self.ncc, ncc)

    def levels(self, low: float, high: float) -> list[ScanLevel]:
        """The scan levels for this range of relative sizes, or those around a confident match."""
        if self.ncc < _CONFIDENT_NCC:
            return self._levels_between(low, high)
        size = float(self.relative_size(self.pose))
        resolution = self.features.settings.scan_resolution
        levels = self._levels_between(size / _CONFIDENT_SIZE_RATIO, size * _CONFIDENT_SIZE_RATIO)
        return [level.near(self.pose, resolution // 3, resolution) for level in levels]

    def _levels_between(self, low: float, high: float) -> list[ScanLevel]:
        """The levels in a range, or else the nearest to it. Each is built once."""
        clipped = np.clip(self._sqrt_areas, low * self.side, high * self.side)
        distances = np.abs(np.log(clipped / self._sqrt_areas))
        wanted = self._sqrt_areas[distances <= distances.min() + _LEVEL_SLACK].tolist()
        if missing := [sqrt_area for sqrt_area in wanted if sqrt_area not in self._levels]:
            built = ScanLevel.build(self.features, np.array(missing), self.angle or 0)
            self._levels.update(zip(missing, built, strict=True))
        return [self._levels[sqrt_area] for sqrt_area in wanted]
