"""One experiment: load, extract, fit, classify, record."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from coilbench.datasets.base import Sample
from coilbench.errors import UserError
from coilbench.evaluation.corrupt import undamaged
from coilbench.evaluation.encoder import Encoder, bytes_of, make_encoder
from coilbench.evaluation.recogniser import Recogniser
from coilbench.files import FORMAT_VERSION, csv_text, read_json, write_json, write_text
from coilbench.parallel import chunks, one_thread_libraries, progress
from coilbench.reports.run_page import write_run_page
from coilbench.runner import components, scoring
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.config import (
    COMPONENTS,
    PROTOCOL,
    Config,
    folder_setting,
    published_figure,
)
from coilbench.runner.config_file import stored_yaml
from coilbench.runs import evidence, provenance
from coilbench.runs import folder as run_folder
from coilbench.runs.storage import load_model, save_model

_KEPT_TEST_BYTES = 512 * 2**20

log = logging.getLogger(__name__)


def run(config: Config, catalogue: Catalogue) -> Path:
    """Run into the config's `output_dir`, or a new folder, and return the folder."""
    experiment = Experiment(config, catalogue)
    given = config["output_dir"]
    return experiment.run(Path(given) if given else run_folder.new_folder(config["model"]["name"]))


def run_under(
    parent: Path, name: str, config: Config, catalogue: Catalogue, fits: Path | None = None
) -> Path:
    """Run into a folder named by the fingerprint: a finished run is reused, a stale one left."""
    experiment = Experiment(config, catalogue, fits)
    return experiment.run(parent / f"{name}-{experiment.fingerprint[:10]}")


