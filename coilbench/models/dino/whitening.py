"""The whitening projection that tokens pass through before their cosine similarity is taken."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from coilbench.models.state import State, Stored
from coilbench.picture import Array

_POSITION_DIRECTIONS = 24  # the principal directions of a token's position, which are removed
_REDUCED_WIDTH = 448  # the principal components that are kept; this drops the removed directions
_SAMPLE_STEP = 6  # the covariance is estimated from every sixth token


@dataclass
class WhiteningProjection:
    """A linear map that makes the similarity of two tokens depend more on what they show.

    Raw tokens are similar if they have the same position in their images, or show something common.
    The map removes the directions that encode position, and partly whitens the rest. It then damps
    the directions in which light and background move an object's tokens.

    mean : (width,)
    projection : (width, reduced)
    """

    mean: Array
    projection: Array

    state: ClassVar[State] = {
        "mean": Stored(np.float32, ("width",)),
        "projection": Stored(np.float32, ("width", "reduced")),
    }

    @classmethod
    def fit(cls, scenes: Sequence[Array], nuisance: Array) -> "WhiteningProjection":
        """Estimate the map.

        scenes : the tokens (rows, columns, width) of each composed scene
        nuisance : (n, width), by how much object tokens change with the light and the background
        """
        width = nuisance.shape[1]
        sample = np.vstack([each.reshape(-1, width)[::_SAMPLE_STEP] for each in scenes])
        sample = sample.astype(np.float32)
        mean, positional = sample.mean(axis=0), _position_directions(scenes)
        sample -= mean
        sample -= sample @ positional.T @ positional
        axes, deviations = _principal_axes(sample)
        whitening = (axes / deviations)[:, ::-1][:, :_REDUCED_WIDTH]
        axes, deviations = _principal_axes(nuisance @ whitening)
        return cls(mean, np.ascontiguousarray(whitening @ axes / deviations, np.float32))

    def __call__(self, tokens: Array) -> Array:
        """Project tokens (…, width) to (…, reduced), and L2-normalise them."""
        reduced = (tokens.reshape(-1, len(self.mean)) - self.mean) @ self.projection
        reduced /= np.linalg.norm(reduced, axis=1, keepdims=True) + 1e-9
        return reduced.reshape(*tokens.shape[:-1], -1)


def _position_directions(scenes: Sequence[Array]) -> Array:
    """(directions, width). Averaging scenes of one shape leaves what depends on position alone."""
    ((shape, _),) = Counter(each.shape for each in scenes).most_common(1)
    alike = [each for each in scenes if each.shape == shape]
    means = np.mean(alike, axis=0, dtype=np.float32).reshape(-1, shape[2])
    directions = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2]
    return directions[:_POSITION_DIRECTIONS]


def _principal_axes(vectors: Array) -> tuple[Array, Array]:
    """The axes as columns, weakest first, and the regularised standard deviation along each.

    The mean variance is added to each variance, so that whitening does not amplify weak directions.
    """
    variances, axes = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    return axes, np.sqrt(variances.clip(0) + variances.mean())
