"""`update`: making a new run from a stored model, with classes or examples added, or calibrated."""

import logging
import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list, unknown_name
from coilbench.compute.parallel import one_thread_libraries
from coilbench.datasets.base import Sample
from coilbench.datasets.checks import classes_of
from coilbench.datasets.own.folder import check_spelling
from coilbench.evaluation.backgrounds import list_negatives
from coilbench.evaluation.distractors import is_typo
from coilbench.evaluation.objectives import ClassificationObjective, objective_for
from coilbench.evaluation.recalibration import recalibrated
from coilbench.evaluation.scoring import image_key, image_keys, outcomes_of, overall_figures
from coilbench.evaluation.trainer import targets_of
from coilbench.inference.decision import Decision
from coilbench.inference.encoder import make_encoder
from coilbench.inference.recogniser import Recogniser
from coilbench.models.base import HIDDEN
from coilbench.runner.config import Config
from coilbench.runner.evaluating import as_tested, candidates_in
from coilbench.runner.recording import write_run
from coilbench.runner.stored_model import (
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

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Changes:
    """The options of `update`. The paths are absolute."""

    add: list[str]
    remove: list[str]
    negatives: list[str]
    calibrate: list[str]
    precision: float | None

    @classmethod
    def of(
        cls,
        add: Sources,
        remove: str | Sequence[str],
        negatives: Sources,
        calibrate: Sources,
        precision: float | None,
    ) -> "Changes":
        """Check the options, each of which may be one value or several."""
        if not (add or remove or negatives or calibrate):
            raise UserError("Say what to change: --add, --remove, --negatives or --calibrate.")
        if precision is not None and not calibrate:
            raise UserError("--precision needs --calibrate, with labelled images.")
        if precision is not None and not 0 < precision <= 1:
            raise UserError(f"--precision must be from 0 to 1, such as 0.9, not {precision:g}.")
        removed = [remove] if isinstance(remove, str) else list(remove)
        added, negatives, calibrate = map(absolute_paths, (add, negatives, calibrate))
        return cls(added, removed, negatives, calibrate, precision)

    @property
    def change_model(self) -> bool:
        """Whether the model itself changes, and not only its calibration."""
        return bool(self.add or self.remove or self.negatives)


def update(run: AnyPath, changes: Changes, output: AnyPath | None, context: Context) -> Run:
    """Apply the changes to the model of `run`, and return the new run, which has no test figures.

    All the input is read and checked before the model is changed.
    """
    stored = StoredModel.open(run, context)
    recogniser = stored.recogniser
    for label in set(changes.remove) - {*recogniser.classes, HIDDEN}:
        raise unknown_name("class", label, recogniser.classes)
    if changes.change_model and not recogniser.model.updatable:
        raise UserError(_retraining_message(stored, changes, output))
    train = _training_samples(recogniser, changes, context)
    classes = _classes_after(recogniser.classes, changes.remove, classes_of(train))
    learnt, labelled = recogniser.learnt_images | image_keys(train), []
    if changes.calibrate:
        samples = context.folder(recogniser.bits, test=changes.calibrate).validation_samples()
        labelled = _without_learnt(as_tested(samples, recogniser, classes, context), learnt)
        if not recogniser.learnt_images:
            log.warning("This run is too old to know its training images. Calibrate on others.")
    config, digests = _config_after(stored.config, changes), {"model_digest": stored.digest}
    config["update"] |= context.data_settings
    digests |= {
        f"{name}_digest": provenance.samples_digest(samples)
        for name, samples in (("train", train), ("calibration", labelled), ("test", []))
    }

    def write(folder: Path, fingerprint: str) -> None:
        start, new = time.perf_counter(), _without_calibration(recogniser, changes)
        if changes.change_model:
            new = replace(_taught(new, train, changes.remove), learnt_images=learnt)
        if labelled:
            objective = objective_for(labelled)
            unthresholded = replace(new.decision, min_objects=None).without_thresholds()
            outcomes = outcomes_of(labelled, candidates_in(new, labelled), objective, unthresholded)
            new = recalibrated(new, outcomes, objective, changes.precision)
        figures = replace(stored, recogniser=new).training_figures()
        untested = ClassificationObjective()
        result = {
            **new_result(config, new.bits, **digests),
            "objective": untested.name,
            **untested.figures([]),
            **overall_figures([], untested, new.effective_decision(Decision())),
            **figures,
            "n_train": figures["n_train"] + len(train),
            "update": {"added": len(train), "removed": changes.remove, "calibrated": len(labelled)},
            "seconds": {"update": round(time.perf_counter() - start, 4)},
            "fingerprint": fingerprint,
        }
        write_run(folder, config, result, [], new)

    groups = [each.group for each in labelled]
    return make_run(output, "update", (digests, groups, changes.remove, changes.precision), write)


def _training_samples(recogniser: Recogniser, changes: Changes, context: Context) -> list[Sample]:
    """The images of `--add`, and then the negatives."""
    folder = context.folder(recogniser.bits, train=changes.add)
    added = folder.load(Path(), 0).train if changes.add else []
    negatives = [
        each
        for path in changes.negatives
        for each in list_negatives(Path(path), folder.bits, "--negatives ")
    ]
    taught = image_keys(each for each in added if each.labels)
    if same := next((each for each in negatives if image_key(each) in taught), None):
        raise UserError(f"{same.name} is both in --negatives and in --add. Remove it from one.")
    return added + negatives


def _classes_after(known: list[str], removed: list[str], added: set[str]) -> list[str]:
    """The classes that the updated model will have."""
    kept = set(known).difference(removed)
    if not kept | added:
        raise UserError("This would remove every class. Keep one, or add another.")
    check_spelling(kept | added, "The updated model")
    if new := natsorted(added - kept):
        log.info("New classes: %s", short_list(new, 20))
    for label, old in ((label, old) for label in new for old in kept if is_typo(label, old)):
        log.warning("The new class '%s' looks like a typo of '%s'", label, old)
    return sorted(kept | added)


def _without_learnt(labelled: list[Sample], learnt: frozenset[int]) -> list[Sample]:
    """A model is overconfident on its training images, so they cannot calibrate it."""
    new = [each for each in labelled if image_key(each) not in learnt]
    if not new:
        raise UserError(
            "The model was trained on every image of --calibrate. Label other images for it."
        )
    if len(new) < len(labelled):
        log.info("%d images do not calibrate, as they were trained on", len(labelled) - len(new))
    return new


def _without_calibration(recogniser: Recogniser, changes: Changes) -> Recogniser:
    """Drop a calibration with its thresholds, and whatever the decision says of single classes."""
    decision = replace(recogniser.decision, class_confidence=None, classes=None)
    if recogniser.calibration:
        decision = replace(decision, min_confidence=None)
        if not changes.calibrate:
            log.warning(
                "The calibration was for the earlier model. Give --calibrate again for one."
            )
    return replace(recogniser, calibration=None, decision=decision)


def _taught(recogniser: Recogniser, train: list[Sample], removed: list[str]) -> Recogniser:
    encoder, model = recogniser.encoder, recogniser.model
    with one_thread_libraries():
        encoder.prepare(train)
        inputs = encoder.encode_training(train, model.given(training=True))["X"]
        model = model.updated(inputs, targets_of(train), removed)
    encoder = make_encoder(model, encoder.pipeline, encoder.n_jobs)
    return replace(recogniser, encoder=encoder, model=model)


def _training_paths(config: Config, changes: Changes) -> list[str]:
    """The earlier training images, if they were a user's own, and then the added ones."""
    dataset = config["dataset"]
    earlier = dataset.get("train") if dataset["name"] == "folder" else None
    return [*absolute_paths(earlier or ()), *changes.add]


def _config_after(config: Config, changes: Changes) -> Config:
    """The config with the added sources and without a test set, and a record of the changes."""
    dataset = config["dataset"]
    if dataset["name"] == "folder":
        paths = _training_paths(config, changes)
        dataset = dataset | {"train": paths if changes.add else dataset.get("train"), "test": None}
    return config | {"dataset": dataset, "update": {k: v for k, v in asdict(changes).items() if v}}


def _retraining_message(stored: StoredModel, changes: Changes, output: AnyPath | None) -> str:
    config, name = stored.config, stored.config["model"]["name"]
    paths = _training_paths(config, changes)
    words = ["--config", str(stored.run.folder / "config.yaml"), "dataset.test=null"]
    if len(paths) == len(changes.add) or changes.negatives:
        model = "holistic_dino" if changes.negatives else name
        words = [f"model={model}", "dataset=folder"]
        paths = paths if len(paths) > len(changes.add) else ["ORIGINAL_PHOTOS", *paths]
    words.append(f"dataset.train=[{','.join(repr(p) if ',' in p else p for p in paths)}]")
    words += [f"model.negatives={path}" for path in changes.negatives[:1]]
    words += [f"output_dir={output}"] * bool(output)
    first = (
        f"Take {short_list(changes.remove)} out of its images, and train"
        if changes.remove
        else "Train"
    )
    return (
        f"model={name} cannot be updated, as it learns from all its images at once. It can only be "
        f"calibrated. {first} again:\n  coilbench run {shlex.join(words)}"
    )
