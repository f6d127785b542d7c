"""Compares the feature sets on simulated hand-held photos, to choose `dataset=folder`'s default.

Each of five folders has 20 objects of COIL-100. Only each object's 12 training views are used: four
to train and eight to test. Every image gets its own exposure, white balance, zoom, rotation and
shift.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from measure import cold_run

from coilbench.datasets.coil.coil100 import Coil100
from coilbench.io.files import user_folder
from coilbench.picture import Array
from coilbench.reports.markup import markdown_table


def hand_held(rgb: Array, rng: np.random.Generator) -> Array:
    """Turn a view of 128 × 128 into a randomly framed and exposed photo of 200 × 160."""
    warp = cv2.getRotationMatrix2D((64, 64), rng.uniform(-15, 15), rng.uniform(0.8, 1.2))
    warp[:, 2] += rng.uniform(-12, 12, 2) + np.array([36, 16])
    moved = cv2.warpAffine(rgb, warp, (200, 160), borderValue=(26, 26, 26))
    gains = rng.uniform(0.75, 1.2) * rng.uniform(0.96, 1.04, 3)
    return np.clip(moved * gains + rng.normal(0, 2, moved.shape), 0, 255).astype(np.uint8)


def main() -> None:
    rng = np.random.default_rng(0)
    views = Coil100().load(user_folder("data"), 0).train
    rows = []
    with tempfile.TemporaryDirectory() as root:
        for index, view in enumerate(views):
            part = "test" if index % 3 else "train"
            path = Path(root, str(index // 12 % 5), part, view.label, f"{index}.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), hand_held(view.image.read().rgb, rng)[..., ::-1])
        for features in ("color_shape", "multi_cue", "pixels"):
            errors = tested = 0  # a run leaves out near-duplicates of its training images
            for n in range(5):
                folders = f"dataset.train={root}/{n}/train", f"dataset.test={root}/{n}/test"
                _, result = cold_run("dataset=folder", *folders, f"features={features}")
                errors, tested = errors + result["errors"], tested + result["n_test"]
            rows.append([features, errors, tested])
    print(markdown_table(pd.DataFrame(rows, columns=["Features", "Errors", "Test images"])))


if __name__ == "__main__":
    main()
