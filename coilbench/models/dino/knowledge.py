"""All that the model has learnt, as the search uses it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.models.dino.head import Head, Votes
from coilbench.models.dino.matching import Grid, Laid, Play
from coilbench.models.dino.prints import Prints
from coilbench.models.dino.space import Space
from coilbench.models.dino.templates import Templates
from coilbench.models.dino.tokens import head_inputs
from coilbench.picture import Array


@dataclass
class Knowledge:
    """pictures : each view, small, as RGBA
    codes : each view's class
    outlines : (views, points, 2), of the object in each view's pixels
    """

    backbone: Backbone
    space: Space
    heads: list[Head]
    templates: Templates
    prints: Prints
    pictures: list[Array]
    codes: Array
    outlines: Array

    def votes(self, tokens: Array, colours: Array) -> Votes:
        """The heads' mean, for each token of (rows, columns, width)."""
        inputs = head_inputs(tokens, colours, self.space.mean)
        return Votes(
            *(np.mean(part, 0) for part in zip(*(h.votes(inputs) for h in self.heads), strict=True))
        )

    @cached_property
    def template_codes(self) -> Array:
        return self.codes[self.templates.views]

    def best_laid(
        self, code: int, gists: Array, box: Array, grid: Grid, play: Play
    ) -> tuple[Laid, int]:
        """The template of a class that fits best near a box, with its index.

        gists : (templates,), by which those to try are picked; -inf bars one
        """
        own = np.flatnonzero((self.template_codes == code) & np.isfinite(gists))
        tried = own[np.argsort(-gists[own], kind="stable")[: play.templates]]
        laid = [(Laid.near(box, self.templates[index], grid, play), int(index)) for index in tried]
        return max(laid, key=lambda each: each[0].gain)
