"""The second stage of the detector: verify the proposals until little more is found."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from coilbench.compute.parallel import SpareCores
from coilbench.models.dino.axes import axis_of
from coilbench.models.dino.occupancy import OccupancyMap
from coilbench.models.dino.proposals import BoxProposal
from coilbench.models.dino.verification import ClassHypothesis, ProposalVerifier
from coilbench.picture import Array
from coilbench.vision.boxes import box_containment, box_iou, clip_boxes

# A proposal is skipped if its score, without the votes that lie on found objects, is below both
# of these. The second is a fraction of the image's best score.
_MIN_SCORE, _MIN_RELATIVE_SCORE = 0.18, 0.25
_DUPLICATE_IOU = 0.6  # a box that overlaps a found object by more adds nothing
_MAX_OCCUPIED_VOTES = 0.75  # nor does a proposal with a larger share of its votes on found objects
_FOUND_LOG_ODDS = 0.0  # an object with more counts as found
_BACKGROUND_LOG_ODDS = -1.5  # a proposal that scores no more than this uses up patience
_MAX_PREFETCH_CONTAINMENT = 0.5  # a box further inside an unverified one waits for that one

# A likely object is cropped again if its refined box has less than this IoU with its proposal.
_RECROP_IOU = 0.62


class _FoundObjects:
    """The boxes and the pixels of the objects that a search has found so far."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape, self._boxes, self._occupancy = shape, np.zeros((0, 4)), OccupancyMap(shape)

    def add(self, found: ClassHypothesis) -> None:
        self._boxes = np.vstack([self._boxes, clip_boxes(found.box, self._shape)])
        if not found.hidden:
            self._occupancy.occupy(found.window, found.mask, 1.0)

    def is_new(self, box: Array) -> bool:
        ious = box_iou(clip_boxes(box[None], self._shape), self._boxes)
        return not (ious > _DUPLICATE_IOU).any()

    def leaves_open(self, proposal: BoxProposal, min_score: float) -> bool:
        """Whether enough of a proposal is unexplained for it to be worth verifying."""
        occupied = proposal.weights @ self._occupancy.at(proposal.voters) / proposal.weights.sum()
        is_free = occupied <= _MAX_OCCUPIED_VOTES and proposal.score * (1 - occupied) >= min_score
        return is_free and self.is_new(proposal.box)


def verify_in_turn(
    proposals: Sequence[BoxProposal], verifier: ProposalVerifier, patience: int, cores: SpareCores
) -> list[list[ClassHypothesis]]:
    """Verify proposals, best first, until `patience` in a row are background.

    An object of a hidden class neither renews the patience nor occupies pixels. It may be any piece
    of a scene, and must not keep the search from the objects that lie on it.

    Spare cores verify the next proposals in advance. A result is only used once its turn has come,
    so the answers do not depend on the number of cores.

    Returns the hypotheses of each crop, best first.
    """
    min_score = min(_MIN_SCORE, _MIN_RELATIVE_SCORE * proposals[0].score)
    proposals = [each for each in proposals if each.score >= min_score]
    verified, found, misses = [], _FoundObjects(verifier.pixels.shape), 0

    def verify(index: int) -> list[list[ClassHypothesis]]:
        """The hypotheses of a proposal's crop, and of its refined box if that needs a crop too."""
        proposal = proposals[index]
        first = verifier.verify(proposal)
        best = first[0]
        # This may run ahead of its turn. A box that is not new by then never becomes new again.
        if best.hidden or not (found.is_new(best.box) and _needs_recrop(proposal, best)):
            return [first]
        axis = axis_of(best.aligned_box)
        refined = proposal._replace(box=best.box, axis=axis, class_id=best.class_id)
        return [first, verifier.verify(refined)]

    def upcoming(current: int) -> Iterator[int]:
        """The later proposals that will probably be verified, whatever the earlier ones show."""
        earlier = [proposals[current].box]
        for index, each in enumerate(proposals[current + 1 :], current + 1):
            if found.leaves_open(each, min_score):
                inside = box_containment(each.box[None], np.array(earlier)).max()
                if inside <= _MAX_PREFETCH_CONTAINMENT:
                    earlier.append(each.box)
                    yield index

    for index, proposal in enumerate(proposals):
        if not found.leaves_open(proposal, min_score):
            continue
        # The search may end before any later ones, and would then have to wait for their threads.
        within_patience = islice(upcoming(index), patience - misses - 1)
        first, *again = cores.with_prefetch(verify, index, within_patience)
        verified.append(first)
        best = first[0]
        is_new = found.is_new(best.box) and not best.hidden
        if best.log_odds <= (_FOUND_LOG_ODDS if best.hidden else _BACKGROUND_LOG_ODDS):
            misses += 1
        elif is_new:
            misses = 0
        if is_new and again:
            verified += again
            best = max(best, again[0][0], key=lambda each: each.log_odds)
        if best.log_odds > _FOUND_LOG_ODDS:
            found.add(best)
        if misses >= patience:
            break
    return verified


def _needs_recrop(proposal: BoxProposal, best: ClassHypothesis) -> bool:
    """Whether to verify an object again, on a crop of its refined box."""
    iou = box_iou(proposal.box[None], best.box[None]).item()
    return best.log_odds > _BACKGROUND_LOG_ODDS and iou < _RECROP_IOU
