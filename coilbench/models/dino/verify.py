"""A close look at one proposal: what speaks for each class that it may be."""

from dataclasses import dataclass

import numpy as np

from coilbench.models.dino.crops import crop
from coilbench.models.dino.cues import Signs
from coilbench.models.dino.head import Votes
from coilbench.models.dino.knowledge import Knowledge
from coilbench.models.dino.matching import Grid, Laid, Matches, Play
from coilbench.models.dino.prints import Agreement, ScenePrint, overlay, warped
from coilbench.models.dino.proposals import Proposal, voted_box
from coilbench.models.dino.templates import TINTS
from coilbench.models.dino.tokens import colours_of
from coilbench.picture import Array
from coilbench.vision.boxes import bounding_box, box_areas, box_iou, box_sizes, clip_boxes

_MOST_CLASSES = 5
_WORST_HINT = 0.25  # below the best class's, for one that is still read
_PLAY = Play(templates=6, scales=1.12 ** np.arange(-2, 3), reach=0.2)
_SURE_INLIERS = 14  # from which the homography gives the box and the angle
_BOX_SHARES = np.array([0.5, 0.4, 0.1])  # of the head's box, the template's and the proposal's
_GROWTH, _DOUBT = 0.015, 0.15  # of a side, and of what the first two differ by there


@dataclass(frozen=True)
class Reading:
    """A proposal, read as one class.

    claim : (rows, columns), how surely each token of the crop shows this object
    window : the box that the crop covers
    ranking : all the classes, by what the crop is like at a glance
    """

    code: int
    view: int
    angle: float
    box: Array
    signs: Signs
    claim: Array
    window: Array
    ranking: Array


@dataclass(frozen=True)
class _Look:
    """A crop. `gists` (templates,) says how like it each template is as a whole."""

    proposal: Proposal
    grid: Grid
    votes: Votes
    tints: Array
    gists: Array


class Verifier:
    """Looks at boxes in one picture.

    barred : (templates,), -inf for those at an angle that the object cannot have, and else 0
    keypoints : whether to use them
    """

    def __init__(self, known: Knowledge, pixels: Array, barred: Array, keypoints: bool) -> None:
        self.known, self.pixels, self.barred = known, pixels, barred
        self.print = None
        if keypoints and known.prints.index is not None:
            self.print = ScenePrint(pixels, known.prints, known.codes, known.outlines)

    def readings(self, proposal: Proposal) -> list[Reading]:
        """One for each likely class."""
        look = self._look(proposal)
        hints = np.full(len(proposal.classes), -np.inf)
        np.maximum.at(hints, self.known.template_codes, look.gists)
        hints += 0.03 * np.log((proposal.classes + 1e-3) * (look.votes.classes.mean(0) + 1e-3))
        if self.print:
            tally = self.print.tally(proposal.box, len(hints))
            hints += 0.3 * tally / (tally.sum() + 10)
        ranked = np.argsort(-hints, kind="stable")
        likely = min(_MOST_CLASSES, int((hints > hints.max() - _WORST_HINT).sum()))
        return [self._reading(int(code), look, ranked) for code in ranked[:likely]]

    def _look(self, proposal: Proposal) -> _Look:
        shown, window = crop(self.pixels, proposal.box, self.known.backbone.patch_size)
        tokens, colours = (
            self.known.backbone.patch_tokens(shown),
            colours_of(shown, self.known.backbone.patch_size),
        )
        grid, tints = Grid(self.known.space(tokens), window), colours[..., :TINTS]
        gists = self.known.templates.gists @ grid.gist(proposal.box) + self.barred
        votes = self.known.votes(tokens, colours)
        return _Look(proposal, grid, votes, tints.reshape(-1, TINTS), gists)

    def _reading(self, code: int, look: _Look, ranking: Array) -> Reading:
        known, grid, proposed = self.known, look.grid, look.proposal.box
        laid, index = known.best_laid(code, look.gists, proposed, grid, _PLAY)
        matches, view = laid.matches(), int(known.templates.views[index])
        voted = grid.in_pixels(voted_box(look.votes, code, grid.shape, grid.in_tokens(proposed)))
        box = _joined(voted, laid.box, proposed)
        angle = known.templates.angles[index] + _residual_angle(laid, matches)
        agreement = self.print.agreement(view, code, box) if self.print else Agreement()
        if agreement.inliers >= _SURE_INLIERS:
            moved = warped(known.outlines[view], agreement.warp)
            box, angle = bounding_box(moved), _turning(known.outlines[view], moved)
        claim, seen = look.votes.classes[:, code], matches.seen()
        share = box_areas(clip_boxes(box, self.pixels.shape)) / self.pixels[..., 0].size
        signs = Signs(
            matches.better_half(),
            laid.layout(matches),
            laid.spill(matches),
            float(seen @ claim[matches.best]),
            look.proposal.classes[code],
            box_iou(voted[None], laid.box[None]).item(),
            float(known.templates.angles[index] == 0),
            float(np.log(share + 1e-4)) / 2,
            *_colour_signs(laid.template.tints, look.tints[matches.best], seen),
            np.log1p(agreement.telling / 3),
            overlay(known.pictures[view], known.outlines[view], agreement, self.pixels),
        )
        return Reading(
            code, view, angle % 360, box, signs, claim.reshape(grid.shape), grid.window, ranking
        )


def _joined(voted: Array, laid: Array, proposed: Array) -> Array:
    """Their mean, grown: each falls short where the object is partly hidden."""
    mean = _BOX_SHARES @ [voted, laid, proposed]
    growth = _GROWTH * box_sizes(mean)[[0, 1, 0, 1]] + _DOUBT * np.abs(voted - laid)
    return mean + growth * (-1, -1, 1, 1)


def _colour_signs(
    known: Array, seen: Array, weights: Array
) -> tuple[float, float, float, float, float, float]:
    """From the tints of matched tokens, in the order of `Signs`."""
    off = seen - known
    shift = weights @ off
    vividness = np.log1p(np.hypot(*(weights @ known)[1:3]))
    shading = weights @ np.abs(off[:, 0] - shift[0])
    first, second = (each[:, 1:3] - weights @ each[:, 1:3] for each in (known, seen))
    common, own, other = (weights @ each for each in (first * second, first**2, second**2))
    markings = common.sum() / np.sqrt((own.sum() + 0.05) * (other.sum() + 0.05))
    return vividness, abs(shift[1]), abs(shift[2]), np.hypot(*shift[3:]), shading, markings


def _residual_angle(laid: Laid, matches: Matches) -> float:
    """By which the matches are turned against the template."""
    rows, columns = np.divmod(matches.best, laid.grid.shape[1])
    found = np.column_stack([columns, rows]) * laid.grid.pitch
    return _turning(laid.template.places * box_sizes(laid.box), found, matches.seen())


def _turning(before: Array, after: Array, weights: Array | None = None) -> float:
    """The angle that best turns points (n, 2) onto others, counter-clockwise on screen."""
    first, second = ((p - np.average(p, 0, weights)) @ (1, -1j) for p in (before, after))
    return float(np.angle(np.average(second * first.conj(), weights=weights), deg=True))
