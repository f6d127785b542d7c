"""An unsegmented training image, and what is known so far of where its object is."""

import numpy as np

from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.references import Reference, girths_of
from coilbench.models.robust.scan_level import ScanLevel
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import RIGID
from coilbench.models.scene.pyramid import geometric_scales
from coilbench.picture import Array, Picture

_SCENE_SIDE = 224  # pixels on the shorter side; larger scenes are reduced
_SURE = 0.55  # the correlation from which a scene is searched only around its object


class TrainingScene:
    """A training image with its features, and the best that is known of its object so far.

    correlation, pose, parent : of the reference that fits it best
    used : whether it has been an anchor, or a member that shows an anchor's view
    """

    def __init__(
        self, picture: Picture, angle: float | None, view: int, settings: Settings
    ) -> None:
        shape = picture.grey.shape
        small = Picture(picture.grey, zoom=picture.zoom).shrunk(
            round(_SCENE_SIDE * max(shape) / min(shape))
        )
        self.grey, self.zoom, self.angle, self.view = small.grey, small.zoom, angle, view
        self.turning = 0.0 if angle is None else RIGID
        self.features = SceneFeatures(self.grey, settings)
        self.side = min(self.grey.shape)
        self.correlation, self.used = 0.0, False
        self.pose = np.zeros(6)
        self.parent: Reference | None = None
        low, high = settings.train_size_range
        self._girths = geometric_scales(low * self.side, high * self.side, settings.scale_step)
        self._levels: dict[float, ScanLevel] = {}

    def keep_if_better(self, reference: Reference, pose: Array, correlation: float) -> None:
        if correlation > self.correlation:
            self.correlation = correlation
            self.pose = pose
            self.parent = reference

    def use(self, pose: Array, correlation: float) -> None:
        """Become a member of a new reference, which lies at `pose` here."""
        self.used = True
        self.pose = pose
        self.correlation = max(self.correlation, correlation)

    def levels(self, low: float, high: float) -> list[ScanLevel]:
        """For girths in this range of shares of the shorter side, or around a sure location."""
        resolution = self.features.settings.scan_resolution
        if self.correlation < _SURE:
            return self._levels_in(low, high)
        share = float(girths_of(self.pose)) / self.side
        levels = self._levels_in(share / 1.2, share * 1.2)
        return [level.near(self.pose, resolution // 3, resolution) for level in levels]

    def _levels_in(self, low: float, high: float) -> list[ScanLevel]:
        distance = np.abs(
            np.log(np.clip(self._girths, low * self.side, high * self.side) / self._girths)
        )
        girths = self._girths[distance <= distance.min() + 0.03].tolist()
        if new := [girth for girth in girths if girth not in self._levels]:
            made = ScanLevel.all_of(self.features, np.array(new), self.angle or 0)
            self._levels.update(zip(new, made, strict=True))
        return [self._levels[girth] for girth in girths]
