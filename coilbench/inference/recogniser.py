"""A fitted model together with its encoder and its decision, ready for new images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from coilbench.checks.errors import UserError
from coilbench.compute.parallel import chunks, one_thread_libraries, thread_map
from coilbench.inference.decision import Decision
from coilbench.inference.encoder import PICTURES_PER_TASK, Encoder
from coilbench.io.decoding import decode, decode_pil
from coilbench.models.base import Model
from coilbench.picture import Array, Detection, Picture


@dataclass
class Recogniser:
    """Finds or classifies the objects in images. `coilbench.load` returns one.

    encoder : turns images into the model's input
    decision : the run's decision. If it sets no threshold, the model's default applies.
    bits : the bit depth of 16-bit files that do not state theirs
    """

    encoder: Encoder
    model: Model
    decision: Decision = field(default_factory=Decision)
    bits: int | None = None

    def predict(
        self,
        image: str | os.PathLike[str] | Image.Image | Array,
        min_objects: int | None = None,
        max_objects: int | None = None,
        min_confidence: float | None = None,
        top: int = 1,
    ) -> list[Detection]:
        """Return the objects in an image, the most confident first, in that image's pixels.

        image : a path, a PIL image, or a uint8 array that is (h, w) grey or (h, w, 3) RGB
        min_objects, max_objects, min_confidence : override those of the run's decision
        top : how many classes to name for each object. All but the first are its `rivals`.
        """
        overrides = Decision(min_confidence, min_objects, max_objects)
        return self.predict_pictures([self._decode(image)], overrides, top)[0]

    def predict_pictures(
        self, pictures: Sequence[Picture], overrides: Decision, top: int = 1
    ) -> list[list[Detection]]:
        """Return the objects in each of a batch of pictures, as `predict` does for one image.

        pictures : decoded, and already reduced to `encoder.side`
        overrides : its set values replace those of the run's decision
        """
        decision = self.effective_decision(overrides)
        if top < 1:
            raise UserError(f"top must be at least 1, not {top}.")
        with one_thread_libraries():
            tasks = chunks(pictures, PICTURES_PER_TASK)
            encoded: Any = thread_map(self.encoder.encode_pictures, tasks, self.encoder.n_jobs)
            inputs = [item for batch in encoded for item in batch]
            return list(map(decision.answers, self.candidates(inputs, top) if inputs else []))

    def effective_decision(self, overrides: Decision) -> Decision:
        """The decision in force: `overrides`, else the run's values, else the model's threshold."""
        model_default = Decision(self.model.usual_confidence())
        decision = overrides.with_defaults(self.decision).with_defaults(model_default)
        check_min_objects(decision, self.model)
        return decision

    def candidates(self, inputs: Any, top: int = 1) -> list[list[Detection]]:
        """Run the model on the encoder's output, without applying a decision.

        Returns each input's candidates, the most confident first, in its original image's pixels.
        """
        return [
            sorted((_as_reported(each, item) for each in found), key=lambda each: -each.confidence)
            for item, found in zip(inputs, self.model.detect(inputs, top), strict=True)
        ]

    def _decode(self, image: object) -> Picture:
        """Any image that `predict` accepts, as a picture of the size that the encoder needs."""
        side = self.encoder.side
        if isinstance(image, str | os.PathLike):
            return decode(Path(image), side, self.bits)
        if isinstance(image, Image.Image):
            return decode_pil(image, side, self.bits)
        if not isinstance(image, np.ndarray):
            raise UserError(
                "The image must be a path, a PIL image or a NumPy array, "
                f"not {type(image).__name__}."
            )
        if not image.size:
            raise UserError(f"The image array is empty: its shape is {image.shape}.")
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
            raise UserError(
                "An image array must be uint8, and (h, w) grey or (h, w, 3) RGB. "
                f"This one is {image.dtype}, and its shape is {image.shape}."
            )
        return Picture(np.ascontiguousarray(image)).shrunk(side)


def check_min_objects(decision: Decision, model: Model) -> None:
    """Refuse a decision that demands several objects of a model that finds only one."""
    if (decision.min_objects or 0) > 1 and not model.counts_objects:
        raise UserError(
            "This model names one object in each image, so --min-objects cannot exceed 1. "
            "model=holistic_robust finds several."
        )


def _as_reported(detection: Detection, model_input: Any) -> Detection:
    """Map a detection to the original image, and round it as the output files do.

    With the rounding done here, a run scores exactly the values that `predict` writes. Only a
    detector's results have a position, so `model_input` is a `Picture` wherever it is used.
    """
    rivals = tuple(_as_reported(rival, model_input) for rival in detection.rivals)
    detection = replace(detection, confidence=float(f"{detection.confidence:.6g}"), rivals=rivals)
    box = detection.box or (detection.pose.box() if detection.pose else None)
    if box is None:
        return detection
    scale = 1 / model_input.zoom
    pose = (detection.pose or box.pose()).scaled(scale)
    box = box.scaled(scale).clipped(model_input.extent).rounded(1)
    return replace(detection, pose=pose, box=box)
