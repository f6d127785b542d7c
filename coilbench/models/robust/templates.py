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

_LEAST_MASK, _LEAST_EDGE = 0.2, 0.05  # a point needs this much mask, or of its squared slope
_DENSE = 300  # points; a thin part has fewer, and needs them all
_GROUND_STEPS = (40, 110)  # greys from an object to a darker or a lighter ground
_TINY = 1e-6  # keeps a sum of weights above zero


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
        greys = _backdrops(reference, settings)
        # Side by side, the copies need one pass; the frame's margin keeps them apart.
        strip = all_features(np.hstack([grey + f32(g) * (1 - mask) for g in greys]), settings)
        copies = np.ascontiguousarray(strip[1:-1, 1:-1].reshape(side, -1, side, 4).swapaxes(0, 1))
        own = grey / np.maximum(mask, 1e-3) if reference.cut else grey
        return cls(own, mask, copies.mean(axis=0), copies.var(axis=0))

    @property
    def contrast(self) -> Array:
        """The local contrast within the mask, as the scan sees it."""
        return self.features[..., CONTRAST] * self.mask

    @property
    def girth(self) -> float:
        """The object's, in these pixels: the resolution, but for the rounding of the side."""
        return len(self.mask) * UNIT / FRAME


def _backdrops(reference: Reference, settings: Settings) -> Sequence[float]:
    """The greys that a reference is seen against. They may lie beyond black and white."""
    if not reference.ground:
        return settings.backdrop_greys if reference.cut else (0,)
    own = float(np.average(reference.grey, weights=reference.mask))
    return [own + reference.ground * step for step in _GROUND_STEPS]


def points_of(
    reference: Reference, resolution: int, settings: Settings, sparse: bool = False
) -> Array:
    """float32 (align.FIELDS, p): the pixels of the mask and its outline.

    sparse : take every other one, as on a chessboard. Neighbours say much the same.
    """
    image = Rendering.of(reference, resolution, settings)
    edge_y, edge_x = np.gradient(image.mask * f32(reference.cut))
    keep = _kept_pixels(image.mask, edge_x, edge_y)
    if sparse and keep.sum() > _DENSE:
        keep &= np.indices(keep.shape).sum(axis=0) % 2 == 0
    x, y = _offsets(image, keep)

    points = np.empty((align.FIELDS, len(x)), f32)
    points[[align.X, align.Y]] = x, y
    points[[align.CONTRAST, align.ACROSS, align.DOWN]] = _features(image, keep)
    points[[align.CONTRAST_WEIGHT, align.GRADIENT_WEIGHT]] = _weights(image, keep, settings)
    points[[align.SLOPE_X, align.SLOPE_Y]] = _contrast_slopes(image, keep)
    points[[align.GREY_WEIGHT, align.GREY]] = _weighted_greys(image, keep)
    points[[align.OUTLINE_COS, align.OUTLINE_SIN]] = _outline(edge_x[keep], edge_y[keep])
    return points[:, _by_sector(x, y)]


def _kept_pixels(mask: Array, edge_x: Array, edge_y: Array) -> Array:
    """The mask, its outline, and the centre, so that there is always a point."""
    keep = (mask > _LEAST_MASK) | (edge_x**2 + edge_y**2 > _LEAST_EDGE)
    middle = len(mask) // 2
    keep[middle, middle] = True
    return keep


def _offsets(image: Rendering, keep: Array) -> tuple[Array, Array]:
    """x and y from the centre, in girths."""
    y, x = (np.indices(keep.shape) + 0.5 - len(keep) / 2) / image.girth
    return x[keep], y[keep]


def _features(image: Rendering, keep: Array) -> Array:
    return image.features[keep][:, [CONTRAST, ACROSS, DOWN]].T


def _weights(image: Rendering, keep: Array, settings: Settings) -> tuple[Array, Array]:
    """Of the contrast and of the gradient: the mask, discounted where the backdrop shows."""
    mask, variance = image.mask[keep], image.variance[keep]
    discount = f32(settings.outline_discount)
    of_contrast = mask / (1 + discount * variance[:, CONTRAST])
    of_gradient = mask / (1 + discount * variance[:, [ACROSS, DOWN]].sum(axis=1))
    return of_contrast, of_gradient


def _contrast_slopes(image: Rendering, keep: Array) -> tuple[Array, Array]:
    """Along x and y, per girth."""
    slope_y, slope_x = np.gradient(image.features[..., CONTRAST])
    return image.girth * slope_x[keep], image.girth * slope_y[keep]


def _weighted_greys(image: Rendering, keep: Array) -> tuple[Array, Array]:
    """Weights that leave out the rim, and the greys less their weighted mean."""
    weights = np.maximum(2 * image.mask[keep] - 1, 0) + _TINY
    greys = image.grey[keep]
    return weights, greys - np.average(greys, weights=weights)


def _outline(edge_x: Array, edge_y: Array) -> Array:
    """(2, p): the outline's direction as a doubled angle, which is the same for either polarity."""
    doubled = np.array([edge_x**2 - edge_y**2, 2 * edge_x * edge_y])
    return doubled / ((edge_x**2 + edge_y**2).sum() + _TINY)


def _by_sector(x: Array, y: Array) -> Array:
    """The order that puts points into equal sectors, and keeps their order within each."""
    around = np.argsort(np.arctan2(y, x), kind="stable")
    ends = len(around) * np.arange(1, align.SECTORS) // align.SECTORS
    return np.concatenate([np.sort(sector) for sector in np.split(around, ends)])


class Templates:
    """The points of several references, one after another."""

    def __init__(self, points: Sequence[Array], resolution: int) -> None:
        self.resolution = resolution
        self.points = np.ascontiguousarray(np.concatenate(points, axis=1))
        self.starts = np.cumsum([0, *(each.shape[1] for each in points)])
        self.hessians = np.array([align.hessian(each) for each in points])
        self._solvers: dict[tuple[float, ...], tuple[Array, Array]] = {}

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
        growing: float = 0,
    ) -> tuple[Array, Array]:
        """Poses (n, 6) after Gauss-Newton `steps`, and the `align.MEASURES` (n, 5) there.

        turning, deforming, growing : the stiffness of the angle, the aspect and shear, and the size
        """
        poses, measures = poses.astype(float), np.zeros((len(indices), align.MEASURES))
        indices = np.ascontiguousarray(indices)
        solvers, springs = self._solver((0, 0, growing, turning, deforming, deforming))
        rungs = scene.rungs(np.maximum(girths_of(poses), 1) / self.resolution)
        for rung in set(rungs.tolist()):
            level, cell = scene.level(rung)
            rows = np.flatnonzero(rungs == rung)
            align.fit(
                level,
                cell,
                self.points,
                self.starts,
                solvers,
                springs,
                self.resolution,
                steps,
                rows,
                indices,
                poses,
                measures,
            )
        return poses, measures

    def _solver(self, stiffness: tuple[float, ...]) -> tuple[Array, Array]:
        if stiffness not in self._solvers:
            curvature = np.einsum("nii->ni", self.hessians) + 1e-3
            springs = curvature * stiffness
            damped = self.hessians + (springs + 0.01 * curvature)[..., None] * np.eye(6)
            self._solvers[stiffness] = np.linalg.inv(damped), springs
        return self._solvers[stiffness]
