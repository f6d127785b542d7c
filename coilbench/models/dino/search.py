"""The search of one image: propose boxes, and verify them until little more is found."""

import numpy as np

from coilbench.models.dino.encoder import TokenEncoder
from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.heads import ProposalHead
from coilbench.models.dino.occupancy import OccupancyMap
from coilbench.models.dino.proposals import BoxProposal, merge_votes
from coilbench.models.dino.pyramid import describe_level, level_shapes
from coilbench.models.dino.scanning import scan
from coilbench.models.dino.tokens import COLOUR_FEATURES
from coilbench.models.dino.verification import ClassHypothesis, ProposalVerifier
from coilbench.picture import Array
from coilbench.vision.boxes import box_iou, clip_boxes

_DUPLICATE_IOU = 0.6  # a box that overlaps a found object by more adds nothing
_MAX_OCCUPIED_VOTES = 0.75  # nor does a proposal with a larger share of its votes on found objects
_FOUND_LOG_ODDS = 0.0  # an object with more counts as found
_BACKGROUND_LOG_ODDS = -1.5  # a proposal that scores no more than this uses up patience
_RECROP_IOU = 0.65  # a likely object whose box moves further from its proposal is cropped again


def propose(
    pixels: Array,
    encoder: TokenEncoder,
    head: ProposalHead,
    gallery: Gallery,
    tokens: int,
    use_colour: bool,
) -> list[BoxProposal]:
    """Scan each level of an RGB image's pyramid, and return the proposals, best first.

    tokens : about how many the finest level has
    """

    def describe(tile: Array) -> Array:
        return np.dstack([encoder.early_tokens(tile), encoder.colours(tile)])

    levels = []
    for shape in level_shapes(pixels.shape, tokens, encoder.patch_size):
        described = describe_level(pixels, shape, encoder.patch_size, describe)
        early, colours = map(np.ascontiguousarray, np.split(described, [-COLOUR_FEATURES], axis=2))
        features, class_ids = scan(early, colours, gallery.prototypes, use_colour)
        levels.append((head(early, features), class_ids))
    return merge_votes(levels, pixels.shape)


def verify_in_turn(
    proposals: list[BoxProposal], verifier: ProposalVerifier, patience: int
) -> list[list[ClassHypothesis]]:
    """Verify proposals until `patience` in a row are background.

    An object of a hidden class neither renews the patience nor occupies pixels. It may be any piece
    of a scene, and must not keep the search from the objects that lie on it.

    Returns the hypotheses of each crop, best first.
    """
    shape = verifier.pixels.shape
    verified, found, occupancy, misses = [], np.zeros((0, 4)), OccupancyMap(shape), 0

    def is_new(box: Array) -> bool:
        return not (box_iou(clip_boxes(box[None], shape), found) > _DUPLICATE_IOU).any()

    for proposal in proposals:
        occupied = np.average(occupancy.at(proposal.voters), weights=proposal.weights)
        if occupied > _MAX_OCCUPIED_VOTES or not is_new(proposal.box):
            continue
        verified.append(verifier.verify(proposal))
        best = verified[-1][0]
        if best.log_odds <= (_FOUND_LOG_ODDS if best.hidden else _BACKGROUND_LOG_ODDS):
            misses += 1
        elif is_new(best.box) and not best.hidden:
            misses = 0
            if box_iou(proposal.box[None], best.box[None]) < _RECROP_IOU:
                moved = proposal._replace(box=best.box, class_id=best.class_id)
                verified.append(verifier.verify(moved))
                best = max(best, verified[-1][0], key=lambda each: each.log_odds)
        if best.log_odds > _FOUND_LOG_ODDS:
            found = np.vstack([found, clip_boxes(best.box, shape)])
            occupancy.occupy(best.window, best.mask, not best.hidden)
        if misses >= patience:
            break
    return verified
