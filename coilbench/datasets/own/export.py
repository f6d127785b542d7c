"""Writing a dataset as PNG files with CSV listings, which `read_listing` reads back."""

from pathlib import Path

import numpy as np
from PIL import Image

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import thread_map
from coilbench.datasets.base import Sample
from coilbench.datasets.own.csv_rows import COLUMNS, POSE_COLUMNS
from coilbench.datasets.own.formats.common import IGNORE_LABEL
from coilbench.io.files import csv_text, write_text

_FIXED_COLUMNS = ("image", "label", "angle", *POSE_COLUMNS)  # the others are written only if used


def export(train: list[Sample], test: list[Sample], folder: Path, n_jobs: int | None) -> list[Path]:
    """Write the images to `folder`/train and `folder`/test, and a listing beside each.

    An empty set is skipped, and nothing is overwritten. Returns the paths of the listings.
    """
    splits = {name: samples for name, samples in (("train", train), ("test", test)) if samples}
    for name in ("train", "test", "train.csv", "test.csv"):
        if (folder / name).exists():
            raise UserError(f"{folder / name} already exists. Export into another output_dir.")
    for split, samples in splits.items():
        (folder / split).mkdir(parents=True)
        named = {f"{split}/{index:05}.png": sample for index, sample in enumerate(samples)}
        targets = [(folder / name, sample) for name, sample in named.items()]
        thread_map(lambda target: _save_image(*target), targets, n_jobs, f"Writing {split}")
        rows = [row for name, sample in named.items() for row in _rows(name, sample)]
        used = {*_FIXED_COLUMNS, *(column for row in rows for column in row)}
        columns = [column for column in COLUMNS if column in used]
        table = [[row.get(column) for column in columns] for row in rows]
        write_text(folder / f"{split}.csv", csv_text([columns, *table]))
    return [folder / f"{split}.csv" for split in splits]


def _save_image(path: Path, sample: Sample) -> None:
    picture = sample.image.read()
    pixels = picture.pixels if picture.alpha is None else np.dstack([picture.pixels, picture.alpha])
    Image.fromarray(pixels).save(path, compress_level=1)


def _rows(name: str, sample: Sample) -> list[dict[str, object]]:
    """Return one row for a labelled or empty image, or a row for each object of a scene."""
    if sample.label or not sample.annotations:
        pose = _pose_cells(sample.annotations[0]) if sample.annotations else {}
        return [{"image": name, "label": sample.label, "angle": sample.angle, **pose}]
    return [
        {"image": name, "label": each.label or IGNORE_LABEL} | _pose_cells(each) | _box_cells(each)
        for each in sample.annotations
    ]


def _pose_cells(each: Annotation) -> dict[str, object]:
    return {key: getattr(each.pose, key) for key in ("angle", *POSE_COLUMNS) if each.pose}


def _box_cells(each: Annotation) -> dict[str, object]:
    return {**each.box._asdict(), "iscrowd": int(each.ignored)} if each.box else {}
