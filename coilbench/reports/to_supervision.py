"""Converting detections to those of the supervision library."""

from collections.abc import Sequence

import numpy as np
import supervision

from coilbench.checks.errors import UserError
from coilbench.picture import Detection
from coilbench.reports.draw import class_ids


def to_supervision(objects: Sequence[Detection]) -> supervision.Detections:
    """Convert one image's detections. Their labels become `data["class_name"]`."""
    if not all(each.box for each in objects):
        raise UserError(
            "supervision's Detections need boxes, and a classifier's answers have none."
        )
    has_masks = bool(objects) and all(each.segmentation for each in objects)
    has_tracks = bool(objects) and all(each.track is not None for each in objects)
    return supervision.Detections(
        xyxy=np.array([each.box for each in objects], np.float32).reshape(-1, 4),
        mask=np.array([each.mask for each in objects]) if has_masks else None,
        confidence=np.array([each.confidence for each in objects], np.float32),
        class_id=np.array(class_ids(objects), int),
        tracker_id=np.array([each.track for each in objects], int) if has_tracks else None,
        data={"class_name": np.array([each.label for each in objects], str)},
    )
