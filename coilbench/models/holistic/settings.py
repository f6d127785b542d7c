"""The settings of `Holistic`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from coilbench.checks.settings import Between, Count, Positive, UnitInterval
from coilbench.models.holistic.background import BackgroundDensity, DensityKind
from coilbench.models.holistic.estimate import RegionShape
from coilbench.models.scene.estimator import Scale
from coilbench.picture import Array


@dataclass(eq=False, repr=False, kw_only=True)
class HolisticSettings:
    """A base class of the model, so that the stages can read its settings without importing it.

    The densities:

    density : "kernel" keeps every training image as a reference, and "mixture" keeps up to
        `mixture_size` means for each class. "auto" is "kernel" for views and "mixture" for EM.
    region : the object's region I₁. It is the "square" or the "rectangle" around the object, or the
        rectangle "inscribed" in it, which holds none of the training images' background.
    side : the number of cells along a reference's side
    background, background_bins : the kind of background density, and a histogram's number of bins
    background_from : estimate it from the "training" images, or from each "scene"'s own border
    variance_floor, background_floor : the minimum σ₁² and σ₀², in squared grey levels

    Training:

    training : "views" segments each object from a plain background, and "em" needs no segmentation.
        "auto" takes views if more than half of each class's images can be segmented.
    init : EM starts from a "constant" grey, or from a few "segmented" objects
    train_scale : whether EM must "search" each object's size, or the size is "known"
    train_size_range : the spans that EM searches, as shares of a scene's shorter side
    max_rounds : EM's limit on the rounds that use all the scenes

    The search:

    scale_range : the smallest and largest object, relative to its size in training
    coarse_side : the number of cells along a reference's side in the scan
    components : the scan's number of principal components, or None for all. It doubles where the
        angle is searched.
    scale_step, angles : the factor between the scan's scales, and its number of angles
    beam : the scan skips a window whose upper bound is below this share of the best score so far
    candidates : the number of the scan's results that are refined
    """

    scale_range: Sequence[Scale] = (0.3, 2.0)
    training: Literal["auto", "views", "em"] = "auto"
    density: Literal["auto", "kernel", "mixture"] = "auto"
    mixture_size: Count = 64
    region: RegionShape = "square"
    init: Literal["constant", "segmented"] = "constant"
    train_scale: Literal["search", "known"] = "search"
    train_size_range: Sequence[Annotated[float, Between(0.05, 1.5)]] = (0.35, 0.9)
    max_rounds: Count = 8
    background: DensityKind = "gaussian"
    background_bins: Annotated[int, Between(1, 256)] = 32
    background_from: Literal["training", "scene"] = "training"
    variance_floor: Positive = 100.0
    background_floor: Positive = 400.0
    side: Annotated[int, Between(4, 128)] = 32
    coarse_side: Annotated[int, Between(4, 128)] = 12
    components: Count | None = 32
    scale_step: Annotated[float, Between(1.01, 2)] = 1.12
    angles: Annotated[int, Between(2, 360)] = 24
    beam: UnitInterval = 0.8
    candidates: Count = 96

    def background_density(self, counts: Array) -> BackgroundDensity:
        """Fit the chosen kind of background density to a histogram (256,)."""
        floor, bins = self.background_floor, self.background_bins
        return BackgroundDensity.estimate(counts, self.background, floor, bins)
