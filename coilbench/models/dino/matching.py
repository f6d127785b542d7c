"""Matching the tokens of a crop with those of a class's templates, to find the one that fits.

Each token takes its best match, at a cost that grows with the squared displacement. This absorbs
changes of viewpoint.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from coilbench.compute.compiled import f32, kernel
from coilbench.models.dino.crops import CropWindow
from coilbench.models.dino.gallery import ClassEntry
from coilbench.models.dino.tokens import normalised
from coilbench.picture import Array

_RANKING_COST = 0.01  # of a match's displacement, for each squared token; similarities run up to 1
_CENTRE_RADIUS = 0.45  # in box coordinates; tokens further out count little in pooling


@dataclass(frozen=True)
class DescribedCrop:
    """A proposal's crop, token by token.

    tokens, colours : (n, …), from the encoder, row by row
    in_image : (n,), whether each token's centre lies in the image
    """

    window: CropWindow
    tokens: Array
    colours: Array
    in_image: Array

    @cached_property
    def positions(self) -> Array:
        """(n, 2), in box coordinates."""
        return self.window.positions

    @cached_property
    def centrality(self) -> Array:
        """(n,): weights that sum to 1, and are near 0 outside the box."""
        weights = np.exp(-((self.positions / _CENTRE_RADIUS) ** 4).sum(axis=1))
        weights = weights * self.in_image + 1e-6
        return (weights / weights.sum()).astype(np.float32)

    @cached_property
    def context(self) -> Array:
        """(n, 3): how each token resembles the crop's border and its centre, and `in_image`.

        An occluder or the background continues to the border, and a part of the object does not.
        """
        inner = np.zeros(self.window.shape, bool)
        inner[1:-1, 1:-1] = True
        border = np.flatnonzero(~inner)
        similarities = self.tokens @ self.tokens[border].T
        similarities[border, np.arange(len(border))] = 0
        to_border = np.sort(similarities, axis=1)[:, -3:].mean(axis=1)
        to_centre = self.tokens @ normalised(self.centrality @ self.tokens)
        return np.column_stack([2.5 * to_border - 2, 3 * to_centre - 1.5, ~self.in_image])


class TemplateChoice(NamedTuple):
    """The template of a class that fits a crop best.

    template_id : among the class's templates
    score : the mean score of the matches, in both directions
    similarities : (template tokens, crop tokens), averaged over the early and the identity tokens
    any_template : (crop tokens,), the best similarity to any of the templates that were tried
    """

    template_id: int
    score: float
    similarities: Array
    any_template: Array


def choose_template(crop: DescribedCrop, entry: ClassEntry, tried: Array) -> TemplateChoice:
    """Match a crop with the templates of a class that have the indices `tried`."""
    box_tokens, choices = crop.window.box_tokens.astype(np.float32), []
    for index in tried.tolist():
        template = entry.templates[index]
        similarities = template.tokens @ crop.tokens.T / f32(2)
        points = template.positions * box_tokens, crop.positions * box_tokens
        forward, _, backward, _ = best_matches(similarities, *points, _RANKING_COST)
        score = (np.average(forward, weights=template.coverage) + crop.centrality @ backward) / 2
        choices.append((float(score), index, similarities))
    score, index, similarities = max(choices, key=lambda each: each[0])
    any_template = np.max([each[2].max(axis=0) for each in choices], axis=0)
    return TemplateChoice(index, score, similarities, any_template)


@kernel
def best_matches(similarities: Any, first: Any, second: Any, cost: Any) -> Any:
    """Match two sets of tokens. A pair scores its similarity less `cost` × its squared distance.

    similarities : float32 (n, m)
    first, second : float32 (n, 2) and (m, 2), their positions

    Returns the best score of each of the first tokens and the index of that match, and then the
    same for the second tokens.
    """
    n, m = similarities.shape
    forward, backward = np.full(n, -1e9, np.float32), np.full(m, -1e9, np.float32)
    forward_ids, backward_ids = np.zeros(n, np.int64), np.zeros(m, np.int64)
    for i in range(n):
        for j in range(m):
            dx, dy = first[i, 0] - second[j, 0], first[i, 1] - second[j, 1]
            score = similarities[i, j] - f32(cost) * (dx * dx + dy * dy)
            if score > forward[i]:
                forward[i], forward_ids[i] = score, j
            if score > backward[j]:
                backward[j], backward_ids[j] = score, i
    return forward, forward_ids, backward, backward_ids
