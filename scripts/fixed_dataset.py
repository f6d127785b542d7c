"""Evaluating a detector on samples that a benchmark has put together."""

from dataclasses import dataclass
from pathlib import Path

from coilbench.datasets.base import Data
from coilbench.evaluation.evaluate import Evaluation, evaluate
from coilbench.features.pixels import Pixels
from coilbench.models.dino.model import HolisticDino


@dataclass
class FixedDataset:
    """A dataset that is already loaded."""

    data: Data

    def load(self, data_dir: Path, seed: int) -> Data:
        return self.data


def evaluate_dino(data: Data) -> Evaluation:
    """Teach and test holistic_dino with its default settings."""
    return evaluate(FixedDataset(data), Pixels(scene_side=HolisticDino.scene_side), HolisticDino())
