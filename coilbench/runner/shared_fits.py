"""Training a model once for all the cells of a table that learn from the same images."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.evaluation.trainer import Trainer, group_leaders
from coilbench.inference.encoder import Encoder
from coilbench.inference.recogniser import Recogniser
from coilbench.io.files import read_json, write_json
from coilbench.models.base import Model, set_known_params
from coilbench.runner.config import Config
from coilbench.runs.folder import MODEL_FILES, altered, digests
from coilbench.runs.provenance import digest, run_code_digest, samples_digest, targets_digest
from coilbench.runs.storage import load_recogniser, save_recogniser
from coilbench.runs.trust import ClassAllowlist

log = logging.getLogger(__name__)


class SharingTrainer(Trainer):
    """Keeps its models in `folder`, by what they were trained on."""

    def __init__(self, plain: Trainer, config: Config, folder: Path, trust: ClassAllowlist) -> None:
        super().__init__(plain.pipeline, plain.model, plain.n_jobs, plain.caches)
        self.config, self.folder, self.trust = config, folder, trust

    def fit(self, encoder: Encoder, train: Sequence[Sample], stage: str = "fit") -> Model:
        store, before = self.folder / self._key(train), self.seconds.get(stage, 0)
        if record := _whole_record(store):
            log.info("Reusing the model that was trained on the same images")
            self.seconds[stage] = before + record["seconds"]
            model = load_recogniser(store, record, self.trust, self.n_jobs).model
            set_known_params(
                model, **{key: getattr(self.model, key) for key in model.prediction_settings}
            )
            return model
        model = super().fit(encoder, train, stage)
        save_recogniser(store, Recogniser(encoder, model))
        record = {"seconds": self.seconds[stage] - before, "files": digests(store, MODEL_FILES)}
        write_json(store / "fit.json", record)
        return model

    def _key(self, train: Sequence[Sample]) -> str:
        model, features = self.config["model"], self.config["features"]
        settings = {key: v for key, v in model.items() if key not in self.model.prediction_settings}
        code = run_code_digest(), targets_digest(model), targets_digest(features)
        inputs = samples_digest(train), group_leaders(train), features, self.config["seed"]
        return digest(settings, inputs, code)[:20]


def _whole_record(store: Path) -> dict[str, Any] | None:
    with suppress(UserError):
        record = read_json(store / "fit.json")
        return None if altered(store, record, MODEL_FILES) else record
    return None
