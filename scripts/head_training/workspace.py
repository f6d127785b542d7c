"""The folder in which training keeps each finished step, so that it can resume."""

import logging
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import cv2
import joblib
import numpy as np

Result = TypeVar("Result")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workspace:
    """Where a training keeps its steps, and the settings that all of them share.

    source : the backbone, as in `model.source`
    effort : scales the amount of data and of training; 1 gives the shipped weights
    """

    folder: Path
    data_dir: Path
    source: str
    seed: int
    effort: float

    def rng(self, *numbers: int) -> np.random.Generator:
        """A random stream of its own for each step and item, so the workers change no result."""
        return np.random.default_rng([self.seed, *numbers])

    def scaled(self, count: int) -> int:
        """A count at this effort."""
        return max(round(count * self.effort), 2)

    def load(self, step: Callable[..., Result], *index: int) -> Result:
        """Return `step(self, *index)`, from its file if it has been computed before."""
        return pickle.loads(self._ensure(step, *index).read_bytes())

    def shared(self, step: Callable[..., Result], *index: int) -> Result:
        """As `load`, but a process keeps the result in memory."""
        return _load_once(self, step, *index)

    def run(self, step: Callable[..., Any], indices: Sequence[int]) -> None:
        """Compute the missing results of a step, on all cores."""
        start = time.perf_counter()
        joblib.Parallel(-1)(joblib.delayed(self._ensure)(step, index) for index in indices)
        log.info("%s: %.0f s", step.__name__, time.perf_counter() - start)

    def _ensure(self, step: Callable[..., Any], *index: int) -> Path:
        path = self.folder / "_".join([step.__name__, *map(str, index)])
        if not path.exists():
            cv2.setNumThreads(1)
            partial = path.with_suffix(".partial")
            partial.write_bytes(pickle.dumps(step(self, *index)))
            partial.replace(path)
        return path


@cache
def _load_once(workspace: Workspace, step: Callable[..., Any], *index: int) -> Any:
    return workspace.load(step, *index)
