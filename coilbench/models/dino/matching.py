"""Comparing a template with a grid of tokens."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from coilbench.models.dino.align import best_pose
from coilbench.models.dino.templates import Template
from coilbench.models.dino.tokens import token_centres
from coilbench.picture import Array
from coilbench.vision.boxes import box_areas, box_sizes

_CHANCE = 0.25  # the likeness that a token must pass to count for an object
_STIFFNESS = np.float32(0.7)
_SPILT = 8  # tokens
_STRAY = 0.03  # of likeness, for each squared token between a match and its place


class Play(NamedTuple):
    """How much is tried: so many templates, at these scales of a box, and so many sides off it."""

    templates: int
    scales: Array
    reach: float


@dataclass(frozen=True)
class Grid:
    """tokens : (rows, columns, reduced)
    window : the box that they cover, in the picture's pixels
    """

    tokens: Array
    window: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.tokens.shape[0], self.tokens.shape[1]

    @cached_property
    def pitch(self) -> Array:
        """(2,): a token's width and height in pixels."""
        return box_sizes(self.window) / self.shape[::-1]

    def in_tokens(self, box: Array) -> Array:
        return ((box.reshape(2, 2) - self.window[:2]) / self.pitch).ravel()

    def in_pixels(self, box: Array) -> Array:
        return (box.reshape(2, 2) * self.pitch + self.window[:2]).ravel()

    def gist(self, box: Array) -> Array:
        """(reduced,): the mean of the tokens in a box, of unit length."""
        mean = self.part(box).tokens.mean(axis=(0, 1))
        return mean / (np.linalg.norm(mean) + 1e-9)

    def part(self, box: Array) -> "Grid":
        """The tokens that a box touches, or the nearest one."""
        edges, extent = self.in_tokens(box), np.array(self.shape[::-1])
        low = np.clip(np.floor(edges[:2]), 0, extent - 1).astype(int)
        high = np.clip(np.ceil(edges[2:]), low + 1, extent).astype(int)
        tokens = self.tokens[low[1] : high[1], low[0] : high[0]]
        return Grid(np.ascontiguousarray(tokens), self.in_pixels(np.concatenate([low, high])))


@dataclass(frozen=True)
class Laid:
    """A template where it fits a grid best.

    likenesses : (template's tokens, grid's tokens)
    box : in the picture's pixels
    gain : the mean by which its tokens there pass chance
    """

    template: Template
    grid: Grid
    likenesses: Array
    box: Array
    gain: float

    @classmethod
    def near(cls, box: Array, template: Template, grid: Grid, play: Play) -> "Laid":
        likenesses = template.tokens @ grid.tokens.reshape(-1, grid.tokens.shape[2]).T
        gains = np.maximum(likenesses - np.float32(_CHANCE), 0) * template.weights[:, None]
        extent = np.sqrt(box_areas(box) * np.array([template.aspect, 1 / template.aspect]))
        middle = (box[:2] + box[2:]) / 2 - grid.window[:2]
        start = np.concatenate([middle / grid.pitch, extent / grid.pitch]).astype(np.float32)
        pose, gain = best_pose(
            gains.reshape(-1, *grid.shape),
            template.places,
            start,
            play.scales,
            play.reach,
            _STIFFNESS,
        )
        edges = np.concatenate([pose[:2] - pose[2:] / 2, pose[:2] + pose[2:] / 2])
        return cls(template, grid, likenesses, grid.in_pixels(edges), float(gain))

    def matches(self) -> "Matches":
        """Each token may stray from its place, as the object may be seen from another side."""
        edges = self.grid.in_tokens(self.box)
        places = (edges[:2] + edges[2:]) / 2 + self.template.places * box_sizes(edges)
        points = token_centres(*self.grid.shape)
        strays = (places[:, :1] - points[:, 0]) ** 2 + (places[:, 1:] - points[:, 1]) ** 2
        merits = self.likenesses - _STRAY * strays
        return Matches(self.template.weights, merits.max(1), merits.argmax(1), strays.argmin(1))

    def layout(self, matches: "Matches") -> float:
        """The covariance of the seen tokens and their matches.

        Things of one kind share their mean token, which this leaves out.
        """
        seen, own = matches.seen(), self.template.tokens
        found = self.grid.tokens.reshape(-1, own.shape[1])[matches.best]
        return float(seen @ (own * found).sum(axis=1) - (seen @ own) @ (seen @ found))

    def spill(self, matches: "Matches") -> float:
        """The likeness of the grid's likest tokens that the template leaves unexplained."""
        left = self.likenesses.max(axis=0)
        left[matches.under] = left[matches.best[matches.merits > _CHANCE]] = 0
        return float(np.sort(left)[-_SPILT:].mean())


@dataclass(frozen=True)
class Matches:
    """For each token of a template: its weight, its match's merit, that match, and the token of
    the grid that it lies on."""

    weights: Array
    merits: Array
    best: Array
    under: Array

    def better_half(self) -> float:
        """The mean merit of the better half of the object: the rest may be hidden."""
        order = np.argsort(-self.merits, kind="stable")
        counted = np.diff(np.minimum(np.cumsum(self.weights[order]), 0.5), prepend=0)
        return float(2 * counted @ self.merits[order])

    def seen(self) -> Array:
        """Weights that sum to 1, and leave out what seems hidden."""
        weights = self.weights * expit((self.merits - _CHANCE) / 0.07) + 1e-12
        return weights / weights.sum()
