"""A fitted model with its cues, ready for new images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from coilbench.datasets.images import ImageFile
from coilbench.errors import UserError
from coilbench.files import read_versioned
from coilbench.models.base import Model
from coilbench.parallel import chunks, one_thread_libraries, thread_map
from coilbench.picture import Array, Detection, Picture
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.components import offer
from coilbench.runner.encoder import Encoder, make_encoder
from coilbench.runner.storage import load_model


@dataclass
class Recogniser:
    """What `coilbench.load` returns."""

    encoder: Encoder
    model: Model

    @classmethod
    def open(cls, run: Path, catalogue: Catalogue, n_jobs: int | None = None) -> "Recogniser":
        """The recogniser of a finished run's folder."""
        if not (run / "result.json").is_file():
            raise UserError(
                f"{run} is not a finished run: it has no result.json. Give the output_dir of a "
                "`coilbench run` that ended."
            )
        read_versioned(run / "result.json")
        pipeline, model = load_model(run, catalogue)
        offer(model, n_jobs=n_jobs)
        return cls(make_encoder(model.takes, pipeline, n_jobs), model)

    def predict(
        self,
        image: str | os.PathLike[str] | Array,
        min_objects: int = 0,
        max_objects: int | None = None,
    ) -> list[Detection]:
        """The objects in an image file, or in a uint8 grey or RGB array, surest first."""
        if not isinstance(image, np.ndarray):
            picture = ImageFile(Path(image)).read(self.encoder.side)
        elif image.dtype == np.uint8 and image.ndim in (2, 3) and image.shape[2:] in ((), (3,)):
            picture = Picture(np.ascontiguousarray(image)).shrunk(self.encoder.side)
        else:
            raise UserError("An image array must be uint8, and (h, w) grey or (h, w, 3) RGB.")
        return self.predict_pictures([picture], min_objects, max_objects)[0]

    def predict_pictures(
        self, pictures: Sequence[Picture], min_objects: int = 0, max_objects: int | None = None
    ) -> list[list[Detection]]:
        """The objects in each decoded picture."""
        self.check_counts(min_objects, max_objects)
        with one_thread_libraries():
            parts: Any = thread_map(
                self.encoder.of_pictures, chunks(pictures, 16), self.encoder.n_jobs
            )
            inputs = [item for part in parts for item in part]
            return self.detect(inputs, min_objects, max_objects) if inputs else []

    def check_counts(self, min_objects: int, max_objects: int | None) -> None:
        """Refuse numbers of objects that this model cannot report."""
        if min_objects < 0 or (max_objects is not None and max_objects < max(min_objects, 1)):
            raise UserError("--max-objects must be at least 1, and --min-objects from 0 up to it.")
        if min_objects > 1 and not self.model.counts_objects:
            raise UserError(
                "This run's model names one object in each image, so --min-objects cannot exceed "
                "1. model=holistic_robust finds several."
            )

    def detect(
        self, inputs: Any, min_objects: int, max_objects: int | None
    ) -> list[list[Detection]]:
        """The objects in encoded inputs, with poses in the pixels of the original images."""
        found = self.model.detect(inputs, min_objects, max_objects)
        return [
            [replace(o, pose=o.pose.scaled(1 / item.zoom)) if o.pose else o for o in objects]
            for item, objects in zip(inputs, found, strict=True)
        ]
