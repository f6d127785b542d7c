"""Hard negative mining: the false positives in training photos, which become hidden classes.

A hidden class competes for each object like any other, but is never reported. So a look-alike that
was wrongly found once is recognised as itself from then on.
"""

from collections.abc import Callable, Sequence

import numpy as np

from coilbench.annotation import Annotation
from coilbench.compute.parallel import evenly_spaced, thread_map
from coilbench.models.dino.boxed_objects import Instance
from coilbench.models.dino.selection import FoundObject
from coilbench.models.scene.examples import MAX_BACKGROUNDS
from coilbench.picture import Array, Box, Picture
from coilbench.vision.boxes import box_containment, box_iou, clip_boxes

_MAX_ANNOTATED_PHOTOS = 24
_MAX_FALSE_POSITIVES = 100  # the most confident are kept
_MIN_CONFIDENCE = 0.05
_MAX_SUPPRESSED = 0.05  # the confidence that a hidden class may have in an annotated object
# A box is no false positive if it overlaps an annotated one by more, in IoU or in either's area.
_MAX_IOU, _MAX_CONTAINMENT = 0.25, 0.6


def false_positives(
    pictures: Sequence[Picture],
    annotations: Sequence[Sequence[Annotation]],
    find: Callable[[Picture], list[FoundObject]],
    n_jobs: int | None,
) -> list[Instance]:
    """Search the training images that have boxes or show nothing; return what is wrongly found."""
    empty = [index for index, objects in enumerate(annotations) if not objects]
    indices = _searched_scenes(annotations) + evenly_spaced(empty, MAX_BACKGROUNDS)
    results = thread_map(lambda i: find(pictures[i]), indices, n_jobs, "Finding look-alikes")
    wrong = []
    for index, objects in zip(indices, results, strict=True):
        picture = pictures[index]
        true = np.reshape([each.box for each in annotations[index]], (-1, 4))
        for found in objects:
            best, confidence = found.hypotheses[0], found.confidences.sum()
            box = clip_boxes(best.box, picture.pixels.shape) / picture.zoom
            if confidence >= _MIN_CONFIDENCE and not best.hidden and _is_clear(box[None], true):
                wrong.append((confidence, (index, Annotation("", Box(*box)))))
    wrong.sort(key=lambda each: -each[0])
    return [instance for _, instance in wrong[:_MAX_FALSE_POSITIVES]]


def suppressing_classes(
    pictures: Sequence[Picture],
    annotations: Sequence[Sequence[Annotation]],
    find: Callable[[Picture], list[FoundObject]],
) -> set[int]:
    """The ids of the hidden classes that take much of the confidence in an annotated object.

    Such a class was learnt from an object whose box had been forgotten.
    """
    class_ids = set()
    for index in _searched_scenes(annotations):
        picture, objects = pictures[index], [e for e in annotations[index] if not e.ignored]
        true = np.reshape([each.box for each in objects], (-1, 4)) * picture.zoom
        for found in find(picture):
            for each, confidence in zip(found.hypotheses, found.confidences, strict=True):
                is_on_object = (box_iou(each.box[None], true) > 0.5).any()
                if each.hidden and confidence > _MAX_SUPPRESSED and is_on_object:
                    class_ids.add(each.class_id)
    return class_ids


def _searched_scenes(annotations: Sequence[Sequence[Annotation]]) -> list[int]:
    boxed = [i for i, objects in enumerate(annotations) if objects and all(e.box for e in objects)]
    return evenly_spaced(boxed, _MAX_ANNOTATED_PHOTOS)


def _is_clear(box: Array, true: Array) -> bool:
    """Whether a box (1, 4) is neither one of the annotated boxes (n, 4), its part nor around it."""
    containment = np.maximum(box_containment(box, true), box_containment(true, box).T)
    return not ((box_iou(box, true) > _MAX_IOU) | (containment > _MAX_CONTAINMENT)).any()
