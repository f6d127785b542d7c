"""A fitted model with its cues, ready for new images."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from coilbench.datasets.images import ImageFile
from coilbench.errors import UserError
from coilbench.evaluation.encoder import Encoder, make_encoder
from coilbench.models.base import Model
from coilbench.parallel import chunks, one_thread_libraries, thread_map
from coilbench.picture import Array, Detection, Picture
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.components import offer
from coilbench.runs.folder import MODEL_FILES, altered
from coilbench.runs.run import Run
from coilbench.runs.storage import INCONSISTENT, damaged, load_model


@dataclass
class Recogniser:
    """What `coilbench.load` returns. `bits` is the depth of 16-bit files that state none."""

    encoder: Encoder
    model: Model
    bits: int | None = None

    @classmethod
    def open(cls, run: Path, catalogue: Catalogue, n_jobs: int | None = None) -> "Recogniser":
        """The recogniser of a finished run's folder."""
        if not (run / "result.json").is_file():
            raise UserError(
                f"{run} is not a finished run: it has no result.json. Give the output_dir of a "
                "`coilbench run` that ended."
            )
        result = Run.read(run).result
        pipeline, model = load_model(run, catalogue)
        offer(model, n_jobs=n_jobs)
        recogniser = cls(make_encoder(model.takes, pipeline, n_jobs), model, result.get("bits"))
        if "files" not in result:
            recogniser._try_out(run, result)
        elif strangers := altered(run, result, MODEL_FILES):
            raise damaged(run, f"{' and '.join(strangers)}: changed, or from another run")
        return recogniser

    def _try_out(self, run: Path, result: dict[str, Any]) -> None:
        """Check a model whose run holds no digests: it must be what the result says, and work."""
        if not type(self.model).__module__.startswith("coilbench."):
            return  # a user's own model promises none of this
        try:
            stated = result.get("refit", result)["parameters"], result["n_classes"]
            if _rounded((self.model.chosen(), len(self.model.classes_))) != _rounded(stated):
                raise ValueError("it is from another run than result.json")
            self.model.check_state()
            self.predict(np.indices((96, 96, 3)).prod(axis=0).astype(np.uint8), 1, 1)
        except UserError:
            raise
        except INCONSISTENT as error:
            raise damaged(run, str(error).splitlines()[0]) from error

    def predict(
        self,
        image: str | os.PathLike[str] | Array,
        min_objects: int = 0,
        max_objects: int | None = None,
    ) -> list[Detection]:
        """The objects in an image file, or in a uint8 grey or RGB array, surest first."""
        if not isinstance(image, np.ndarray):
            picture = ImageFile(Path(image), self.bits).read(self.encoder.side)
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


def _rounded(content: Any) -> Any:
    """JSON data to four digits, as a figure that is derived anew depends on the processor."""
    return json.loads(json.dumps(content), parse_float=lambda text: f"{float(text):.4g}")
