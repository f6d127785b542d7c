"""Hard negative mining: the false positives in training photos, which become hidden classes.

A hidden class competes for each object like any other, but is never reported. So a look-alike that
was wrongly found once is recognised as itself from then on.
"""

from collections.abc import Callable, Sequence

import numpy as np

from coilbench.annotation import Annotation
from coilbench.compute.parallel import evenly_spaced, thread_map
from coilbench.models.dino.selection import FoundObject
from coilbench.models.dino.views import Instance
from coilbench.models.scene.examples import MAX_BACKGROUNDS
from coilbench.picture import Box, Picture
from coilbench.vision.boxes import box_containment, box_iou, clip_boxes

_MAX_ANNOTATED_PHOTOS = 24
_MAX_FALSE_POSITIVES = 100  # the most confident are kept
_MIN_CONFIDENCE = 0.02
# A box is no false positive if it overlaps an annotated one by more, in IoU or in its own area.
_MAX_IOU, _MAX_CONTAINMENT = 0.25, 0.6


def false_positives(
    pictures: Sequence[Picture],
    annotations: Sequence[Sequence[Annotation]],
    known_classes: int,
    find: Callable[[Picture], list[FoundObject]],
    n_jobs: int | None,
) -> list[Instance]:
    """Search the training images that have boxes or show nothing, and return what is wrongly found.

    known_classes : how many there are. Any further class that `find` names is already hidden.
    """
    boxed = [
        i for i, objects in enumerate(annotations) if objects and all(each.box for each in objects)
    ]
    empty = [i for i, objects in enumerate(annotations) if not objects]
    indices = evenly_spaced(boxed, _MAX_ANNOTATED_PHOTOS) + evenly_spaced(empty, MAX_BACKGROUNDS)
    results = thread_map(
        lambda index: find(pictures[index]), indices, n_jobs, "Finding look-alikes"
    )
    wrong = []
    for index, objects in zip(indices, results, strict=True):
        picture = pictures[index]
        true = np.reshape([each.box for each in annotations[index]], (-1, 4)) * picture.zoom
        for found in (each for each in objects if each.hypotheses[0].class_id < known_classes):
            box, confidence = (
                clip_boxes(found.hypotheses[0].box[None], picture.pixels.shape),
                found.confidences.sum(),
            )
            overlaps = (box_iou(box, true) > _MAX_IOU) | (
                box_containment(box, true) > _MAX_CONTAINMENT
            )
            if confidence >= _MIN_CONFIDENCE and not overlaps.any():
                wrong.append((confidence, (index, Annotation("", Box(*box[0] / picture.zoom)))))
    wrong.sort(key=lambda each: -each[0])
    return [instance for _, instance in wrong[:_MAX_FALSE_POSITIVES]]
