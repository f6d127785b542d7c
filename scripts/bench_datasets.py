"""Benchmarks of reading users' datasets."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measure import Figure, process
from PIL import Image

from coilbench.picture import Array

PHOTOS, OBJECTS, VERTICES = 5000, 10, 40  # objects per photo, and vertices per object
EXTENT = (4000, 3000)

_LOAD_SCRIPT = """
import sys
from coilbench.datasets.own.folder import Folder
samples = Folder(sys.argv[1]).load(None, 0).train
assert sum(each.mask is not None for s in samples for each in s.annotations) == int(sys.argv[2])
"""


def annotations(data_dir: Path) -> Iterator[Figure]:
    """Measure the time and memory to load 5,000 12-megapixel photos with 50,000 polygons.

    Each format is loaded in a process of its own.
    """
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, VERTICES, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    centres = rng.uniform(0.1, 0.9, (PHOTOS, OBJECTS, 1, 2)) * EXTENT
    polygons = (centres + circle * rng.uniform(150, 250, (PHOTOS, OBJECTS, VERTICES, 1))).round(2)
    for name, write in (("COCO", _write_coco), ("YOLO", _write_yolo), ("LabelMe", _write_labelme)):
        with tempfile.TemporaryDirectory() as scratch:
            images = Path(scratch, "images")
            images.mkdir()
            Image.new("RGB", EXTENT).save(images / "0.jpg")
            for number in range(1, PHOTOS):
                (images / f"{number}.jpg").hardlink_to(images / "0.jpg")
            path = write(Path(scratch), polygons)
            usage = process([sys.executable, "-c", _LOAD_SCRIPT, path, PHOTOS * OBJECTS])
        yield Figure(f"Listing 50,000 polygons, {name}: seconds", usage.seconds, most=60)
        yield Figure(f"Listing 50,000 polygons, {name}: GB", usage.gigabytes, most=2)


def _write_coco(root: Path, polygons: Array) -> Path:
    content = {
        "images": [{"id": n, "file_name": f"images/{n}.jpg"} for n in range(PHOTOS)],
        "categories": [{"id": n, "name": str(n)} for n in range(OBJECTS)],
        "annotations": [
            {
                "id": number,
                "image_id": number // OBJECTS,
                "category_id": number % OBJECTS,
                "bbox": [*polygon.min(axis=0), *np.ptp(polygon, axis=0)],
                "segmentation": [polygon.ravel().tolist()],
            }
            for number, polygon in enumerate(polygons.reshape(-1, VERTICES, 2))
        ],
    }
    (root / "truth.json").write_text(json.dumps(content))
    return root / "truth.json"


def _write_yolo(root: Path, polygons: Array) -> Path:
    (root / "labels").mkdir()
    (root / "classes.txt").write_text("\n".join(map(str, range(OBJECTS))))
    for number, normalised in enumerate(polygons / EXTENT):
        rows = np.column_stack([np.arange(OBJECTS), normalised.reshape(OBJECTS, -1)])
        np.savetxt(root / "labels" / f"{number}.txt", rows, "%.6g")
    return root


def _write_labelme(root: Path, polygons: Array) -> Path:
    for number, objects in enumerate(polygons.tolist()):
        shapes = [{"label": str(n), "points": points} for n, points in enumerate(objects)]
        (root / "images" / f"{number}.json").write_text(json.dumps({"shapes": shapes}))
    return root
