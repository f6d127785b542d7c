"""Writing a dataset out as PNG files with CSV listings, which the loaders read back."""

from pathlib import Path

import numpy as np
from PIL import Image

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import thread_map
from coilbench.datasets.base import Sample
from coilbench.datasets.own.annotated import IGNORE_LABEL
from coilbench.datasets.own.csv_rows import COLUMNS, POSE_COLUMNS
from coilbench.io.files import csv_text, write_text

_ALWAYS = ("image", "label", "angle", *POSE_COLUMNS)


def export(train: list[Sample], test: list[Sample], folder: Path, n_jobs: int | None) -> list[Path]:
    """Write `train/` and `test/`, then `train.csv` and `test.csv`; return the listings."""
    parts = {name: samples for name, samples in (("train", train), ("test", test)) if samples}
    for name in ("train", "test", "train.csv", "test.csv"):
        if (folder / name).exists():
            raise UserError(f"{folder / name} already exists. Export into another output_dir.")

    def save(item: tuple[str, Sample]) -> None:
        picture = item[1].image.read()
        pixels = picture.pixels
        if picture.alpha is not None:
            pixels = np.dstack([pixels, picture.alpha])
        Image.fromarray(pixels).save(folder / item[0], compress_level=1)

    for part, samples in parts.items():
        (folder / part).mkdir(parents=True)
        named = [(f"{part}/{index:05}.png", sample) for index, sample in enumerate(samples)]
        thread_map(save, named, n_jobs, f"Writing {part}")
        rows = [row for name, sample in named for row in _rows(name, sample)]
        used = {*_ALWAYS, *(column for row in rows for column in row)}
        columns = [column for column in COLUMNS if column in used]
        table = [[row.get(column) for column in columns] for row in rows]
        write_text(folder / f"{part}.csv", csv_text([columns, *table]))
    return [folder / f"{part}.csv" for part in parts]


def _rows(name: str, sample: Sample) -> list[dict[str, object]]:
    if sample.label or not sample.annotations:
        pose = _pose_cells(sample.annotations[0]) if sample.annotations else {}
        return [{"image": name, "label": sample.label, "angle": sample.angle, **pose}]
    return [
        {
            "image": name,
            "label": each.label or IGNORE_LABEL,
            **_pose_cells(each),
            **_box_cells(each),
        }
        for each in sample.annotations
    ]


def _pose_cells(each: Annotation) -> dict[str, object]:
    return {key: getattr(each.pose, key) for key in ("angle", *POSE_COLUMNS) if each.pose}


def _box_cells(each: Annotation) -> dict[str, object]:
    return {**each.box._asdict(), "iscrowd": int(each.ignored)} if each.box else {}
