"""Writing the files of a run's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coilbench.evaluation.outcome import Outcome
from coilbench.inference.recogniser import Recogniser
from coilbench.io.files import csv_text, write_json, write_text
from coilbench.reports.run_page import write_run_page
from coilbench.runner.config import Config
from coilbench.runner.config_file import stored_yaml
from coilbench.runs.details import details_of
from coilbench.runs.folder import FILES, digests
from coilbench.runs.predictions import prediction_rows
from coilbench.runs.run import Run
from coilbench.runs.storage import save_recogniser


def write_run(
    folder: Path,
    config: Config,
    result: dict[str, Any],
    outcomes: Sequence[Outcome],
    recogniser: Recogniser | None,
) -> None:
    """Write a run into a folder that has been claimed.

    result : the content of result.json, without the digests of the `files`
    recogniser : None if the answers are from a file
    """
    model = recogniser.model if recogniser else None
    localises = model.takes == "images" if model else result["objective"] == "detection"
    write_text(folder / "predictions.csv", csv_text(prediction_rows(outcomes, localises)))
    details = details_of(outcomes, result["objective"], model, config["n_jobs"])
    write_json(folder / "details.json", details, indent=None)
    write_model_and_config(folder, config, recogniser)
    write_run_page(Run(folder, result))
    write_result(folder, result)


def write_model_and_config(folder: Path, config: Config, recogniser: Recogniser | None) -> None:
    """Write the files that hold paths, which are relative to the folder."""
    if recogniser:
        save_recogniser(folder, recogniser)
    write_text(folder / "config.yaml", stored_yaml(config, folder))


def write_result(folder: Path, result: dict[str, Any]) -> None:
    """Write result.json with the digests of the other files. It marks the run as finished."""
    write_json(folder / "result.json", result | {"files": digests(folder, FILES)})
