"""Training and testing a model from Python, without configs or output files."""

import logging
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.compute.parallel import one_thread_libraries
from coilbench.datasets.base import Dataset, Sample
from coilbench.datasets.checks import classes_of
from coilbench.evaluation import BOX_FIGURES
from coilbench.evaluation.compatibility import check_compatible
from coilbench.evaluation.crops import as_crops
from coilbench.evaluation.objectives import Objective, objective_for
from coilbench.evaluation.outcome import Outcome
from coilbench.evaluation.partition import Fold, Partition
from coilbench.evaluation.scoring import (
    detect_test_set,
    encode_test_set,
    image_keys,
    outcomes_of,
    overall_figures,
)
from coilbench.evaluation.split import Split
from coilbench.evaluation.trainer import Trainer
from coilbench.features.base import Cue, Pipeline
from coilbench.features.pixels import Pixels
from coilbench.inference.decision import Decision
from coilbench.inference.recogniser import Recogniser, check_min_objects
from coilbench.io.files import user_folder
from coilbench.models.baselines.sklearn_wrapper import as_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`.

    figures : the figures of a run's result.json. With several folds, they pool all test images.
    outcomes : one for each test image
    recogniser : the model that was tested, or if images were held out, one refitted on all images
    """

    figures: dict[str, Any]
    outcomes: list[Outcome]
    recogniser: Recogniser


def evaluate(
    dataset: Dataset,
    features: Pipeline | Cue | None,
    model: Any,
    *,
    split: Split | None = None,
    decision: Decision | None = None,
    seed: int = 0,
    data_dir: Path | None = None,
    n_jobs: int | None = None,
) -> Evaluation:
    """Load and split a dataset, fit a copy of the model, and score it on the test images.

    features : a cue, or a pipeline of several. For a detector, which takes the images themselves,
        None means `Pixels()`.
    model : a `Model`, or any scikit-learn classifier
    split : by default the dataset's own test set, or without one the hold-out of `Split()`
    decision : which candidates count as answers; by default, those at the model's own threshold
    seed : the seed of the dataset, of the split and of a scikit-learn classifier
    data_dir : the folder of downloaded datasets; by default, the one that the command uses
    n_jobs : the number of threads; by default, one for each core
    """
    model = as_model(model, seed, n_jobs)
    if features is None:
        if model.takes != "images":
            raise UserError("This model classifies vectors, so it needs features, not None.")
        features = Pixels()
    pipeline = features if isinstance(features, Pipeline) else Pipeline({"cue": features})
    trainer = Trainer(pipeline, model, n_jobs)
    with trainer.timed("load"):
        data = dataset.load(user_folder("data", data_dir), seed)
        partition = (split or Split()).parts(data, seed, n_jobs)
    return evaluate_partition(partition, trainer, decision or Decision())


def evaluate_partition(
    partition: Partition, trainer: Trainer, decision: Decision, protocol: Decision | None = None
) -> Evaluation:
    """Train and test on each fold of a partition, and then refit if images were held out.

    decision : the run's decision, which the returned recogniser keeps
    protocol : defaults for the decision that hold for the test images only, such as that each has
        exactly one object
    """
    check_min_objects(decision, trainer.model)
    if trainer.model.takes == "vectors":
        partition = as_crops(partition)
    check_compatible(partition, trainer.model)
    folds, refit = partition.folds, partition.refit
    objective = objective_for([sample for fold in folds for sample in fold.test])
    test_decision = decision.with_defaults(protocol or Decision())
    outcomes: list[Outcome] = []
    fold_figures = []
    with one_thread_libraries():
        for number, fold in enumerate(folds, 1):
            prefix = f"Fold {number} of {len(folds)}: " if len(folds) > 1 else ""
            log.info("%s%d training and %d test images", prefix, *map(len, fold))
            recogniser, tested = _run_fold(fold, number, trainer, objective, test_decision)
            outcomes += tested
            fold_figures.append(objective.figures(tested) | _fit_figures(fold.train, recogniser))
        figures = {"objective": objective.name, **fold_figures[0]}
        if len(folds) > 1:
            figures |= objective.figures(outcomes) | _cross_validation_figures(fold_figures)
        figures |= overall_figures(
            outcomes, objective, recogniser.effective_decision(test_decision)
        )
        if refit:
            log.info("Refitting on all %d images", len(refit))
            del recogniser  # to free its memory for the refit
            encoder = trainer.encoder(refit)
            recogniser = Recogniser(encoder, trainer.fit(encoder, refit, "refit"))
            figures["refit"] = _fit_figures(refit, recogniser)
    figures.update(caveat=partition.caveat, left_out=partition.left_out, seconds=trainer.seconds)
    learnt = image_keys(refit or folds[-1].train)
    recogniser = replace(recogniser, decision=decision, learnt_images=learnt)
    return Evaluation(figures, outcomes, recogniser)


def _run_fold(
    fold: Fold, number: int, trainer: Trainer, objective: Objective, decision: Decision
) -> tuple[Recogniser, list[Outcome]]:
    """Fit a model on a fold's training set, and return it with its outcomes on the test set."""
    with trainer.timed("features"):
        encoder = trainer.encoder(fold.train)
        batches = encode_test_set(encoder, fold.test, trainer.model.given(training=False))
    recogniser = Recogniser(encoder, trainer.fit(encoder, fold.train))
    decision = recogniser.effective_decision(decision)
    with trainer.timed("predict"):
        detections = detect_test_set(recogniser, batches, fold.test)
    outcomes = []
    for each in outcomes_of(fold.test, detections, objective, decision):
        index = each.answers[0].view if each.answers else None
        view = None if index is None else fold.train[index]
        outcomes.append(replace(each, fold=number, view=view))
    return recogniser, outcomes


def _fit_figures(train: Sequence[Sample], recogniser: Recogniser) -> dict[str, Any]:
    counts = {"n_train": len(train), "n_classes": len(classes_of(train))}
    return {**counts, "parameters": recogniser.model.chosen()}


def _cross_validation_figures(fold_figures: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Each fold's figures without those by class, and the spread of the main ones."""
    spread = {}
    for name in ("error_percent", *BOX_FIGURES):
        values = [figures[name] for figures in fold_figures if figures.get(name) is not None]
        if len(values) > 1:
            mean, std = statistics.fmean(values), statistics.stdev(values)
            spread[name] = {"mean": mean, "std": std, "min": min(values), "max": max(values)}
    folds = [{key: v for key, v in each.items() if key != "classes"} for each in fold_figures]
    return {"folds": folds, "spread": spread}
