"""`evaluate`: scoring a stored model, or a file of any detector's answers, on labelled images."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.compute.parallel import one_thread_libraries
from coilbench.datasets.base import Sample
from coilbench.datasets.checks import classes_of
from coilbench.evaluation.answer_files import read_answers
from coilbench.evaluation.crops import crops_of
from coilbench.evaluation.distractors import check_common_class, check_typos, with_distractors
from coilbench.evaluation.objectives import objective_for
from coilbench.evaluation.outcome import Outcome
from coilbench.evaluation.scoring import (
    detect_test_set,
    encode_test_set,
    image_key,
    outcomes_of,
    overall_figures,
)
from coilbench.inference.decision import Decision
from coilbench.inference.recogniser import Recogniser
from coilbench.io.files import file_sha256
from coilbench.picture import Detection
from coilbench.runner.config import Config
from coilbench.runner.recording import write_run
from coilbench.runner.stored_model import (
    DISTRACTORS_OPTION,
    AnyPath,
    Context,
    Sources,
    StoredModel,
    absolute_paths,
    make_run,
    new_result,
)
from coilbench.runs import provenance
from coilbench.runs.run import Run

_LEARNT = "an image that the model was trained or calibrated on"
_ALL_LEARNT = "the model was trained or calibrated on all these images, which flatters it"

log = logging.getLogger(__name__)


def evaluate(
    run: AnyPath | None,
    predictions: AnyPath | None,
    data: Sources | None,
    output: AnyPath | None,
    decision: Decision,
    name: str | None,
    context: Context,
) -> Run:
    """Score the model of `run`, or the answers in `predictions`, and return the new run.

    decision : overrides the model's. With a file it has no default, so every row is an answer.
    name : what reports call the detector of `predictions`
    """
    if not data or bool(run) == bool(predictions):
        raise UserError("Give a run or --predictions FILE, but not both, and then labelled images.")
    if run and name:
        raise UserError("--name is for --predictions. A run's model has a name already.")
    if predictions and context.model_settings:
        raise UserError(f"A file of answers has no {next(iter(context.model_settings))} to set.")
    paths = absolute_paths(data)
    if run:
        return _evaluate_model(StoredModel.open(run, context), paths, output, decision, context)
    assert predictions
    return _evaluate_file(Path(predictions), paths, output, decision, name, context)


def as_tested(
    samples: list[Sample], recogniser: Recogniser, classes: list[str], context: Context
) -> list[Sample]:
    """Prepare labelled images for a model of these classes. A classifier gets each box as one."""
    samples = context.with_distractors(samples, classes)
    is_cropped = recogniser.model.takes == "vectors" and any(each.boxed for each in samples)
    objective_for(samples)  # refuses a mix of boxes and labels
    return crops_of(samples) if is_cropped else samples


def candidates_in(recogniser: Recogniser, test: Sequence[Sample]) -> list[list[Detection]]:
    """Run a model on test images as `predict` would, without a decision."""
    with one_thread_libraries():
        return detect_test_set(recogniser, encode_test_set(recogniser.encoder, test, ()), test)


def _evaluate_model(
    stored: StoredModel,
    paths: list[str],
    output: AnyPath | None,
    overrides: Decision,
    context: Context,
) -> Run:
    recogniser = stored.recogniser
    overrides = overrides.with_class_names(recogniser.classes)
    decision = recogniser.effective_decision(overrides)
    samples = context.folder(recogniser.bits, test=paths).test_samples()
    test = _of_classes(as_tested(samples, recogniser, recogniser.classes, context), decision)
    learnt = recogniser.learnt_images.union(
        recogniser.calibration.images if recogniser.calibration else ()
    )
    keyed = [(each, image_key(each)) for each in test]
    new = [each for each, key in keyed if key not in learnt]
    left_out = {each.name: _LEARNT for each, key in keyed if new and key in learnt}
    figures = stored.training_figures() | {
        "left_out": left_out,
        "caveat": "" if new else _ALL_LEARNT,
    }
    test, dataset = new or test, stored.config["dataset"]

    def detect() -> tuple[list[list[Detection]], dict[str, Any]]:
        start, found = time.perf_counter(), candidates_in(recogniser, test)
        return found, figures | {"seconds": {"predict": round(time.perf_counter() - start, 4)}}

    config = {k: v for k, v in stored.config.items() if k not in ("subsample", "corrupt")}
    config["dataset"] = dataset | {"folds": None} if dataset["name"] == "folder" else {}
    kept = replace(recogniser, decision=overrides.with_defaults(recogniser.decision))
    digests = {"model_digest": stored.digest}
    return _scored(
        _with_test(config, paths, overrides, context), test, detect, decision, kept, digests, output
    )


def _evaluate_file(
    file: Path,
    paths: list[str],
    output: AnyPath | None,
    decision: Decision,
    name: str | None,
    context: Context,
) -> Run:
    """Unless the file lists its classes, the detector is taken to know all those of the truth."""
    samples = context.folder(None, test=paths).test_samples()
    answers, true = read_answers(file, samples), classes_of(samples)
    answered = {each.label for found in answers.detections for each in found}
    if answers.classes is None:
        check_typos(answered.difference(true, context.other_objects), true, DISTRACTORS_OPTION)
        if answered:
            check_common_class(true, answered)
    known = answers.classes or sorted(true | answered)
    decision = decision.with_class_names(known).with_defaults(Decision(min_confidence=0))
    test = _of_classes(context.with_distractors(samples, known), decision)
    is_unboxed = (each.box is None for found in answers.detections for each in found)
    if objective_for(test).name == "detection" and any(is_unboxed):
        raise UserError(
            f"The ground truth has boxes, and {file} has an answer without one.\n"
            "Give each its left, top, right and bottom, or in COCO its bbox."
        )
    config: Config = {"seed": 0, "n_jobs": context.n_jobs, "dataset": {}}
    config["model"] = {"name": name or file.stem, "predictions": str(file.absolute())}
    config["features"] = {"name": "pixels"}
    figures: dict[str, Any] = {
        "n_train": None,
        "n_classes": len(known),
        "parameters": {},
        "seconds": {},
    }
    return _scored(
        _with_test(config, paths, decision, context),
        test,
        lambda: (answers.detections, figures),
        decision,
        None,
        {"answers_digest": file_sha256(file)},
        output,
    )


def _of_classes(test: list[Sample], decision: Decision) -> list[Sample]:
    """If only some classes are reported, the objects of the others are distractors too."""
    classes = decision.classes
    return with_distractors(test, classes, classes_of(test), "") if classes else test


def _with_test(config: Config, paths: list[str], decision: Decision, context: Context) -> Config:
    """A config with the test images, and under `evaluate` the options that were given for them."""
    test = {"name": "folder", "test": paths[0] if len(paths) == 1 else paths}
    options = {key: value for key, value in vars(decision).items() if value is not None}
    options |= context.data_settings
    return (
        config | {"dataset": config["dataset"] | test} | ({"evaluate": options} if options else {})
    )


def _scored(
    config: Config,
    test: list[Sample],
    detect: Callable[[], tuple[list[list[Detection]], dict[str, Any]]],
    decision: Decision,
    recogniser: Recogniser | None,
    digests: dict[str, str],
    output: AnyPath | None,
) -> Run:
    """Score a detector's candidates, and write the run.

    detect : returns the candidates, and the figures that describe the detector
    digests : identify the detector
    """
    objective, test_digest = objective_for(test), provenance.samples_digest(test)

    def write(folder: Path, fingerprint: str) -> None:
        log.info("%s on %d images", config["model"]["name"], len(test))
        candidates, figures = detect()
        outcomes: list[Outcome] = outcomes_of(test, candidates, objective, decision)
        bits = recogniser.bits if recogniser else None
        result = {
            **new_result(config, bits, **digests, test_digest=test_digest, data_digest=test_digest),
            "objective": objective.name,
            **objective.figures(outcomes),
            **overall_figures(outcomes, objective, decision),
            **figures,
            "fingerprint": fingerprint,
        }
        write_run(folder, config, result, outcomes, recogniser)

    images = [(each.name, each.group, each.distractors) for each in test]
    inputs = digests, test_digest, images, decision.as_json(), config["model"]["name"]
    return make_run(output, "evaluate", inputs, write)
