"""Each view of an object at several angles, as the tokens of a crop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.models.dino.crops import GREY, crop
from coilbench.models.dino.distractors import trimmed
from coilbench.models.dino.space import Space
from coilbench.models.dino.tokens import colours_of, patch_means, token_centres
from coilbench.models.state import State, Stored
from coilbench.picture import Array
from coilbench.vision.boxes import box_sizes

ANGLES = 8
TINTS = 5  # of a patch's colours, the means

_LEAST_COVER = 0.3  # of the best covered token's
_CLOUDS = (130, 255), (0, 110)
_STEPS = 400  # of a stored token, for each unit

STATE: State = {
    "views": Stored(np.integer, ("templates",), "examples", grouped=True),
    "angles": Stored(np.floating, ("templates",)),
    "mirrored": Stored(np.bool_, ("templates",)),
    "aspects": Stored(np.floating, ("templates",)),
    "owners": Stored(np.integer, ("tokens",), "templates", grouped=True),
    "steps": Stored(np.int8, ("tokens", "reduced")),
    "weights": Stored(np.float32, ("tokens",)),
    "places": Stored(np.float32, ("tokens", 2)),
    "tints": Stored(np.float32, ("tokens", TINTS)),
}


class Template(NamedTuple):
    """tokens : (n, reduced), those on the object
    weights : (n,), how much of it each shows; they sum to 1
    places : (n, 2), where each lies in its box, from -½ to ½
    tints : (n, TINTS)
    aspect : the box's width over its height
    """

    tokens: Array
    weights: Array
    places: Array
    tints: Array
    aspect: float


def turned(view: Array, angle: float) -> Array:
    """An RGBA view turned counter-clockwise, on grey."""
    height, width = view.shape[:2]
    side = int(np.hypot(height, width)) + 4
    placing = cv2.getRotationMatrix2D((width // 2, height // 2), angle, 1)
    placing[:, 2] += side // 2 - width // 2, side // 2 - height // 2
    alpha = view[..., 3:] / np.float32(255)
    on_grey = np.dstack([view[..., :3] * alpha + GREY * (1 - alpha), view[..., 3]]).astype(np.uint8)
    return trimmed(cv2.warpAffine(on_grey, placing, (side, side), borderValue=(*[GREY] * 3, 0)))


def framed(view: Array, patch_size: int) -> tuple[Array, Array, Array]:
    """An RGBA view as `crop` shows it; the share of each token that it covers, or 0; the window."""
    shown, window = crop(view, np.array([0, 0, *view.shape[1::-1]], float), patch_size)
    cover = patch_means(shown[..., 3] / np.float32(255), patch_size)
    return shown, cover * (cover >= _LEAST_COVER * cover.max()), window


def described(
    view: Array, backbone: Backbone, space: Space, rng: np.random.Generator | None
) -> Template:
    """rng : to average its tokens over other backgrounds too, which takes thrice the time"""
    shown, cover, window = framed(view, backbone.patch_size)
    pixels, own, extent = np.ascontiguousarray(shown[..., :3]), cover > 0, view.shape[1::-1]
    places = (
        token_centres(*cover.shape) / cover.shape[::-1] * box_sizes(window) + window[:2]
    ) / extent - 0.5
    others = [_on_clouds(shown, greys, rng) for greys in _CLOUDS] if rng else []
    return Template(
        np.mean([space(backbone.patch_tokens(each)[own]) for each in (pixels, *others)], axis=0),
        cover[own] / cover.sum(),
        places[own.ravel()].astype(np.float32),
        colours_of(pixels, backbone.patch_size)[own][:, :TINTS],
        extent[0] / extent[1],
    )


def _on_clouds(shown: Array, greys: tuple[int, int], rng: np.random.Generator) -> Array:
    """uint8 RGB: RGBA on grey, with a smooth background in place of that."""
    coarse = rng.uniform(*greys, (5, 5, 1)) + rng.normal(0, 20, (5, 5, 3))
    clouds = cv2.resize(coarse, shown.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    changed = shown[..., :3] + (clouds - GREY) * (1 - shown[..., 3:] / 255)
    return changed.clip(0, 255).astype(np.uint8)


@dataclass
class Templates:
    """All of them, in the arrays of `STATE`.

    views, angles, mirrored, aspects : of each template
    owners : each token's template
    steps : the tokens, in eight bits
    """

    views: Array
    angles: Array
    mirrored: Array
    aspects: Array
    owners: Array
    steps: Array
    weights: Array
    places: Array
    tints: Array

    @classmethod
    def of(
        cls, each: Sequence[Template], views: Array, angles: Array, mirrored: Array
    ) -> "Templates":
        tokens, weights, places, tints, aspects = zip(*each, strict=True)
        owners = np.repeat(np.arange(len(each)), list(map(len, tokens)))
        steps = [np.rint(part * _STEPS).clip(-127, 127).astype(np.int8) for part in tokens]
        joined = map(np.concatenate, (steps, weights, places, tints))
        return cls(views, angles, mirrored, np.array(aspects), owners, *joined)

    def __getitem__(self, index: int) -> Template:
        own = slice(*self._starts[index : index + 2])
        tokens = self.steps[own] * np.float32(1 / _STEPS)
        parts = self.weights[own], self.places[own], self.tints[own]
        return Template(tokens, *parts, self.aspects[index])

    def barred(self, angle: float | None) -> Array:
        """(templates,): -inf for all but the nearest to the object's angle, if that is known."""
        off = np.abs((self.angles - (angle or 0) + 180) % 360 - 180)
        return np.where(angle is None or off <= 180 / ANGLES, 0, np.full(len(off), -np.inf))

    @cached_property
    def gists(self) -> Array:
        """(templates, reduced): the mean of each one's tokens, of unit length."""
        means = np.array([(t := self[i]).weights @ t.tokens for i in range(len(self.views))])
        return means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-9)

    @cached_property
    def _starts(self) -> Array:
        return np.searchsorted(self.owners, np.arange(len(self.views) + 1))
