"""Choosing the objects that explain an image, with a penalty for pixels that they share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit, softmax

from coilbench.models.dino.verification import ClassHypothesis
from coilbench.picture import Array
from coilbench.vision.boxes import (
    box_areas,
    box_containment,
    box_iou,
    box_sizes,
    clip_boxes,
    nms_groups,
)

# Grouping and order
_COMPETING_IOU = 0.55  # hypotheses that overlap by more are taken to be about the same object
_AREA_WEIGHT = 0.7  # a likely object's priority is its log odds + this × log(relative area)

# A box is a duplicate of an accepted box of its class in any of three cases:
_DUPLICATE_IOU = 0.45  # their IoU exceeds this;
_DUPLICATE_CONTAINMENT = 0.8  # more than this fraction of it lies inside the accepted box;
_ENCLOSING_IOU = 0.25  # the accepted box lies inside it in that way, and their IoU exceeds this.

# Pixels that accepted objects already explain
_MAP_SIDE = 96  # the longer side of the occupancy map
_MAX_SAME_CLASS_OCCUPANCY = 0.6  # an object with more of its pixels taken by its class is a part
_FREE_OCCUPANCY = 0.3  # this fraction of an object's pixels may be taken by others at no cost
_OCCUPANCY_COST = 6.0  # the log odds that it loses, times the fraction beyond that
_OCCUPANCY_BIAS = 2  # an object occupies its pixels with the strength sigmoid(log odds + this)

# Box fusion
_FUSION_IOU = 0.5  # a box is averaged with those of its class that overlap it by more
_FUSION_TEMPERATURE = 2.0  # one that is this many log odds weaker has the weight 1 / e


class ExplainedObject(NamedTuple):
    """One object, with the classes that compete for it.

    hypotheses : the best one of each class, best first
    log_odds : of each against the background, given the objects that were accepted before it
    confidences : of each. Their sum is the probability that this is a known object at all.
    """

    hypotheses: list[ClassHypothesis]
    log_odds: Array
    confidences: Array


def explain_scene(
    hypotheses: Sequence[ClassHypothesis], log_odds: Array, shape: tuple[int, ...]
) -> list[ExplainedObject]:
    """Group hypotheses into objects, and accept these greedily.

    Large, confident objects come first, as they explain more of the image. A later object is
    dropped if it is a duplicate or a part of an accepted one of its class. Otherwise it loses log
    odds for the pixels that it shares with any accepted object.

    log_odds : (hypotheses,), of each against the background
    shape : the image's height and width

    Returns the objects in the order in which they were accepted.
    """
    if not hypotheses:
        return []
    boxes = clip_boxes(np.array([each.box for each in hypotheses]), shape)
    class_ids = np.array([each.class_id for each in hypotheses])
    same_class = class_ids[:, None] == class_ids
    duplicates = same_class & _duplicates(boxes)
    fused = _fuse_boxes(boxes, log_odds, same_class)
    areas = box_areas(boxes) + 1e-9
    priority = log_odds + _AREA_WEIGHT * np.log(areas / areas.min()) * (log_odds > 0)
    groups = nms_groups(boxes, log_odds, _COMPETING_IOU)

    occupancy, objects = _OccupancyMap(shape), []
    accepted: list[int] = []
    for group in sorted(groups, key=lambda group: -priority[group[0]]):
        best = group[0]
        mask = occupancy.soft_mask(hypotheses[best])
        is_part = occupancy.fraction(mask, class_ids[best]) > _MAX_SAME_CLASS_OCCUPANCY
        if is_part or duplicates[best, accepted].any():
            continue
        best_of_each_class = group[np.sort(np.unique(class_ids[group], return_index=True)[1])]
        penalty = _OCCUPANCY_COST * max(occupancy.fraction(mask) - _FREE_OCCUPANCY, 0)
        odds = log_odds[best_of_each_class] - penalty
        occupancy.occupy(mask, class_ids[best], expit(odds[0] + _OCCUPANCY_BIAS))
        accepted.append(best)
        competing = [replace(hypotheses[i], box=fused[i]) for i in best_of_each_class]
        objects.append(ExplainedObject(competing, odds, expit(odds[0]) * softmax(odds)))
    return objects


def _duplicates(boxes: Array) -> Array:
    """bool (n, n): whether the row's box would be a duplicate, were the column's accepted."""
    iou, inside = box_iou(boxes, boxes), box_containment(boxes, boxes) > _DUPLICATE_CONTAINMENT
    return (iou > _DUPLICATE_IOU) | inside | (inside.T & (iou > _ENCLOSING_IOU))


def _fuse_boxes(boxes: Array, log_odds: Array, same_class: Array) -> Array:
    """(n, 4): each box, averaged with its neighbours of the same class."""
    neighbours = same_class & (box_iou(boxes, boxes) > _FUSION_IOU)
    weights = neighbours * np.exp((log_odds - log_odds[:, None]).clip(max=0) / _FUSION_TEMPERATURE)
    np.fill_diagonal(weights, 1)
    return weights @ boxes / weights.sum(axis=1, keepdims=True)


class _OccupancyMap:
    """Small maps of how far each pixel is explained, from 0 to 1: by each class, and by any."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.zoom = _MAP_SIDE / max(shape[:2])
        self.size = max(1, round(shape[1] * self.zoom)), max(1, round(shape[0] * self.zoom))
        self.maps: dict[int | None, Array] = {}  # by class id; None is for any class

    def soft_mask(self, hypothesis: ClassHypothesis) -> Array:
        """The heads' probabilities on the map, scaled to a peak of 1, and 0 outside the box."""
        probabilities, window = hypothesis.probabilities, hypothesis.window
        stride = box_sizes(window) / probabilities.shape[::-1] * self.zoom
        transform = np.column_stack([np.diag(stride), window[:2] * self.zoom + stride / 2 - 0.5])
        scaled = probabilities / (probabilities.max() + 1e-9)
        warped = cv2.warpAffine(scaled, transform, self.size, borderMode=cv2.BORDER_REPLICATE)
        left, top, right, bottom = np.rint(hypothesis.box * self.zoom).clip(0).astype(int)
        mask, in_box = np.zeros_like(warped), np.s_[top : bottom + 1, left : right + 1]
        mask[in_box] = warped[in_box]
        return mask

    def fraction(self, mask: Array, class_id: int | None = None) -> float:
        """The fraction of a soft mask that is already occupied, by one class or by any."""
        return float((mask * self.maps.get(class_id, 0)).sum() / (mask.sum() + 1e-9))

    def occupy(self, mask: Array, class_id: int, strength: float) -> None:
        """Mark a soft mask as explained: with the full `strength` wherever it exceeds ½."""
        for key in (class_id, None):
            self.maps[key] = np.maximum(self.maps.get(key, 0), strength * np.minimum(2 * mask, 1))
