"""Fitting the whitening projections, in closed form, on synthetic images."""

import cv2
import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.models.dino.crops import CropWindow
from coilbench.models.dino.encoder import Projection
from coilbench.models.dino.rgba import rotate_on_grey
from coilbench.models.dino.tokens import patch_means
from coilbench.picture import Array, Box
from coilbench.vision.resizing import rescale, resize
from head_training.camera import relight, simulate_camera
from head_training.scenes import SceneComposer

_POSITION_DIRECTIONS = 24  # the principal directions of a token's position, which are removed
_MIN_COVERAGE = 0.3  # of a patch by the object


def nuisance_sample(
    composer: SceneComposer, backbone: Backbone, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The tokens (n, width) of a random object on grey, and the same in a random photo."""
    view = rotate_on_grey(composer.posed(int(rng.integers(composer.object_count)), 160, rng), 0)
    crop = CropWindow.around(Box(0, 0, *view.shape[1::-1]).pose()).crop(view, backbone.patch_size)
    height, width = crop.shape[:2]
    transform = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 6), 1)
    transform[:, 2] += rng.normal(0, 2, 2)
    placed = cv2.warpAffine(relight(crop, rng), transform, (width, height))
    cluttered = rng.random() < 0.5
    behind = (
        composer.scene(height, width, rng).pixels
        if cluttered
        else composer.background(height, width, rng)
    )
    blended = rescale(behind * (1 - placed[..., 3:]) + placed[..., :3], rng.uniform(0.25, 1.2))
    photo = resize(simulate_camera(blended, rng), width, height)
    on_object = patch_means(crop[..., 3] / np.float32(255), backbone.patch_size) > _MIN_COVERAGE
    before, after = (backbone.patch_tokens(each)[on_object] for each in (crop[..., :3], photo))
    return before, after


def fit_projection(scenes: Array, before: Array, after: Array, reduced: int) -> Projection:
    """Estimate a projection to `reduced` dimensions.

    scenes : (scenes, rows, columns, width), the tokens of many scenes of one shape
    before, after : (n, width), from `nuisance_sample`
    """
    width = before.shape[1]
    # Averaging the scenes leaves what depends on a token's position alone.
    means = np.mean(scenes, axis=0).reshape(-1, width)
    positional = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2]
    positional = positional[: min(_POSITION_DIRECTIONS, width // 4)]
    removal = np.eye(width, dtype=np.float32) - positional.T @ positional
    sample = np.vstack([np.reshape(scenes, (-1, width)), after])
    mean = sample.mean(axis=0)
    matrix = removal @ _whitening((after - before) @ removal)
    matrix = (matrix @ _whitening((sample - mean) @ matrix))[:, :reduced]
    padding = [(0, 0), (0, reduced - matrix.shape[1])]  # for a backbone that is narrower still
    return Projection(mean, np.pad(matrix, padding).astype(np.float32))


def _whitening(vectors: Array) -> Array:
    """The principal axes as columns, strongest first, each divided by its standard deviation.

    The mean variance is added to each variance, so that weak directions are not amplified.
    """
    variances, axes = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    return (axes / np.sqrt(variances.clip(0) + variances.mean()))[:, ::-1]
