"""Box proposals: each token votes for a box, and NMS merges the votes of all levels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coilbench.models.dino.heads import TokenVotes
from coilbench.models.dino.tokens import token_centres
from coilbench.picture import Array
from coilbench.vision.boxes import clip_boxes, nms_groups

_MIN_VOTE = 0.015  # a token's objectness times its expected IoU; the strongest vote always counts
_MERGE_IOU = 0.5  # votes that overlap a stronger one by more join its proposal
_VOTES_PER_SCORE = 3  # a proposal's score is the mean of its strongest few votes


class BoxProposal(NamedTuple):
    """A box that may hold a known object.

    box : (4,), in the image's pixels; it may reach past the edges
    axis : (2,), the object's main axis; see axes.py
    score : from 0 to 1
    class_id : the class that its tokens resemble most
    voters, weights : the centres (n, 2) of those tokens in the image's pixels, and their weights
    """

    box: Array
    axis: Array
    score: float
    class_id: int
    voters: Array
    weights: Array


def merge_votes(
    levels: Sequence[tuple[TokenVotes, Array]], shape: tuple[int, ...]
) -> list[BoxProposal]:
    """Turn the votes into proposals, best first.

    levels : for each level of the pyramid, its votes and its `Scan.class_ids`
    shape : the image's height and width
    """
    columns = zip(*(_in_pixels(*level, shape) for level in levels), strict=True)
    points, boxes, scores, axes, class_ids = map(np.concatenate, columns)
    voters = np.flatnonzero(scores >= min(_MIN_VOTE, scores.max()))
    proposals = []
    for group in nms_groups(clip_boxes(boxes[voters], shape), scores[voters], _MERGE_IOU):
        members = voters[group]
        weights = scores[members] ** 2 + 1e-12
        # A token sees an edge better the nearer it is to it.
        sides = np.tile(boxes[members[0], 2:] - boxes[members[0], :2], 2)
        nearness = weights[:, None] / (np.abs(boxes[members] - points[members]) / sides + 0.3) ** 2
        box = np.average(boxes[members], axis=0, weights=nearness)
        axis = np.average(axes[members], axis=0, weights=weights)
        score = float(scores[members[:_VOTES_PER_SCORE]].sum() / _VOTES_PER_SCORE)
        class_id = int(np.bincount(class_ids[members], weights).argmax())
        proposals.append(BoxProposal(box, axis, score, class_id, points[members, :2], weights))
    return sorted(proposals, key=lambda each: -each.score)


def _in_pixels(votes: TokenVotes, class_ids: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """One row for each token: its centre as x, y, x, y, its box, its score, axis and class."""
    zoom = np.tile(np.divide(shape[1::-1], class_ids.shape[::-1]), 2)
    points = np.tile(token_centres(*class_ids.shape), 2) * zoom
    boxes = points + votes.offsets.reshape(-1, 4) * (-1, -1, 1, 1) * zoom
    scores = (votes.objectness * votes.ious).ravel()
    return points, boxes, scores, votes.axes.reshape(-1, 2), class_ids.ravel()
