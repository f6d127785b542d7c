"""References as weighted points at one resolution, ready to be laid on a scene in any pose."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compiled import f32
from coilbench.models.robust import align
from coilbench.models.robust.features import ACROSS, CONTRAST, DOWN, SceneFeatures, all_features
from coilbench.models.robust.references import FRAME, UNIT, Reference, girths_of
from coilbench.models.robust.settings import Settings
from coilbench.picture import Array

RIGID = 1e4
"""A stiffness that holds a parameter still."""

_NOTHING_HIDDEN = np.zeros((0, 0), np.uint8)


@dataclass(frozen=True)
class Rendering:
    """A reference at one resolution, as square float32 images.

    features : the means of `all_features` over backdrops of several greys
    variance : their variances, which are large where the backdrop shows: at the outline
    """

    grey: Array
    mask: Array
    features: Array
    variance: Array

    @classmethod
    def of(cls, reference: Reference, resolution: int, settings: Settings) -> "Rendering":
        side = round(FRAME * resolution / UNIT)
        mask = reference.mask / f32(255)
        layers = np.dstack([reference.grey * (mask if reference.cut else f32(1)), mask])
        grey, mask = cv2.split(cv2.resize(layers, (side, side), interpolation=cv2.INTER_AREA))
        greys = settings.backdrop_greys if reference.cut else (0,)
        # Side by side, the copies need one pass; the frame's margin keeps them apart.
        strip = all_features(np.hstack([grey + f32(g) * (1 - mask) for g in greys]), settings)
        copies = np.ascontiguousarray(strip[1:-1, 1:-1].reshape(side, -1, side, 4).swapaxes(0, 1))
        own = grey / np.maximum(mask, 1e-3) if reference.cut else grey
        return cls(own, mask, copies.mean(axis=0), copies.var(axis=0))


def points_of(reference: Reference, resolution: int, settings: Settings) -> Array:
    """float32 (align.FIELDS, p): the pixels of the mask and its outline."""
    image = Rendering.of(reference, resolution, settings)
    side, discount = len(image.mask), f32(settings.outline_discount)
    scale = side * UNIT / FRAME
    edge_y, edge_x = np.array(np.gradient(image.mask * f32(reference.cut)))
    edge = edge_x**2 + edge_y**2
    slope_y, slope_x = np.array(np.gradient(image.features[..., CONTRAST]))
    y, x = (np.indices((side, side)) + 0.5 - side / 2) / scale
    keep = (image.mask > 0.2) | (edge > 0.05)
    keep[side // 2, side // 2] = True
    mask, features, variance = image.mask[keep], image.features[keep], image.variance[keep]
    core = np.maximum(2 * mask - 1, 0) + 1e-6
    grey = image.grey[keep] - np.average(image.grey[keep], weights=core)

    points = np.empty((align.FIELDS, len(mask)), f32)
    points[[align.X, align.Y]] = x[keep], y[keep]
    points[align.CONTRAST_WEIGHT] = mask / (1 + discount * variance[:, CONTRAST])
    points[align.GRADIENT_WEIGHT] = mask / (1 + discount * variance[:, [ACROSS, DOWN]].sum(axis=1))
    points[[align.CONTRAST, align.ACROSS, align.DOWN]] = features[:, [CONTRAST, ACROSS, DOWN]].T
    points[[align.SLOPE_X, align.SLOPE_Y]] = scale * slope_x[keep], scale * slope_y[keep]
    points[[align.GREY_WEIGHT, align.GREY]] = core, grey
    # The outline's direction as a doubled angle, which is the same for either polarity.
    outline = np.array([(edge_x**2 - edge_y**2)[keep], (2 * edge_x * edge_y)[keep]])
    points[[align.OUTLINE_COS, align.OUTLINE_SIN]] = outline / (edge[keep].sum() + 1e-6)
    around = np.argsort(np.arctan2(y[keep], x[keep]), kind="stable")
    ends = len(around) * np.arange(1, align.SECTORS) // align.SECTORS
    return points[:, np.concatenate([np.sort(sector) for sector in np.split(around, ends)])]


def distinct(references: Sequence[Reference], settings: Settings) -> list[Reference]:
    """Without those whose gradients repeat an earlier one's, which would crowd out the others."""
    kept: list[Reference] = []
    vectors: list[Array] = []
    for reference in references:
        image = Rendering.of(reference, settings.medium_resolution, settings)
        vector = (image.features[..., [ACROSS, DOWN]] * image.mask[..., None]).ravel()
        vector /= np.linalg.norm(vector) + 1e-9
        if all(vector @ other < settings.duplicate_correlation for other in vectors):
            kept.append(reference)
            vectors.append(vector)
    return kept


class Templates:
    """The points of several references, one after another."""

    def __init__(self, points: Sequence[Array], resolution: int) -> None:
        self.resolution = resolution
        self.points = np.ascontiguousarray(np.concatenate(points, axis=1))
        self.starts = np.cumsum([0, *(each.shape[1] for each in points)])
        self.hessians = np.array([align.hessian(each) for each in points])
        self._solvers: dict[tuple[float, float], tuple[Array, Array]] = {}

    @classmethod
    def of(
        cls, references: Sequence[Reference], resolution: int, settings: Settings
    ) -> "Templates":
        return cls(
            [points_of(reference, resolution, settings) for reference in references], resolution
        )

    def fit(
        self,
        scene: SceneFeatures,
        indices: Array,
        poses: Array,
        steps: int = 0,
        turning: float = RIGID,
        deforming: float = RIGID,
        hidden: Array = _NOTHING_HIDDEN,
    ) -> tuple[Array, Array]:
        """Poses (n, 6) after Gauss-Newton `steps`, and the `align.MEASURES` (n, 5) there.

        turning, deforming : the stiffness of the angle, and of the aspect and shear
        hidden : uint8 in the scene's pixels, non-zero where another object already explains them
        """
        poses, measures = poses.astype(float), np.zeros((len(indices), align.MEASURES))
        solvers, springs = self._solver(turning, deforming)
        rungs = scene.rungs(np.maximum(girths_of(poses), 1) / self.resolution)
        for rung in set(rungs.tolist()):
            align.fit(
                *scene.level(rung),
                *(self.points, self.starts, solvers, springs, self.resolution, steps, hidden),
                *(np.flatnonzero(rungs == rung), np.ascontiguousarray(indices), poses, measures),
            )
        return poses, measures

    def _solver(self, turning: float, deforming: float) -> tuple[Array, Array]:
        if (turning, deforming) not in self._solvers:
            curvature = np.einsum("nii->ni", self.hessians) + 1e-3
            springs = curvature * (0, 0, 0, turning, deforming, deforming)
            damped = self.hessians + (springs + 0.01 * curvature)[..., None] * np.eye(6)
            self._solvers[turning, deforming] = np.linalg.inv(damped), springs
        return self._solvers[turning, deforming]
