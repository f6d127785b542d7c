"""A fitted model with its cues and its decision, ready for new images."""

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
from coilbench.inference.encoder import Encoder
from coilbench.io.decoding import decode, decode_pil
from coilbench.models.base import Model
from coilbench.picture import Array, Detection, Picture


@dataclass
class Recogniser:
    """What `coilbench.load` returns.

    decision : the run's own; the model's threshold stands where it sets none
    bits : the depth of 16-bit files that state none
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
        """The objects in an image, the most confident first.

        image : a path, a PIL image, or a uint8 array that is (h, w) grey or (h, w, 3) RGB
        min_objects, max_objects, min_confidence : in place of those of the run's decision
        top : each object comes with the next `top` - 1 classes as its `rivals`
        """
        asked = Decision(min_confidence, min_objects, max_objects)
        return self.predict_pictures([self._picture(image)], asked, top)[0]

    def _picture(self, image: object) -> Picture:
        """Whatever `predict` was given, decoded at the size that the model takes."""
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

    def predict_pictures(
        self, pictures: Sequence[Picture], asked: Decision, top: int = 1
    ) -> list[list[Detection]]:
        """The objects in each decoded picture."""
        decision = self.decide(asked)
        if top < 1:
            raise UserError(f"top must be at least 1, not {top}.")
        with one_thread_libraries():
            parts: Any = thread_map(
                self.encoder.of_pictures, chunks(pictures, 16), self.encoder.n_jobs
            )
            inputs = [item for part in parts for item in part]
            return list(map(decision.answers, self.candidates(inputs, top) if inputs else []))

    def decide(self, asked: Decision) -> Decision:
        """What is asked, over the run's decision, over the model's threshold."""
        decision = asked.over(self.decision).over(Decision(self.model.usual_confidence()))
        check_counts(decision, self.model)
        return decision

    def candidates(self, inputs: Any, top: int = 1) -> list[list[Detection]]:
        """Those of encoded inputs, surest first, in the pixels of the original images."""
        return [
            sorted((_as_reported(each, item) for each in found), key=lambda each: -each.confidence)
            for item, found in zip(inputs, self.model.detect(inputs, top), strict=True)
        ]


def check_counts(decision: Decision, model: Model) -> None:
    """Refuse to ask for more objects than the model can tell apart."""
    if (decision.min_objects or 0) > 1 and not model.counts_objects:
        raise UserError(
            "This model names one object in each image, so --min-objects cannot exceed 1. "
            "model=holistic_robust finds several."
        )


def _as_reported(found: Detection, item: Any) -> Detection:
    """With the digits that files hold, so that a run scores just what `predict` writes."""
    rivals = tuple(_as_reported(rival, item) for rival in found.rivals)
    found = replace(found, confidence=float(f"{found.confidence:.6g}"), rivals=rivals)
    box = found.box or (found.pose.box() if found.pose else None)
    if box is None:
        return found
    pose = (found.pose or box.pose()).scaled(1 / item.zoom)
    return replace(found, pose=pose, box=box.scaled(1 / item.zoom).clipped(item.extent).rounded(1))
