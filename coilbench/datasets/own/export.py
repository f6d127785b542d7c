"""Writing a dataset out as PNG files with CSV listings, which the loaders read back."""

from pathlib import Path

import numpy as np
from PIL import Image

from coilbench.datasets.base import Data, Sample
from coilbench.datasets.own.listing import COLUMNS
from coilbench.errors import UserError
from coilbench.files import csv_text, write_text
from coilbench.parallel import thread_map


def export(data: Data, folder: Path, n_jobs: int | None) -> list[Path]:
    """Write `train/` and `test/`, then `train.csv` and `test.csv`; return the listings."""
    parts = {"train": data.train, "test": data.test}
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
        write_text(folder / f"{part}.csv", csv_text([COLUMNS, *rows]))
    return [folder / f"{part}.csv" for part in parts]


def _rows(name: str, sample: Sample) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = [
        (name, found.label, pose.angle, pose.x, pose.y, pose.size, pose.width, pose.height)
        for found in sample.truth
        if (pose := found.pose)
    ]
    return rows or [(name, sample.label, sample.angle, *[None] * 5)]
