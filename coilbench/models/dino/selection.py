"""From scored hypotheses to objects: NMS, and the competition of classes for each object."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from coilbench.models.dino.occupancy import OccupancyMap
from coilbench.models.dino.verification import ClassHypothesis
from coilbench.picture import Array
from coilbench.vision.boxes import box_areas, box_iou, clip_boxes, grow_boxes, nms_groups

_COMPETING_IOU = 0.6  # hypotheses that overlap by more are taken to be about the same object
_DUPLICATE_IOU = 0.45  # a box that overlaps an accepted one of its class by more is dropped
_AREA_WEIGHT = 1.0  # a likely object's priority is its log odds + this × log(its area)
_LIKELY_LOG_ODDS = -1.0

# Pixels that accepted objects already explain
_FREE_OCCUPANCY = 0.25  # this share of an object's pixels may belong to others at no cost
_OCCUPANCY_COST = 6.0  # the log odds that it loses, times the share beyond that

# The reported box
_FUSION_IOU = 0.4  # it is averaged with the boxes of its class that overlap it by more,
_FUSION_TEMPERATURE = 2.0  # where one that is this many log odds weaker has the weight 1 / e
_MARGIN = 0.02  # of the root of its area; people draw boxes a little looser than a mask's


class FoundObject(NamedTuple):
    """One object, with the classes that compete for it.

    hypotheses : the best one of each class, best first
    log_odds : of each against the background, given the objects that were accepted before it
    confidences : of each. Their sum is the probability that this is a known object at all.
    """

    hypotheses: list[ClassHypothesis]
    log_odds: Array
    confidences: Array


def select_objects(
    crops: Sequence[Sequence[ClassHypothesis]], shape: tuple[int, ...]
) -> list[FoundObject]:
    """Group hypotheses into objects, and accept these greedily.

    Large, likely objects come first, so that a whole tends to precede its parts. A later object
    loses log odds for the pixels that it shares with accepted ones. Touching copies share none. An
    object of a hidden class claims no pixels, as it may be a piece of background.

    crops : the hypotheses of each crop
    shape : the image's height and width
    """
    hypotheses = [each for crop in crops for each in crop]
    log_odds = np.array([each.log_odds for each in hypotheses])
    whole_boxes = np.array([each.box for each in hypotheses])
    boxes = clip_boxes(whole_boxes, shape)
    class_ids = np.array([each.class_id for each in hypotheses])
    area_bonus = _AREA_WEIGHT * np.log1p(box_areas(boxes) / (box_areas(boxes).min() + 1))
    priorities = log_odds + area_bonus * (log_odds > _LIKELY_LOG_ODDS)

    def same_class_ious(index: int) -> Array:
        return box_iou(boxes[index, None], boxes)[0] * (class_ids == class_ids[index])

    def with_fused_box(index: int) -> ClassHypothesis:
        weights = np.exp((log_odds - log_odds[index]).clip(max=0) / _FUSION_TEMPERATURE)
        weights *= (same_class_ious(index) > _FUSION_IOU) | (np.arange(len(boxes)) == index)
        box = np.average(whole_boxes, axis=0, weights=weights)
        return replace(
            hypotheses[index], box=grow_boxes(box, np.full(2, _MARGIN * box_areas(box) ** 0.5))
        )

    occupancy, objects = OccupancyMap(shape), []
    accepted: list[int] = []
    groups = nms_groups(boxes, log_odds, _COMPETING_IOU)
    for group in sorted(groups, key=lambda group: -priorities[group[0]]):
        if (same_class_ious(group[0])[accepted] > _DUPLICATE_IOU).any():
            continue
        accepted.append(group[0])
        best = hypotheses[group[0]]
        rivals = group[np.sort(np.unique(class_ids[group], return_index=True)[1])]
        shared = occupancy.occupied_share(best.window, best.mask)
        odds = log_odds[rivals] - _OCCUPANCY_COST * max(shared - _FREE_OCCUPANCY, 0)
        if not best.hidden:
            occupancy.occupy(best.window, best.mask, expit(odds[0] - _LIKELY_LOG_ODDS))
        objects.append(
            FoundObject(list(map(with_fused_box, rivals)), odds, softmax([*odds, 0])[:-1])
        )
    return objects
