"""The objects that the heads learn from, in families of look-alikes.

A family is a COIL-100 object with recoloured or stretched copies of it, or a generated object with
variants that differ in colour, print or shape.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import NamedTuple

import cv2
import numpy as np

from coilbench.models.dino.rgba import NEUTRAL_GREY, trim
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.resizing import rescale, resize
from coilbench.vision.segmentation.regions import largest_region
from head_training.rendering import Viewpoint
from head_training.shapes import KINDS
from head_training.textures import Design, random_colour

FAMILY_SIZE = 3
"""The objects are numbered family by family, so `object_id // FAMILY_SIZE` is the family."""

Renderer = Callable[[Viewpoint, float, np.random.Generator], Array]
"""Returns an object as uint8 RGBA, from a viewpoint and with about the given longer side."""

_MAX_COIL_BACKGROUND, _COIL_CONTRAST = 52, 20  # grey levels
_COIL_STEP = 5  # degrees between views
_MIN_CHANGED_AREA, _MIN_CHANGE = 0.06, 28  # look-alikes differ on this share, by this many levels
_MAX_ATTEMPTS = 12  # to find each look-alike among variants of one topic


class Family(NamedTuple):
    """Objects that look alike.

    members : `FAMILY_SIZE` of them
    viewpoints : each member has one reference from near each of these
    spread : the standard deviation, in degrees, of the viewpoint of an image around one of those
    upright : the probability that a member stands upright in a scene
    """

    members: list[Renderer]
    viewpoints: list[Viewpoint]
    spread: float
    upright: float

    def varied(self, rng: np.random.Generator) -> "Family":
        """For a family from COIL-100, the same object with other variants and viewpoints."""
        original = self.members[0]
        assert isinstance(original, _CoilObject)
        return coil_family(original.views, rng)

    def near(self, viewpoint: Viewpoint, rng: np.random.Generator, scale: float = 1) -> Viewpoint:
        """A random viewpoint near this one. `scale` multiplies the spread."""
        return Viewpoint(*(viewpoint + rng.normal(0, (1, 0.55)) * self.spread * scale))


def coil_cut_out(pixels: Array) -> Array:
    """Separate the object in an RGB image of COIL-100 from its dark background. Returns RGBA."""
    smooth = cv2.GaussianBlur(pixels, (0, 0), 0.8).astype(np.float32)
    background = np.median(smooth[:4, [0, 1, -2, -1]], axis=(0, 1)).clip(max=_MAX_COIL_BACKGROUND)
    difference = smooth - background
    bright = difference.max(axis=2) > _COIL_CONTRAST
    coloured = np.ptp(difference, axis=2) > _COIL_CONTRAST / 2
    black = difference.max(axis=2) < -_COIL_CONTRAST / 3
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    mask = cv2.morphologyEx(np.pad(bright | coloured | black, 5).view("u1"), cv2.MORPH_CLOSE, disc)
    mask = mask[5:-5, 5:-5]
    inner = cv2.erode(largest_region(mask).view(np.uint8) * np.uint8(255), None)
    return trim(np.dstack([pixels, cv2.GaussianBlur(inner, (0, 0), 0.6)]))


def coil_family(views: Sequence[Array], rng: np.random.Generator) -> Family:
    """Build a family from the 72 cut-outs of one COIL-100 object."""

    def variants() -> Iterator[Renderer]:
        while True:
            yield _CoilObject(views, _ColourChange.random(rng), rng.choice((1, 1, 1, 1, 0.7, 1.4)))

    azimuths = rng.uniform(0, 360) + np.arange(rng.choice((1, 2, 3))) * rng.uniform(60, 130)
    viewpoints = [Viewpoint(azimuth, 0) for azimuth in azimuths]
    members = _distinct(_CoilObject(views, None, 1), variants(), viewpoints[0])
    return Family(members, viewpoints, 24, 0.7)


def generated_family(design: Design) -> Family:
    """Build a family of a random kind."""
    rng = design.rng("family")
    shares = np.array([kind.share for kind in KINDS])
    kind = KINDS[rng.choice(len(KINDS), p=shares / shares.sum())]
    variants = (
        kind.solid(replace(design, changed=rng.choice(kind.topics), variant=number)).render
        for number in count(1)
    )
    viewpoints = [
        Viewpoint(rng.uniform(-1, 1) * kind.azimuth, rng.uniform(*kind.elevations))
        for _ in range(rng.choice((1, 2, 3), p=(0.55, 0.25, 0.2)) if kind.azimuth > 20 else 1)
    ]
    members = _distinct(kind.solid(design).render, variants, viewpoints[0])
    return Family(members, viewpoints, 22 if kind.azimuth > 20 else 15, kind.upright)


def _distinct(
    first: Renderer, variants: Iterator[Renderer], viewpoint: Viewpoint
) -> list[Renderer]:
    """`first`, and the earliest variants that visibly differ from it and from each other."""
    members, pictures = [first], [_portrait(first, viewpoint)]
    for variant in islice(variants, _MAX_ATTEMPTS * FAMILY_SIZE * 10):
        picture = _portrait(variant, viewpoint)
        if all(_changed_share(picture, other) > _MIN_CHANGED_AREA for other in pictures):
            members.append(variant)
            pictures.append(picture)
        if len(members) == FAMILY_SIZE:
            return members
    raise RuntimeError("No variant of an object differs visibly from it.")


def _portrait(render: Renderer, viewpoint: Viewpoint) -> Array:
    """float32 (80, 80, 4): an object in a fixed light, centred on grey."""
    rgba = render(viewpoint, 72, np.random.default_rng(0)).astype(np.float32)[:80, :80]
    rgba[..., :3] = (rgba[..., :3] - NEUTRAL_GREY) * rgba[..., 3:] / 255
    padding = [((80 - length) // 2, (81 - length) // 2) for length in rgba.shape[:2]]
    return cv2.GaussianBlur(np.pad(rgba, [*padding, (0, 0)]), (0, 0), 1)


def _changed_share(first: Array, second: Array) -> float:
    """The share of the objects' area in which their colours or their outlines differ."""
    difference = np.abs(first - second) * (1, 1, 1, 0.2)
    return (difference.max(axis=2) > _MIN_CHANGE).sum() / (
        first[..., 3] + second[..., 3] > 127
    ).sum()