class Experiment:
    """A config with its parts built and its data listed.

    fits : a folder where image models are kept by what they were trained on, to be trained once
    fingerprint : the digest of the config, the data with its names, and the code
    """

    def __init__(self, config: Config, catalogue: Catalogue, fits: Path | None = None) -> None:
        self.config, self.catalogue, self.fits = config, catalogue, fits
        self.seconds = dict.fromkeys(("load", "features", "fit", "predict"), 0.0)
        self.pipeline = components.build_pipeline(config["features"])
        self.model = components.build_model(config)
        components.check_features(config, self.pipeline, self.model)
        with self._timed("load"):
            self.data = components.load_data(config)
            components.check_data(config, self.data, self.model)
            self.digests = {
                "train_digest": provenance.samples_digest(self.data.train),
                "test_digest": provenance.samples_digest(self.data.test),
                "code_digest": provenance.code_digest("datasets", "features", "models", "runner"),
            }
        protocol = {key: config[key] for key in (*PROTOCOL, "seed")}
        sources = provenance.targets_digest(protocol)
        names = [(sample.name, sample.group) for sample in self.data.train + self.data.test]
        self.fingerprint = provenance.digest(
            protocol, self.digests, sources, names, self.data.left_out
        )

    def run(self, folder: Path) -> Path:
        """Fill the folder, unless this same run has finished there."""
        with run_folder.claim(folder, self.fingerprint) as finished, one_thread_libraries():
            if finished:
                log.info("Already finished in %s", folder)
            else:
                self._run(folder)
        return folder

    def _run(self, folder: Path) -> None:
        data = self.data
        log.info(
            "%s on %s: %d training and %d test images",
            *(self.config["model"]["name"], self.config["dataset"]["name"]),
            *(len(data.train), len(data.test)),
        )
        with self._timed("features"):
            encoder = self._encoder(data.train)
            test_inputs = self._test_inputs(encoder)
        recogniser = self._fit_once(encoder)
        outcomes = self._classify(recogniser, test_inputs)
        result = self._result(outcomes, recogniser)
        tested = evidence.of_test(outcomes, data.train, recogniser.model)
        if data.refit:
            log.info("Refitting on all %d images", len(data.train) + len(data.test))
            del recogniser, test_inputs
            everything = data.train + [undamaged(sample) for sample in data.test]
            recogniser = self._fit(self._encoder(everything), everything, "refit")
            result["refit"] = {"n_train": len(everything), "parameters": recogniser.model.chosen()}

        rows = scoring.prediction_rows(outcomes, self.model.takes == "images")
        save_model(folder, recogniser.encoder.pipeline, recogniser.model)
        write_text(folder / "config.yaml", stored_yaml(self.config, folder))
        write_text(folder / "predictions.csv", csv_text(rows))
        write_json(
            folder / "details.json", evidence.of_model(recogniser.model) | tested, indent=None
        )
        write_run_page(folder, result)
        result["files"] = run_folder.digests(folder, run_folder.FILES)
        write_json(folder / "result.json", result)

    def _encoder(self, train: Sequence[Sample]) -> Encoder:
        cache_dir = folder_setting(self.config, "cache")
        encoder = make_encoder(self.model.takes, self.pipeline, self.config["n_jobs"], cache_dir)
        encoder.calibrate(train)
        return encoder

    def _test_inputs(self, encoder: Encoder) -> list[Callable[[], Any]]:
        """Encode the test set now, so that a bad file shows before the long work.

        What does not fit the memory budget is encoded again, or read from the cache, later.
        """
        getters: list[Callable[[], Any]] = []
        given, held = self.model.given(training=False), 0
        with progress("Test images", len(self.data.test)) as bar:
            for part in chunks(self.data.test, encoder.chunk):
                inputs = encoder.encode(part, given)
                held += bytes_of(inputs)
                keep = held <= _KEPT_TEST_BYTES
                getters.append([inputs].pop if keep else partial(encoder.encode, part, given))
                bar.update(len(part))
        return getters

    def _fit(self, encoder: Encoder, train: Sequence[Sample], stage: str) -> Recogniser:
        with self._timed("features" if stage == "fit" else stage):
            inputs = encoder.encode(train, self.model.given(training=True))
        with self._timed(stage):
            model = clone(self.model)
            components.offer(model, cues=encoder.sizes)
            extra = {"groups": _groups(train)} if has_fit_parameter(model, "groups") else {}
            labels = np.array([sample.label for sample in train])
            return Recogniser(encoder, model.fit(inputs, labels, **extra))

    def _fit_once(self, encoder: Encoder) -> Recogniser:
        if self.fits is None:
            return self._fit(encoder, self.data.train, "fit")
        later = self.model.prediction_settings
        settings = {key: v for key, v in self.config["model"].items() if key not in later}
        inputs = self.digests["train_digest"], self.config["features"], self.config["seed"]
        code = self.digests["code_digest"], provenance.targets_digest(self.config["model"])
        cues = provenance.targets_digest(self.config["features"])
        groups = _groups(self.data.train)
        store = self.fits / provenance.digest(settings, inputs, groups, code, cues)[:20]
        seconds = _seconds_of_stored(store)
        if seconds is None:
            recogniser = self._fit(encoder, self.data.train, "fit")
            save_model(store, encoder.pipeline, recogniser.model)
            files = run_folder.digests(store, run_folder.MODEL_FILES)
            write_json(store / "fit.json", {"seconds": self.seconds["fit"], "files": files})
            return recogniser
        log.info("Reusing the model that was trained on the same images")
        self.seconds["fit"] = seconds
        model = load_model(store, self.catalogue)[1]
        current = {key: getattr(self.model, key) for key in later}
        components.offer(model, n_jobs=self.config["n_jobs"], **current)
        return Recogniser(encoder, model)

    def _classify(
        self, recogniser: Recogniser, test_inputs: list[Callable[[], Any]]
    ) -> list[scoring.Outcome]:
        several = self.data.several
        least, most = (0, None) if several else (1, 1)
        found = []
        with self._timed("predict"), progress("Classifying", len(self.data.test)) as bar:
            for get in test_inputs:
                found += recogniser.detect(get(), least, most)
                bar.update(len(found) - bar.n)
        return [scoring.judge(s, f, several) for s, f in zip(self.data.test, found, strict=True)]

    def _result(self, outcomes: list[scoring.Outcome], recogniser: Recogniser) -> dict[str, Any]:
        data_digest = provenance.digest(self.digests["train_digest"], self.digests["test_digest"])
        return {
            "format_version": FORMAT_VERSION,
            **{group: self.config[group]["name"] for group in COMPONENTS},
            "seed": self.config["seed"],
            **scoring.summarise(outcomes, self.data.several),
            "published_percent": published_figure(self.config, self.catalogue),
            "caveat": self.data.caveat,
            "left_out": self.data.left_out,
            "bits": self.config["dataset"].get("bits"),
            "n_train": len(self.data.train),
            "n_classes": len({sample.label for sample in self.data.train}),
            "parameters": recogniser.model.chosen(),
            "seconds": self.seconds,
            "provenance": {
                **provenance.environment(self.config["n_jobs"]),
                "data_digest": data_digest,
                **self.digests,
            },
            "fingerprint": self.fingerprint,
        }

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - start, 4)


def _groups(samples: Sequence[Sample]) -> list[int]:
    """For each sample, the index of the first one of its group."""
    firsts: dict[object, int] = {}
    return [firsts.setdefault(s.group or index, index) for index, s in enumerate(samples)]


def _seconds_of_stored(store: Path) -> float | None:
    """How long a kept model took to train, or None unless it lies there whole."""
    with suppress(UserError):
        record = read_json(store / "fit.json")
        if not run_folder.altered(store, record, run_folder.MODEL_FILES):
            return record["seconds"]
    return None
