"""The search of one image: propose boxes, rank them, and verify them until little more is found."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coilbench.models.dino.alignment import AlignmentRange
from coilbench.models.dino.proposals import BoxProposal, cluster_votes, suppress_proposals
from coilbench.models.dino.pyramid import describe_level, level_shapes
from coilbench.models.dino.tokens import COLOUR_FEATURES, TokenGrid, colour_features
from coilbench.models.dino.verification import ClassHypothesis, ProposalVerifier
from coilbench.picture import Array
from coilbench.vision.boxes import box_areas, box_containment, box_iou, box_sizes, grow_boxes

# Proposals
_KEYPOINT_PROPOSAL_SCORE = 0.5  # stands in for the heads' score where keypoints propose a box
_TOP_PROPOSALS = 48  # this many of the heads' proposals are ranked,
_ALWAYS_RANKED_SCORE = 0.25  # and any further one whose score exceeds this

# Ranking, by alignment on the pyramid
_ALIGNMENT = AlignmentRange(max_templates=4, scales=1.15 ** np.arange(-2, 5), max_shift=0.3)
_TARGET_SIDE = 7  # tokens; a proposal is aligned on the level where its side is nearest to this
_CONTEXT_MARGIN = 0.6  # the tokens around a square box that take part, as a fraction of its side
_HEAD_WEIGHT = 0.035  # of the log of the proposal's score, which is added to the alignment's
# The box then moves towards the aligned one, by a fraction that rises with that one's side.
_MIN_ALIGNED_SIDE, _ALIGNED_SIDE_RANGE = 4, 8  # tokens: the fraction is (side - 4) / 8,
_MAX_ALIGNED_WEIGHT = 0.6  # from 0 up to this

# Verification. A proposal is skipped as a duplicate of a verified one above these overlaps.
_SAME_CLASS_IOU, _OTHER_CLASS_IOU = 0.6, 0.7
_PART_CONTAINMENT = 0.7  # the fraction of it inside a confident proposal of the same class
_CONFIDENT_LOG_ODDS = 2.0
_BACKGROUND_LOG_ODDS = -1.0  # a proposal that scores no more than this uses up patience


def search(
    verifier: ProposalVerifier, cue_weights: Array, tokens: int, patience: int
) -> list[ClassHypothesis]:
    """Verify an image's proposals until `patience` in a row turn out to be background.

    cue_weights : (CUES,)
    tokens : about how many the finest level of the pyramid has

    Returns the hypotheses of all the verified proposals.
    """
    found, misses = [], 0
    for hypotheses, log_odds in verified_proposals(verifier, cue_weights, tokens):
        found += hypotheses
        misses = 0 if log_odds > _BACKGROUND_LOG_ODDS else misses + 1
        if misses >= patience:
            break
    return found


def verified_proposals(
    verifier: ProposalVerifier, cue_weights: Array, tokens: int
) -> Iterator[tuple[list[ClassHypothesis], float]]:
    """Verify proposals lazily, best first. Yields each one's hypotheses, and their best log odds.

    Duplicates are suppressed as in NMS, but one at a time, as the rule depends on how confident the
    verification of the earlier proposals was.
    """
    boxes, class_ids, confident = np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool)
    for proposal in _keypoint_proposals(verifier) + _head_proposals(verifier, tokens):
        box, same_class = proposal.box[None], class_ids == proposal.class_id
        overlaps = box_iou(box, boxes) > np.where(same_class, _SAME_CLASS_IOU, _OTHER_CLASS_IOU)
        is_part = same_class & confident & (box_containment(box, boxes) > _PART_CONTAINMENT)
        if (overlaps | is_part).any():
            continue
        hypotheses = verifier.verify(proposal)
        log_odds = max(each.log_odds(cue_weights) for each in hypotheses)
        boxes, class_ids = np.vstack([boxes, box]), np.append(class_ids, proposal.class_id)
        confident = np.append(confident, log_odds > _CONFIDENT_LOG_ODDS)
        yield hypotheses, log_odds


def _keypoint_proposals(verifier: ProposalVerifier) -> list[BoxProposal]:
    class_ids = verifier.gallery.class_ids
    classes = np.arange(class_ids.max() + 1)
    return [
        BoxProposal(box, _KEYPOINT_PROPOSAL_SCORE * (classes == class_ids[view]))
        for view, box in (verifier.keypoints.proposals() if verifier.keypoints else [])
    ]


def _head_proposals(verifier: ProposalVerifier, tokens: int) -> list[BoxProposal]:
    """The heads' proposals from all levels of the pyramid, after NMS, best first."""
    gallery, pixels = verifier.gallery, verifier.pixels
    patch_size = gallery.backbone.patch_size

    def describe(tile: Array) -> Array:
        return np.dstack([gallery.backbone.patch_tokens(tile), colour_features(tile, patch_size)])

    frame, levels, proposals = np.array([0, 0, *pixels.shape[1::-1]], float), [], []
    for number, shape in enumerate(level_shapes(pixels.shape, tokens, patch_size)):
        features = describe_level(pixels, shape, patch_size, describe)
        raw_tokens, colours = np.split(features, [-COLOUR_FEATURES], axis=2)
        votes = gallery.votes(raw_tokens, colours)
        proposals += cluster_votes(votes, shape, pixels.shape, finest=number == 0)
        levels.append(TokenGrid(gallery.whitening(raw_tokens), frame))
    rescored = [
        _rescore(proposal, levels, verifier)
        for rank, proposal in enumerate(suppress_proposals(proposals, pixels.shape))
        if rank < _TOP_PROPOSALS or proposal.score > _ALWAYS_RANKED_SCORE
    ]
    return [proposal for proposal, _ in sorted(rescored, key=lambda pair: -pair[1])]


def _rescore(
    proposal: BoxProposal, levels: list[TokenGrid], verifier: ProposalVerifier
) -> tuple[BoxProposal, float]:
    """Align the proposal's class on the pyramid. Returns it with a better box, and a ranking score.

    The heads' own score ranks poorly: they were trained against generated distractors, and mistake
    many real ones for known objects. The pyramid is already there, so this needs no backbone pass.
    """
    box, class_id, sides = proposal.box, proposal.class_id, box_sizes(proposal.box)
    level = min(levels, key=lambda g: abs(np.log(box_areas(g.to_tokens(box)) / _TARGET_SIDE**2)))
    context = level.subgrid(grow_boxes(box, _CONTEXT_MARGIN * np.sqrt(sides * sides.max())))
    similarities = verifier.pooled_similarities(level, box)
    aligned, _ = verifier.gallery.align_class(class_id, similarities, context, box, _ALIGNMENT)
    side = np.sqrt(box_areas(level.to_tokens(aligned.box)))
    weight = np.clip((side - _MIN_ALIGNED_SIDE) / _ALIGNED_SIDE_RANGE, 0, _MAX_ALIGNED_WEIGHT)
    score = aligned.score + _HEAD_WEIGHT * np.log(proposal.class_scores[class_id])
    return replace(proposal, box=box + weight * (aligned.box - box)), score
