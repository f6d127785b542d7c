"""Training a model and testing it, in plain Python."""

import logging
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from coilbench.compute.parallel import one_thread_libraries, progress
from coilbench.datasets.base import Dataset, Sample
from coilbench.datasets.checks import classes_of
from coilbench.evaluation.crops import as_crops
from coilbench.evaluation.objectives import Objective, objective_for
from coilbench.evaluation.outcome import Outcome
from coilbench.evaluation.pairing import check_pairing
from coilbench.evaluation.parts import Fold, Partition
from coilbench.evaluation.split import Split
from coilbench.evaluation.trainer import Trainer
from coilbench.features.base import Cue, Pipeline
from coilbench.inference.decision import Decision
from coilbench.inference.encoder import Encoder, bytes_of
from coilbench.inference.recogniser import Recogniser, check_counts
from coilbench.io.files import user_folder
from coilbench.models.baselines.foreign import as_model

SPREAD_FIGURES = ("error_percent", "ap50", "ap", "precision", "recall")

_KEPT_TEST_BYTES = 512 * 2**20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """figures : as in a run's result.json. Over several folds, they pool all the test images.
    outcomes : one for each test image
    recogniser : the model that was tested, or where images were held out, one that learnt all
    """

    figures: dict[str, Any]
    outcomes: list[Outcome]
    recogniser: Recogniser


def evaluate(
    dataset: Dataset,
    features: Pipeline | Cue,
    model: Any,
    *,
    split: Split | None = None,
    decision: Decision | None = None,
    seed: int = 0,
    data_dir: Path | None = None,
    n_jobs: int | None = None,
) -> Evaluation:
    """Fit a copy of a `Model`, or of any scikit-learn classifier, and score it.

    Nothing is written, and no config is read.
    """
    pipeline = features if isinstance(features, Pipeline) else Pipeline({"cue": features})
    trainer = Trainer(pipeline, as_model(model, seed, n_jobs), n_jobs)
    with trainer.timed("load"):
        data = dataset.load(user_folder("data", data_dir), seed)
        parts = (split or Split()).parts(data, seed, n_jobs)
    return evaluate_parts(parts, trainer, decision or Decision())


def evaluate_parts(
    parts: Partition, trainer: Trainer, decision: Decision, protocol: Decision | None = None
) -> Evaluation:
    """The same for samples that are already split.

    protocol : what is known of the test images alone, such as that each holds one object
    """
    check_counts(decision, trainer.model)
    if trainer.model.takes == "vectors":
        parts = as_crops(parts)
    check_pairing(parts, trainer.model)
    objective = objective_for([sample for fold in parts.folds for sample in fold.test])
    asked = decision.over(protocol or Decision())
    outcomes: list[Outcome] = []
    records = []
    with one_thread_libraries():
        for number, fold in enumerate(parts.folds, 1):
            prefix = f"Fold {number} of {len(parts.folds)}: " if len(parts.folds) > 1 else ""
            log.info("%s%d training and %d test images", prefix, *map(len, fold))
            recogniser, of_fold = _tested(fold, trainer, objective, asked)
            outcomes += [replace(outcome, fold=number) for outcome in of_fold]
            records.append({**objective.figures(of_fold), **_learnt(fold.train, recogniser)})
        figures = {"objective": objective.name, **records[0]}
        if len(records) > 1:
            figures |= objective.figures(outcomes) | _over_folds(records)
        figures["decision"] = vars(recogniser.decide(asked))
        if parts.refit:
            log.info("Refitting on all %d images", len(parts.refit))
            del recogniser
            encoder = trainer.encoder(parts.refit)
            recogniser = Recogniser(encoder, trainer.fit(encoder, parts.refit, "refit"))
            figures["refit"] = _learnt(parts.refit, recogniser)
    figures |= {"caveat": parts.caveat, "left_out": parts.left_out, "seconds": trainer.seconds}
    return Evaluation(figures, outcomes, replace(recogniser, decision=decision))


def _tested(
    fold: Fold, trainer: Trainer, objective: Objective, asked: Decision
) -> tuple[Recogniser, list[Outcome]]:
    with trainer.timed("features"):
        encoder = trainer.encoder(fold.train)
        inputs = _test_inputs(encoder, fold.test, trainer.model.given(training=False))
    recogniser = Recogniser(encoder, trainer.fit(encoder, fold.train))
    decision, found = recogniser.decide(asked), []
    with trainer.timed("predict"), progress("Testing", len(fold.test)) as bar:
        for get in inputs:
            found += recogniser.candidates(get())
            bar.update(len(found) - bar.n)
    at_any_confidence = replace(decision, min_confidence=0)
    outcomes = []
    for sample, candidates in zip(fold.test, found, strict=True):
        answers = decision.answers(candidates)
        view = fold.train[answers[0].view] if answers and answers[0].view is not None else None
        listed = at_any_confidence.answers(candidates)
        outcomes.append(
            Outcome(sample, listed, answers, objective.pairs(sample, answers), view=view)
        )
    return recogniser, outcomes


def _test_inputs(
    encoder: Encoder, test: Sequence[Sample], given: Sequence[str]
) -> list[Callable[[], Any]]:
    """Encode the test set now, so that a bad file shows before the long work.

    What does not fit the memory budget is encoded again, or read from the cache, later.
    """
    getters: list[Callable[[], Any]] = []
    held = 0
    with progress("Test images", len(test)) as bar:
        for part in encoder.batches(test):
            inputs = encoder.encode(part, given)
            held += bytes_of(inputs)
            once = [inputs].pop  # which lets go of them
            getters.append(
                once if held <= _KEPT_TEST_BYTES else partial(encoder.encode, part, given)
            )
            bar.update(len(part))
    return getters


def _learnt(train: Sequence[Sample], recogniser: Recogniser) -> dict[str, Any]:
    counts = {"n_train": len(train), "n_classes": len(classes_of(train))}
    return {**counts, "parameters": recogniser.model.chosen()}


def _over_folds(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    spread = {}
    for name in SPREAD_FIGURES:
        values = [record[name] for record in records if record.get(name) is not None]
        if len(values) > 1:
            mean, std = statistics.fmean(values), statistics.stdev(values)
            spread[name] = {"mean": mean, "std": std, "min": min(values), "max": max(values)}
    folds = [{key: v for key, v in record.items() if key != "classes"} for record in records]
    return {"folds": folds, "spread": spread}