class _ColourChange(NamedTuple):
    """A change in CIELAB: the hue is rotated, or the object is dyed in one colour."""

    hue_turn: Array
    dye: Array | None

    @classmethod
    def random(cls, rng: np.random.Generator) -> "_ColourChange":
        dye = cv2.cvtColor(random_colour(rng)[None, None] / 255, cv2.COLOR_RGB2Lab)[0, 0]
        turn = rotation_matrix(rng.choice((0, rng.uniform(35, 325)), p=(0.15, 0.85)))
        return cls(turn.astype(np.float32), dye if rng.random() < 0.45 else None)

    def __call__(self, pixels: Array) -> Array:
        lab = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
        if self.dye is None:
            lab[..., 1:] = lab[..., 1:] @ self.hue_turn
        else:
            lab = (lab[..., :1] / 62).clip(0, 1.4) * self.dye + lab * np.array([0.05, 0, 0], "f4")
        return (cv2.cvtColor(lab, cv2.COLOR_Lab2RGB) * 255).astype(np.uint8)


@dataclass(frozen=True)
class _CoilObject:
    """A `Renderer` that picks the nearest view of a turntable, and may recolour or stretch it."""

    views: Sequence[Array]
    recolour: _ColourChange | None
    stretch: float

    def __call__(self, viewpoint: Viewpoint, side: float, rng: np.random.Generator) -> Array:
        view = self.views[round(viewpoint.azimuth / _COIL_STEP) % len(self.views)]
        view = resize(view, view.shape[1], round(len(view) * self.stretch))
        if self.recolour:
            view = np.dstack([self.recolour(view[..., :3]), view[..., 3]])
        return rescale(view, side / max(view.shape[:2]))
