"""From a picture to the readings of its likeliest boxes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coilbench.models.dino.knowledge import Knowledge
from coilbench.models.dino.levels import grids, level
from coilbench.models.dino.matching import Grid, Play
from coilbench.models.dino.proposals import Proposal, distinct, pooled
from coilbench.models.dino.tokens import COLOURS, colours_of
from coilbench.models.dino.verify import Reading, Verifier
from coilbench.picture import Array
from coilbench.vision.boxes import box_areas, box_iou, box_sizes, intersection_area

_SCREENED, _ALWAYS_SCREENED = 48, 0.25  # so many proposals, and any with such a belief
_BELIEF_WEIGHT = 0.035
_PLAY = Play(templates=4, scales=1.15 ** np.arange(-2, 5), reach=0.3)
_BEST_GIRTH = 7  # tokens
_HOPEFUL = -1.0  # the log odds from which a look was not in vain
_SURE = 2.0  # and from which the smaller boxes of its class inside it are its parts


def search(verifier: Verifier, weights: Array, tokens: int, patience: int) -> list[Reading]:
    """Look at the proposals in turn, until `patience` in a row are nothing.

    weights : of the cues
    tokens : of the finest level
    """
    readings, in_vain = [], 0
    for own, odds in looks(verifier, weights, tokens):
        readings += own
        in_vain = 0 if odds > _HOPEFUL else in_vain + 1
        if in_vain >= patience:
            break
    return readings


def looks(verifier: Verifier, weights: Array, tokens: int) -> Iterator[tuple[list[Reading], float]]:
    """The readings of each proposal, and their best log odds; none repeats an earlier look.

    Those that keypoints sight come first, and then the head's by their promise.
    """
    known = verifier.known
    sightings = verifier.print.sightings() if verifier.print else []
    classes = np.arange(known.codes.max() + 1)
    sighted = [Proposal(box, 0.5 * (classes == known.codes[view])) for view, box in sightings]
    boxes, codes, settled = np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool)
    for proposal in sighted + _voted(verifier, tokens):
        box, code = proposal.box[None], proposal.classes.argmax()
        overlap, inside = box_iou(box, boxes)[0], intersection_area(box, boxes)[0] / box_areas(box)
        repeats = np.where(codes == code, (overlap > 0.6) | settled & (inside > 0.7), overlap > 0.7)
        if not repeats.any():
            own = verifier.readings(proposal)
            odds = max(float(each.signs.evidence() @ weights) for each in own)
            boxes, codes = np.vstack([boxes, box]), np.append(codes, code)
            settled = np.append(settled, odds > _SURE)
            yield own, odds


def _voted(verifier: Verifier, tokens: int) -> list[Proposal]:
    known, pixels = verifier.known, verifier.pixels
    patch_size = known.backbone.patch_size

    def describe(tile: Array) -> Array:
        return np.dstack([known.backbone.patch_tokens(tile), colours_of(tile, patch_size)])

    whole, levels, found = np.array([0, 0, *pixels.shape[1::-1]], float), [], []
    for number, grid in enumerate(grids(pixels.shape, tokens, patch_size)):
        own, colours = np.split(level(pixels, grid, patch_size, describe), [-COLOURS], axis=2)
        found += pooled(known.votes(own, colours), grid, pixels.shape, finest=number == 0)
        levels.append(Grid(known.space(own), whole))
    screened = [
        _screened(each, levels, known, verifier.barred)
        for rank, each in enumerate(distinct(found, pixels.shape))
        if rank < _SCREENED or each.belief > _ALWAYS_SCREENED
    ]
    return [each for each, _ in sorted(screened, key=lambda pair: -pair[1])]


def _screened(
    proposal: Proposal, levels: list[Grid], known: Knowledge, barred: Array
) -> tuple[Proposal, float]:
    """With its promise and a better box, from its class's templates on the scene's own tokens.

    The head has only met generated things, and takes much that is real for a known object.
    """
    box, code = proposal.box, int(proposal.classes.argmax())
    grid = min(levels, key=lambda g: abs(np.log(box_areas(g.in_tokens(box)) / _BEST_GIRTH**2)))
    margin = 0.6 * np.sqrt(box_sizes(box) * box_sizes(box).max())
    around = grid.part(box + np.concatenate([-margin, margin]))
    gists = known.templates.gists @ grid.gist(box) + barred
    laid, _ = known.best_laid(code, gists, box, around, _PLAY)
    trust = np.clip((np.sqrt(box_areas(grid.in_tokens(laid.box))) - 4) / 8, 0, 0.6)
    promise = laid.gain + _BELIEF_WEIGHT * np.log(proposal.classes[code])
    return replace(proposal, box=box + trust * (laid.box - box)), promise
