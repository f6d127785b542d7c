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
# A box is no false positive if it overlaps an annotated one by more, in IoU or in either's area.
_MAX_IOU, _MAX_CONTAINMENT = 0.25, 0.6


def false_positives(
    pictures: Sequence[Picture],
    annotations: Sequence[Sequence[Annotation]],
    find: Callable[[Picture], list[FoundObject]],
    n_jobs: int | None,
) -> list[Instance]:
    """Search the training images that have boxes or show nothing; return what is wrongly found."""
    numbered = list(enumerate(annotations))
    boxed = [i for i, objects in numbered if objects and all(each.box for each in objects)]
    empty = [i for i, objects in numbered if not objects]
    indices = evenly_spaced(boxed, _MAX_ANNOTATED_PHOTOS) + evenly_spaced(empty, MAX_BACKGROUNDS)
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


def _is_clear(box: Array, true: Array) -> bool:
    """Whether a box (1, 4) is neither one of the annotated boxes (n, 4), its part nor around it."""
    containment = np.maximum(box_containment(box, true), box_containment(true, box).T)
    return not ((box_iou(box, true) > _MAX_IOU) | (containment > _MAX_CONTAINMENT)).any()
