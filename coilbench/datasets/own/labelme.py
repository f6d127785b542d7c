"""LabelMe: one JSON file for each image."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.annotated import Images, boxed, check_extent, entry, json_of, polygons

SUFFIX, MARK = ".json", b'"shapes"'

_NOT_OBJECTS = ("__ignore__", "_background_")  # LabelMe's names for regions of no class
_CIRCLE = np.column_stack([f(np.linspace(0, 2 * np.pi, 32, False)) for f in (np.cos, np.sin)])


def read_file(file: Path, images: Images) -> Sample:
    """Shapes that share a label and a `group_id` are parts of one object."""
    content = json_of(file)
    with entry(file):
        image = images.of_file(file, content.get("imagePath"))
        check_extent(image, content.get("imageWidth"), content.get("imageHeight"))
        shapes = list(content["shapes"])
    parts = defaultdict(list)
    for number, shape in enumerate(shapes, 1):
        with entry(f"{file}, shape {number}"):
            group = shape.get("group_id")
            if shape["label"] not in _NOT_OBJECTS:
                key = number if group is None else (shape["label"], group)
                parts[key].append((number, _plain(shape)))
    objects = []
    for numbered in parts.values():
        with entry(f"{file}, shape {numbered[0][0]}"):
            objects.append(_object([shape for _, shape in numbered], image))
    return images.sample(image, objects)


def _plain(shape: dict[str, Any]) -> dict[str, Any]:
    """The shape as a polygon or a rectangle."""
    kind, points = shape.get("shape_type") or "polygon", shape["points"]
    if kind == "circle":
        centre, rim = np.array(points, float)
        kind, points = "polygon", (centre + np.linalg.norm(rim - centre) * _CIRCLE).tolist()
    elif kind == "mask":  # whose points are its box
        kind = "rectangle"
    elif kind not in ("polygon", "rectangle"):
        raise ValueError(f"a {kind} is no outline of an object: use a polygon or a rectangle")
    return {"label": shape["label"], "shape_type": kind, "points": points, "group_id": 0}


def _object(shapes: list[dict[str, Any]], image: ImageFile) -> Annotation:
    from supervision.dataset.formats.labelme import labelme_shapes_to_detections

    label = shapes[0]["label"]
    found = labelme_shapes_to_detections(shapes, {label: 0}, image.header.extent, with_masks=False)
    outlined = all(shape["shape_type"] == "polygon" for shape in shapes)
    mask = polygons(shape["points"] for shape in shapes) if outlined else None
    return boxed(label, found.xyxy[0], image, mask)
