"""The holistic decision: the objects that together explain a picture, each pixel once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit, softmax

from coilbench.models.dino.verify import Reading
from coilbench.picture import Array
from coilbench.vision.boxes import box_areas, box_iou, box_sizes, clip_boxes, intersection_area

_AREA_WEIGHT = 0.7  # log odds of priority, for each e-fold of a sure object's area
_ONE_PLACE = 0.55  # the overlap from which readings compete
_REPEAT, _INSIDE = 0.45, 0.8  # a box repeats one of its class by this overlap, or share inside it
_HALO = 0.25  # the overlap from which a box around a surer one of its class lives on that one
_PART = 0.6  # of its pixels, that its class has taken: then it is a part, and no object
_FREE_SHARE, _COST = 0.3, 6.0  # log odds are lost for the share of its pixels taken beyond this
_FUSING, _FUSING_ODDS = 0.5, 2.0  # the overlap, and the log odds, over which boxes are averaged
_SIDE = 96  # of the map of what is explained


class Finding(NamedTuple):
    """One object.

    readings : the best of each class at its place, best first
    odds : the log odds of each against the background, given the other objects
    chances : of each; what they leave of 1 is the chance that it is nothing known
    """

    readings: list[Reading]
    odds: Array
    chances: Array


def explained(readings: Sequence[Reading], odds: Array, shape: tuple[int, ...]) -> list[Finding]:
    """From readings, with the log odds of each against the background.

    A sure object takes its pixels before a smaller one does, as it explains more. What it has taken
    then counts against any other that needs it, and its own parts are not objects.
    """
    if not readings:
        return []
    boxes = clip_boxes(np.array([each.box for each in readings]), shape)
    codes, extents = np.array([each.code for each in readings]), box_areas(boxes) + 1e-9
    overlap = box_iou(boxes, boxes)
    inside = intersection_area(boxes, boxes) > _INSIDE * extents[:, None]
    repeats = (overlap > _REPEAT) | inside | inside.T & (overlap > _HALO)
    places = _places(odds, overlap, codes)
    leaders = np.array([place[0] for place in places])
    priority = odds + _AREA_WEIGHT * np.log(extents / extents.min()) * (odds > 0)
    alike = codes[:, None] == codes
    says = alike * (overlap > _FUSING) * np.exp((odds - odds[:, None]).clip(max=0) / _FUSING_ODDS)
    np.fill_diagonal(says, 1)
    fused = says @ boxes / says.sum(axis=1, keepdims=True)
    board, found = _Board(shape), []
    kept: list[int] = []
    for place in (places[i] for i in np.argsort(-priority[leaders], kind="stable")):
        first = place[0]
        claim = board.claim(readings[first])
        if (repeats & alike)[first, kept].any() or board.share(claim, codes[first]) > _PART:
            continue
        own = odds[place] - _COST * max(board.share(claim) - _FREE_SHARE, 0)
        board.take(claim, codes[first], expit(own[0] + 2))
        kept.append(first)
        best = [replace(readings[index], box=fused[index]) for index in place]
        found.append(Finding(best, own, expit(own[0]) * softmax(own)))
    return found


def _places(odds: Array, overlap: Array, codes: Array) -> list[list[int]]:
    """The readings of one box compete, whichever crop they come from. Each class enters once."""
    free, places = np.ones(len(odds), bool), []
    order = np.argsort(-odds, kind="stable")
    for first in order:
        if free[first]:
            near = order[(free & (overlap[first] > _ONE_PLACE))[order] | (order == first)]
            free[near] = False
            places.append(near[np.sort(np.unique(codes[near], return_index=True)[1])].tolist())
    return places


class _Board:
    """A small map of how surely each pixel is explained, by each class and by any."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.zoom = _SIDE / max(shape[:2])
        self.size = max(1, round(shape[1] * self.zoom)), max(1, round(shape[0] * self.zoom))
        self.taken: dict[int | None, Array] = {}

    def claim(self, reading: Reading) -> Array:
        """The pixels that it would explain: from 0 to 1, and only in its box."""
        pitch = box_sizes(reading.window) / reading.claim.shape[::-1] * self.zoom
        placing = np.column_stack(
            [np.diag(pitch), reading.window[:2] * self.zoom + pitch / 2 - 0.5]
        )
        surest = reading.claim / (reading.claim.max() + 1e-9)
        placed = cv2.warpAffine(surest, placing, self.size, borderMode=cv2.BORDER_REPLICATE)
        left, top, right, bottom = np.rint(reading.box * self.zoom).clip(0).astype(int)
        claim = np.zeros_like(placed)
        claim[top : bottom + 1, left : right + 1] = placed[top : bottom + 1, left : right + 1]
        return claim

    def share(self, claim: Array, code: int | None = None) -> float:
        """Of a claim, what is taken already."""
        return float((claim * self.taken.get(code, 0)).sum() / (claim.sum() + 1e-9))

    def take(self, claim: Array, code: int, chance: float) -> None:
        for key in (code, None):
            self.taken[key] = np.maximum(self.taken.get(key, 0), chance * np.minimum(2 * claim, 1))
