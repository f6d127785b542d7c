"""From the votes of single tokens to boxes that may hold a known object."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coilbench.compute.compiled import kernel
from coilbench.models.dino.head import Votes
from coilbench.models.dino.tokens import token_centres
from coilbench.picture import Array
from coilbench.vision.boxes import box_areas, box_iou, box_sizes, clip_boxes

_MOST_VOTERS, _LEAST_CHANCE = 1000, 0.05
_LOOKED_FOR, _FAINT = 40, 0.15  # so many groups, and then more until one has this belief
_AGREEING, _JOINING = 0.5, 0.2  # the overlap of two tokens' boxes: to form a group, and to move it
_NEEDED, _NEEDED_SHARE = 3.0, 0.2  # votes for a firm belief: so many, and this share of the box
_LEAST_COARSE = 4.5  # tokens: a smaller box is left to a finer level
_REPEATING, _REPEATING_ANOTHER = 0.5, 0.7  # overlaps with a box of its class, and of another
_ROUNDS = 3


@dataclass(frozen=True)
class Proposal:
    """box : (4,), in the picture's pixels; it may reach past the edges
    classes : (classes,), the head's belief in each, from 0 to 1
    """

    box: Array
    classes: Array

    @property
    def belief(self) -> float:
        return float(self.classes.sum())


def pooled(
    votes: Votes, grid: tuple[int, int], shape: tuple[int, ...], finest: bool
) -> list[Proposal]:
    """Tokens that agree on the box and on the class pool their votes, the strongest group first."""
    chances = votes.classes.sum(axis=1)
    voters = np.argsort(-chances, kind="stable")[
        : min(_MOST_VOTERS, (chances > _LEAST_CHANCE).sum())
    ]
    points = np.tile(token_centres(*grid)[voters], 2)
    boxes = points + votes.reaches[voters] * (-1, -1, 1, 1)
    classes, weights = votes.classes[voters], (chances * votes.fits)[voters]
    roots = np.sqrt(classes / chances[voters, None])
    inside = clip_boxes(boxes, grid)
    agree = (box_iou(inside, inside) > _AGREEING) & (roots @ roots.T > 0.4)
    agree = agree.astype(np.float32)
    needed = _NEEDED + _NEEDED_SHARE * box_areas(inside)
    zoom = np.tile(np.divide(shape[1::-1], grid[::-1]), 2)
    found: list[Proposal] = []
    belief = 1.0
    while weights.any() and (len(found) < _LOOKED_FOR or belief > _FAINT):
        support = agree @ weights
        seed = np.argmax(support / np.sqrt(needed) * (weights > 0))
        own = agree[seed] * weights
        if not own.any():
            break
        box = own**2 @ boxes / (own**2).sum()
        alike = (roots @ roots[seed] > 0.6) * chances[voters] * votes.fits[voters]
        box = _settled(box, points, boxes, alike, own)
        belief = (own**2).sum() / own.sum() * np.tanh(own.sum() / needed[seed])
        shares = own @ (classes / chances[voters, None]) / own.sum()
        weights = weights - own
        if finest or box_sizes(box).max() >= _LEAST_COARSE:
            found.append(Proposal(box * zoom, belief * shares))
    return found


def voted_box(votes: Votes, code: int, grid: tuple[int, int], box: Array) -> Array:
    """The box, near this one, on which the tokens of a class settle."""
    points = np.tile(token_centres(*grid), 2)
    boxes = points + votes.reaches * (-1, -1, 1, 1)
    return _settled(
        box, points, boxes, votes.classes[:, code] * votes.fits, np.full(len(boxes), 1e-6, "f4")
    )


@kernel
def _settled(box: Any, points: Any, boxes: Any, weights: Any, sure: Any) -> Any:
    """Each side is left to the tokens that lie nearest to it: the others guess too short.

    points, boxes : (n, 4), each token's x, y, x, y, and its box
    weights, sure : its say if its box overlaps this one, and its say in any case
    """
    for _ in range(_ROUNDS):
        sums, says = np.zeros(4), np.zeros(4)
        area = (box[2] - box[0]) * (box[3] - box[1])
        for token, own in enumerate(boxes):
            across = max(min(box[2], own[2]) - max(box[0], own[0]), 0)
            common = across * max(min(box[3], own[3]) - max(box[1], own[1]), 0)
            union = area + (own[2] - own[0]) * (own[3] - own[1]) - common
            near = weights[token] * (common > _JOINING * union) + np.float64(sure[token])
            for side in range(4):
                say = (near / (abs(points[token, side] - box[side]) + 1)) ** 2
                sums[side] += say * own[side]
                says[side] += say
        box = sums / says
    return box


def distinct(proposals: list[Proposal], shape: tuple[int, ...]) -> list[Proposal]:
    """Surest first, without those that repeat a surer one."""
    ranked = sorted(proposals, key=lambda each: -each.belief)
    boxes = clip_boxes(np.reshape([each.box for each in ranked], (-1, 4)), shape)
    codes = np.array([each.classes.argmax() for each in ranked])
    repeats = box_iou(boxes, boxes) > np.where(
        codes[:, None] == codes, _REPEATING, _REPEATING_ANOTHER
    )
    kept: list[int] = []
    for index in range(len(ranked)):
        if not repeats[index, kept].any():
            kept.append(index)
    return [ranked[index] for index in kept]
