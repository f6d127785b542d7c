"""Aligning a template with a grid of tokens, and matching its tokens one by one.

`align` first moves and scales the template as a rigid whole. `TokenMatches` then lets each of its
tokens move a little further, since the scene may show the object from a slightly different side.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from coilbench.models.dino.pose_search import best_pose
from coilbench.models.dino.templates import TokenTemplate
from coilbench.models.dino.tokens import TokenGrid, token_centres
from coilbench.picture import Array
from coilbench.vision.boxes import box_areas, box_centres, box_sizes

_CHANCE_SIMILARITY = 0.25  # only a cosine similarity above this counts in favour of an object
_ASPECT_PENALTY = np.float32(0.7)  # keeps the box near the template's aspect ratio; see `best_pose`
_DISPLACEMENT_COST = 0.03  # the cost of a match's squared displacement, measured in patches
_VISIBILITY_SOFTNESS = 0.07  # the width of the sigmoid from a match score to the token's visibility
_OUTSIDE_TOKENS = 8  # how many unmatched tokens `outside_similarity` averages


class AlignmentRange(NamedTuple):
    """How widely to search around a box.

    max_templates : how many templates of the class to try
    scales : the factors to try on the box's size
    max_shift : how far the box may move, as a fraction of its sides
    """

    max_templates: int
    scales: Array
    max_shift: float


class TemplateAlignment(NamedTuple):
    """The best rigid placement of a template on a grid.

    similarities : (template tokens, grid tokens), the cosine similarity of every pair
    box : (4,), the object's box in the image's pixels
    score : the weighted mean of max(similarity - chance, 0) over the template's tokens
    """

    template: TokenTemplate
    grid: TokenGrid
    similarities: Array
    box: Array
    score: float


def align(
    template: TokenTemplate, grid: TokenGrid, box: Array, limits: AlignmentRange
) -> TemplateAlignment:
    """Align a template, starting at the centre and the area of a box (4,) in the image's pixels."""
    similarities = template.tokens @ grid.flat.T
    excess = np.maximum(similarities - np.float32(_CHANCE_SIMILARITY), 0)
    scores = (excess * template.weights[:, None]).reshape(-1, *grid.shape)
    size = np.sqrt(box_areas(box) * np.array([template.aspect, 1 / template.aspect]))
    centre = box_centres(box) - grid.window[:2]
    start = np.concatenate([centre / grid.stride, size / grid.stride]).astype(np.float32)
    best, score = best_pose(
        scores, template.positions, start, limits.scales, limits.max_shift, _ASPECT_PENALTY
    )
    edges = np.concatenate([best[:2] - best[2:] / 2, best[:2] + best[2:] / 2])
    return TemplateAlignment(template, grid, similarities, grid.to_pixels(edges), float(score))


class TokenMatches:
    """The best grid token for each token of an aligned template, and measures of that fit.

    Each attribute has one value for each token of the template.

    scores : the match score, which is the cosine similarity less a cost for the displacement
    matched : the index of the grid token with that score
    underlying : the index of the grid token on which the rigid alignment puts it
    visibility : weights that sum to 1, and are near 0 for tokens that seem to be occluded
    """

    def __init__(self, alignment: TemplateAlignment) -> None:
        self.alignment, template, grid = alignment, alignment.template, alignment.grid
        box = grid.to_tokens(alignment.box)
        expected = box_centres(box) + template.positions * box_sizes(box)
        x, y = token_centres(*grid.shape).T
        squared_distances = (expected[:, :1] - x) ** 2 + (expected[:, 1:] - y) ** 2
        scores = alignment.similarities - _DISPLACEMENT_COST * squared_distances
        self.scores, self.matched = scores.max(axis=1), scores.argmax(axis=1)
        self.underlying = squared_distances.argmin(axis=1)
        visible = expit((self.scores - _CHANCE_SIMILARITY) / _VISIBILITY_SOFTNESS)
        weights = template.weights * visible + 1e-12
        self.visibility = weights / weights.sum()

    def best_half_score(self) -> float:
        """The mean score of the best-matching half of the object. The rest may be occluded."""
        order = np.argsort(-self.scores, kind="stable")
        area = np.cumsum(self.alignment.template.weights[order])
        weights = np.diff(np.minimum(area, 0.5), prepend=0)
        return float(2 * weights @ self.scores[order])

    def layout_covariance(self) -> float:
        """The covariance of the visible tokens with their matches.

        It is high when the parts of the object differ from each other in the same way in both. It
        ignores the mean token, which different objects of one kind have in common.
        """
        weights, tokens = self.visibility, self.alignment.template.tokens
        matches = self.alignment.grid.flat[self.matched]
        mean_product = weights @ (tokens * matches).sum(axis=1)
        return float(mean_product - (weights @ tokens) @ (weights @ matches))

    def outside_similarity(self) -> float:
        """The similarity to the template of the most similar grid tokens that it does not cover.

        It is high when the box holds only a part of the object.
        """
        similarities = self.alignment.similarities.max(axis=0)
        similarities[self.underlying] = 0
        similarities[self.matched[self.scores > _CHANCE_SIMILARITY]] = 0
        return float(np.sort(similarities)[-_OUTSIDE_TOKENS:].mean())

    def residual_angle(self) -> float:
        """The rotation, in degrees, from the template's tokens to their matches."""
        template, grid, _, box, _ = self.alignment
        rows, columns = np.divmod(self.matched, grid.shape[1])
        points = np.column_stack([columns, rows]) * grid.stride
        return rotation_between(template.positions * box_sizes(box), points, self.visibility)


def rotation_between(source: Array, target: Array, weights: Array | None = None) -> float:
    """Return the least-squares rotation from points (n, 2) to others, in degrees anticlockwise."""
    # As complex numbers, centred, and with y pointing up.
    first, second = ((p - np.average(p, 0, weights)) @ (1, -1j) for p in (source, target))
    return float(np.angle(np.average(second * first.conj(), weights=weights), deg=True))
