"""Fitting a model to samples, and timing that."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from coilbench.checks.errors import UnusableImagesError, UserError
from coilbench.datasets.base import Sample
from coilbench.features.base import Pipeline
from coilbench.inference.encoder import Caches, Encoder, make_encoder
from coilbench.models.base import Model, set_known_params


class Trainer:
    """Makes fitted copies of one model on one pipeline of cues.

    seconds : spent so far, by stage
    """

    def __init__(
        self, pipeline: Pipeline, model: Model, n_jobs: int | None, caches: Caches | None = None
    ) -> None:
        self.pipeline, self.model, self.n_jobs, self.caches = pipeline, model, n_jobs, caches
        self.seconds = dict.fromkeys(("load", "features", "fit", "predict"), 0.0)
        make_encoder(model, pipeline, n_jobs)  # which refuses cues that cannot serve

    def encoder(self, train: Sequence[Sample]) -> Encoder:
        """One whose cues have learnt from the training images."""
        encoder = make_encoder(self.model, self.pipeline, self.n_jobs, self.caches)
        encoder.calibrate(train)
        return encoder

    def fit(self, encoder: Encoder, train: Sequence[Sample], stage: str = "fit") -> Model:
        with self.timed("features" if stage == "fit" else stage):
            inputs = encoder.encode_training(train, self.model.given(training=True))
        with self.timed(stage):
            model = clone(self.model)
            set_known_params(model, cues=encoder.lengths)
            extra = {"groups": group_leaders(train)} if has_fit_parameter(model, "groups") else {}
            try:
                return model.fit(inputs.pop("X"), _targets(train), **inputs, **extra)
            except UnusableImagesError as error:
                raise UserError(error.naming(lambda index: train[index].name)) from None

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - start, 4)


def group_leaders(samples: Sequence[Sample]) -> list[int]:
    """For each sample, the index of the first one of its group."""
    firsts: dict[object, int] = {}
    return [firsts.setdefault(s.group or index, index) for index, s in enumerate(samples)]


def _targets(samples: Sequence[Sample]) -> Any:
    if all(sample.label for sample in samples):
        return np.array([sample.label for sample in samples])
    return [sample.label or sample.annotations for sample in samples]
