"""Saving and opening a fitted model: model.json, with its arrays in model.npz."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coilbench.checks.errors import UserError
from coilbench.checks.settings import check_settings
from coilbench.features.base import Pipeline
from coilbench.inference.calibration import Calibration
from coilbench.inference.decision import Decision
from coilbench.inference.encoder import make_encoder, pixels_cue
from coilbench.inference.recogniser import Recogniser
from coilbench.io.files import atomic_write, write_json
from coilbench.models.base import Model, set_known_params
from coilbench.picture import Array
from coilbench.runs.allowlist import ClassAllowlist
from coilbench.runs.folder import MODEL_FILES, altered_files, holds_model
from coilbench.runs.migrations import migrated
from coilbench.runs.packing import Packer, Unpacker
from coilbench.runs.run import Run
from coilbench.runs.versions import FORMAT_VERSION, read_versioned

_DAMAGED_MODEL_ERRORS = (
    *(AttributeError, LookupError, TypeError, ValueError, RecursionError),
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error),
)


def save_recogniser(folder: Path, recogniser: Recogniser) -> None:
    """Write a fitted model, with its cues and its decision, into a run's folder."""
    packer, pipeline = Packer(folder), recogniser.encoder.pipeline
    content = {
        "format_version": FORMAT_VERSION,
        "side": pipeline.side,
        "cues": {name: packer.component(cue) for name, cue in pipeline.cues.items()},
        "model": packer.component(recogniser.model),
        "decision": packer.pack(recogniser.decision.as_json()),
        "calibration": packer.pack(_calibration_state(recogniser.calibration)),
        "learnt_images": packer.pack(_as_array(recogniser.learnt_images)),
    }
    arrays: dict[str, Any] = packer.arrays
    with atomic_write(folder / "model.npz") as file:
        (np.savez_compressed if recogniser.model.compressible else np.savez)(file, **arrays)
    write_json(folder / "model.json", content, indent=None)


def open_recogniser(
    folder: Path, allowlist: ClassAllowlist, n_jobs: int | None = None
) -> Recogniser:
    """Open the model of the finished run in `folder`.

    allowlist : the classes that the run may name
    n_jobs : the threads to predict with; None uses all the cores
    """
    if not (folder / "result.json").is_file():
        raise UserError(
            f"{folder} is not a finished run: it has no result.json. Give the output_dir of a "
            "`coilbench run` that ended."
        )
    result = Run.read(folder).result
    if not holds_model(result):
        raise UserError(
            f"{folder} scores a file of answers, and holds no model. Give the run of a model."
        )
    recogniser = load_recogniser(folder, result, allowlist, n_jobs)
    return replace(recogniser, bits=result.get("bits"))


def load_recogniser(
    folder: Path, result: dict[str, Any], allowlist: ClassAllowlist, n_jobs: int | None
) -> Recogniser:
    """Read what `save_recogniser` wrote, in this or any earlier format.

    result : the content of result.json, or another record with the digests of the `files`
    """
    content = read_versioned(folder / "model.json")
    if "files" in result and (altered := altered_files(folder, result, MODEL_FILES)):
        raise _damaged(folder, f"{' and '.join(altered)}: changed, or from another run")
    try:
        with np.load(folder / "model.npz", allow_pickle=False) as file:
            unpacker = Unpacker(folder, dict(file), allowlist)
        content = migrated(content, unpacker, result)
        cues = {name: unpacker.component(entry) for name, entry in content["cues"].items()}
        pipeline, model = Pipeline(cues, content["side"]), unpacker.component(content["model"])
        check_settings(pipeline, f"In {folder / 'model.json'}, ")
        if not isinstance(model, Model) or "state" not in content["model"]:
            raise ValueError("it holds no fitted model")
        if not cues or (model.takes == "images" and pixels_cue(pipeline) is None):
            raise ValueError("it lacks its model's cues")
        decision = Decision(**unpacker.unpack(content["decision"]))
        learnt = frozenset(map(int, unpacker.unpack(content["learnt_images"])))
        if calibration := unpacker.unpack(content["calibration"]):
            images = frozenset(map(int, calibration.pop("images")))
            calibration = Calibration(**calibration, images=images)
            if set(calibration.offsets) != set(map(str, model.classes_)):
                raise ValueError("its calibration is for other classes")
    except UserError:
        raise
    except _DAMAGED_MODEL_ERRORS as error:
        raise _damaged(folder, f"{type(error).__name__}: {error}".splitlines()[0]) from error
    set_known_params(model, n_jobs=n_jobs)
    return Recogniser(
        make_encoder(model, pipeline, n_jobs), model, decision, None, calibration, learnt
    )


def _calibration_state(calibration: Calibration | None) -> dict[str, Any] | None:
    return vars(calibration) | {"images": _as_array(calibration.images)} if calibration else None


def _as_array(image_keys: frozenset[int]) -> Array:
    return np.array(sorted(image_keys), np.int64)


def _damaged(folder: Path, cause: str) -> UserError:
    return UserError(f"The model in {folder} is damaged ({cause}). Copy the run's folder again.")
