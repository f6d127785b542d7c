"""Templates: the whitened tokens of a view at one angle, with the position and colour of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.models.dino.crops import crop_box
from coilbench.models.dino.rgba import NEUTRAL_GREY
from coilbench.models.dino.tokens import (
    COLOUR_CHANNELS,
    colour_features,
    patch_means,
    token_centres,
)
from coilbench.models.dino.whitening import WhiteningProjection
from coilbench.models.state import State, Stored
from coilbench.picture import Array
from coilbench.vision.boxes import box_sizes

ANGLES = 8
"""Each view has a template at this many evenly spaced angles, and one that is mirrored."""

_MIN_COVERAGE = 0.3  # of a patch by the object, relative to the best covered, for it to be kept
_BACKGROUND_GREYS = (130, 255), (0, 110)  # the ranges of a light and of a dark random background
_BACKGROUND_CELLS = 5  # random values along each side of such a background
_BACKGROUND_COLOUR_NOISE = 20  # the standard deviation of its channels around the grey
_QUANTISATION_SCALE = 400  # a token is stored as int8, after multiplying it by this


class TokenTemplate(NamedTuple):
    """The tokens that lie on the object in one crop.

    tokens : (n, reduced), whitened
    weights : (n,), the fraction of the object's area that each token shows
    positions : (n, 2), each token's x and y in the object's box, from -½ to ½
    colours : (n, COLOUR_CHANNELS), the mean colour of each token's patch
    aspect : the box's width divided by its height
    """

    tokens: Array
    weights: Array
    positions: Array
    colours: Array
    aspect: float


def crop_view(view: Array, patch_size: int) -> tuple[Array, Array, Array]:
    """Crop an RGBA view just as a proposal with the same box would be cropped.

    Returns the RGBA crop; the fraction (rows, columns) of each patch that the object covers, set to
    0 where it is small; and the crop's window (4,) in the view's pixels.
    """
    crop, window = crop_box(view, np.array([0, 0, *view.shape[1::-1]], float), patch_size)
    coverage = patch_means(crop[..., 3] / np.float32(255), patch_size)
    return crop, coverage * (coverage >= _MIN_COVERAGE * coverage.max()), window


def make_template(
    view: Array, backbone: Backbone, whitening: WhiteningProjection, rng: np.random.Generator | None
) -> TokenTemplate:
    """Describe an RGBA view that `rotate_on_grey` has prepared.

    rng : if given, the tokens are averaged over the grey and two random backgrounds, which takes
        three passes of the backbone
    """
    crop, coverage, window = crop_view(view, backbone.patch_size)
    on_grey, on_object = np.ascontiguousarray(crop[..., :3]), coverage > 0
    others = [_on_random_background(crop, greys, rng) for greys in _BACKGROUND_GREYS] if rng else []
    tokens = [whitening(backbone.patch_tokens(each)[on_object]) for each in (on_grey, *others)]
    centres = token_centres(*coverage.shape) / coverage.shape[::-1] * box_sizes(window) + window[:2]
    width, height = view.shape[1::-1]
    return TokenTemplate(
        np.mean(tokens, axis=0),
        coverage[on_object] / coverage.sum(),
        (centres[on_object.ravel()] / (width, height) - 0.5).astype(np.float32),
        colour_features(on_grey, backbone.patch_size)[on_object][:, :COLOUR_CHANNELS],
        width / height,
    )


def _on_random_background(crop: Array, greys: tuple[int, int], rng: np.random.Generator) -> Array:
    """Replace the neutral grey behind an RGBA crop with a smooth random field. Returns RGB."""
    cells = _BACKGROUND_CELLS, _BACKGROUND_CELLS
    coarse = rng.uniform(*greys, (*cells, 1)) + rng.normal(0, _BACKGROUND_COLOUR_NOISE, (*cells, 3))
    background = cv2.resize(coarse, crop.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    blended = crop[..., :3] + (background - NEUTRAL_GREY) * (1 - crop[..., 3:] / 255)
    return blended.clip(0, 255).astype(np.uint8)


@dataclass
class TokenTemplateBank:
    """All the templates, concatenated into flat arrays for storage. Indexing returns one template.

    views, angles, mirrored, aspects : (templates,), each template's view, and how it shows that
    template_ids : (tokens,), the template that each token belongs to, in rising order
    quantised : int8 (tokens, reduced)
    weights, positions, colours : for each token, as in `TokenTemplate`
    """

    views: Array
    angles: Array
    mirrored: Array
    aspects: Array
    template_ids: Array
    quantised: Array
    weights: Array
    positions: Array
    colours: Array

    state: ClassVar[State] = {
        "views": Stored(np.integer, ("templates",), "examples", grouped=True),
        "angles": Stored(np.floating, ("templates",)),
        "mirrored": Stored(np.bool_, ("templates",)),
        "aspects": Stored(np.floating, ("templates",)),
        "owners": Stored(
            np.integer, ("tokens",), "templates", grouped=True, attribute="template_ids"
        ),
        "steps": Stored(np.int8, ("tokens", "reduced"), attribute="quantised"),
        "weights": Stored(np.float32, ("tokens",)),
        "places": Stored(np.float32, ("tokens", 2), attribute="positions"),
        "tints": Stored(np.float32, ("tokens", COLOUR_CHANNELS), attribute="colours"),
    }

    @classmethod
    def concatenate(
        cls, templates: Sequence[TokenTemplate], views: Array, angles: Array, mirrored: Array
    ) -> "TokenTemplateBank":
        """Quantise and join templates. The other arguments have one value for each template."""
        tokens, weights, positions, colours, aspects = zip(*templates, strict=True)
        template_ids = np.repeat(np.arange(len(templates)), list(map(len, tokens)))
        quantised = [np.rint(t * _QUANTISATION_SCALE).clip(-127, 127).astype("i1") for t in tokens]
        per_token = map(np.concatenate, (quantised, weights, positions, colours))
        return cls(views, angles, mirrored, np.array(aspects), template_ids, *per_token)

    def __getitem__(self, index: int) -> TokenTemplate:
        rows = slice(*self._starts[index : index + 2])
        tokens = self.quantised[rows] * np.float32(1 / _QUANTISATION_SCALE)
        per_token = self.weights[rows], self.positions[rows], self.colours[rows]
        return TokenTemplate(tokens, *per_token, self.aspects[index])

    def at_angle(self, angle: float | None) -> Array:
        """Return bool (templates,): those nearest to an object's angle, or all if it is None."""
        if angle is None:
            return np.ones(len(self.angles), bool)
        return np.abs((self.angles - angle + 180) % 360 - 180) <= 180 / ANGLES

    @cached_property
    def pooled_descriptors(self) -> Array:
        """(templates, reduced): the L2-normalised weighted mean of each template's tokens."""
        templates = (self[index] for index in range(len(self.views)))
        means = np.array([each.weights @ each.tokens for each in templates])
        return means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-9)

    @cached_property
    def _starts(self) -> Array:
        return np.searchsorted(self.template_ids, np.arange(len(self.views) + 1))
