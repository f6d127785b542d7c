"""Box proposals: clustering the heads' votes of single tokens, and NMS over the clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coilbench.compute.compiled import kernel
from coilbench.models.dino.head import HeadVotes
from coilbench.models.dino.tokens import token_centres
from coilbench.picture import Array
from coilbench.vision.boxes import box_areas, box_iou, box_sizes, clip_boxes, non_max_suppression

_MAX_VOTERS, _MIN_OBJECTNESS = 1000, 0.05
_MIN_CLUSTERS, _MIN_SCORE = 40, 0.15  # clustering goes on beyond this many while scores exceed this
_CLUSTER_IOU, _REFINEMENT_IOU = 0.5, 0.2  # for a token's box to join a cluster, and to move its box
_FULL_VOTES, _FULL_VOTES_PER_TOKEN = 3.0, 0.2  # a high score needs this many, plus this per token
_MIN_COARSE_SIDE = 4.5  # tokens: a smaller box is left to a finer level
_SAME_CLASS_IOU, _OTHER_CLASS_IOU = 0.5, 0.7  # the thresholds of NMS
_ROUNDS = 3


@dataclass(frozen=True)
class BoxProposal:
    """A box that may hold a known object.

    box : (4,), in the image's pixels; it may reach past the edges
    class_scores : (classes,), each from 0 to 1
    """

    box: Array
    class_scores: Array

    @property
    def score(self) -> float:
        """The score of all the classes together."""
        return float(self.class_scores.sum())

    @property
    def class_id(self) -> int:
        """The class with the highest score."""
        return int(self.class_scores.argmax())


def cluster_votes(
    votes: HeadVotes, grid: tuple[int, int], shape: tuple[int, ...], finest: bool
) -> list[BoxProposal]:
    """Greedily cluster the tokens that agree on a box and a class, the strongest cluster first.

    grid, shape : the level's rows and columns, and the image's height and width
    finest : whether this is the finest level, which alone proposes small boxes
    """
    objectness = votes.probabilities.sum(axis=1)
    count = min(_MAX_VOTERS, (objectness > _MIN_OBJECTNESS).sum())
    voters = np.argsort(-objectness, kind="stable")[:count]
    points = np.tile(token_centres(*grid)[voters], 2)
    boxes = points + votes.offsets[voters] * (-1, -1, 1, 1)
    classes, weights = votes.probabilities[voters], (objectness * votes.ious)[voters]
    roots = np.sqrt(classes / objectness[voters, None])
    inside = clip_boxes(boxes, grid)
    agree = (box_iou(inside, inside) > _CLUSTER_IOU) & (roots @ roots.T > 0.4)
    agree = agree.astype(np.float32)
    needed = _FULL_VOTES + _FULL_VOTES_PER_TOKEN * box_areas(inside)
    zoom = np.tile(np.divide(shape[1::-1], grid[::-1]), 2)
    found: list[BoxProposal] = []
    score = 1.0
    while weights.any() and (len(found) < _MIN_CLUSTERS or score > _MIN_SCORE):
        support = agree @ weights
        seed = np.argmax(support / np.sqrt(needed) * (weights > 0))
        own = agree[seed] * weights
        if not own.any():
            break
        box = own**2 @ boxes / (own**2).sum()
        alike = (roots @ roots[seed] > 0.6) * objectness[voters] * votes.ious[voters]
        box = _refine_box(box, points, boxes, alike, own)
        score = (own**2).sum() / own.sum() * np.tanh(own.sum() / needed[seed])
        shares = own @ (classes / objectness[voters, None]) / own.sum()
        weights = weights - own
        if finest or box_sizes(box).max() >= _MIN_COARSE_SIDE:
            found.append(BoxProposal(box * zoom, score * shares))
    return found


def regress_box(votes: HeadVotes, class_id: int, grid: tuple[int, int], box: Array) -> Array:
    """Refine a box (4,), in tokens, with the votes for one class."""
    points = np.tile(token_centres(*grid), 2)
    boxes = points + votes.offsets * (-1, -1, 1, 1)
    weights = votes.probabilities[:, class_id] * votes.ious
    return _refine_box(box, points, boxes, weights, np.full(len(boxes), 1e-6, "f4"))


@kernel
def _refine_box(box: Any, points: Any, boxes: Any, weights: Any, base_weights: Any) -> Any:
    """Average the votes for each edge, favouring the tokens near it: the others fall short.

    points, boxes : (n, 4), each token's x, y, x, y, and its box
    weights, base_weights : its weight if its box overlaps `box`, and its weight in any case
    """
    for _ in range(_ROUNDS):
        sums, totals = np.zeros(4), np.zeros(4)
        area = (box[2] - box[0]) * (box[3] - box[1])
        for token, own in enumerate(boxes):
            across = max(min(box[2], own[2]) - max(box[0], own[0]), 0)
            common = across * max(min(box[3], own[3]) - max(box[1], own[1]), 0)
            union = area + (own[2] - own[0]) * (own[3] - own[1]) - common
            overlaps = common > _REFINEMENT_IOU * union
            near = weights[token] * overlaps + np.float64(base_weights[token])
            for side in range(4):
                weight = (near / (abs(points[token, side] - box[side]) + 1)) ** 2
                sums[side] += weight * own[side]
                totals[side] += weight
        box = sums / totals
    return box


def suppress_proposals(proposals: list[BoxProposal], shape: tuple[int, ...]) -> list[BoxProposal]:
    """Apply class-aware NMS to the proposals in an image of this shape. The best come first."""
    boxes = clip_boxes(np.reshape([each.box for each in proposals], (-1, 4)), shape)
    class_ids = np.array([each.class_id for each in proposals])
    max_iou = np.where(class_ids[:, None] == class_ids, _SAME_CLASS_IOU, _OTHER_CLASS_IOU)
    scores = np.array([each.score for each in proposals])
    return [proposals[index] for index in non_max_suppression(boxes, scores, max_iou)]
