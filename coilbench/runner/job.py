"""One job of a sweep. It has a process of its own, so that even a crash fails it alone."""

import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.io.files import read_json, write_json


def launch(config: Any) -> None:
    """What a Hydra launcher calls: run job `config.job` of the scratch folder `config.folder`."""
    run_job(Path(config.folder), config.job, {})


def run_job(scratch: Path, number: int, environment: Mapping[str, str]) -> None:
    """Run a job in a new process, and write a failure as its outcome if the process leaves none.

    scratch : the sweep's folder with NUMBER.job.json. The job adds NUMBER.log, NUMBER.warnings
        if it has any, and in the end NUMBER.outcome.json.
    environment : variables to set beside those of this process
    """
    stem = scratch / str(number)
    outcome, log = stem.with_suffix(".outcome.json"), stem.with_suffix(".log")
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    with log.open("wb") as output:
        command = [sys.executable, "-P", "-m", "coilbench.runner.job", str(stem)]
        variables = {**os.environ, **environment, **one_thread}
        status = subprocess.call(command, stdout=output, stderr=output, env=variables)
    if not outcome.exists():
        last = log.read_text(errors="replace").strip().splitlines()[-1:]
        write_json(outcome, {"failure": f"exit status {status}: {''.join(last)}"})


def first_line(error: Exception) -> str:
    """The first line of an error's message, for a cell of the sweep's table."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _set_up_logging(stem: Path) -> None:
    """Log to stderr, and copy coilbench's warnings to a file that the sweep's process shows."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    warnings = logging.FileHandler(stem.with_suffix(".warnings"), encoding="utf-8", delay=True)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("coilbench").addHandler(warnings)


def _run_job_file(stem: Path) -> dict[str, str]:
    """Run the job in this process, and return its outcome: a `folder` or a `failure`."""
    # Imported here, so that the launcher's idle workers stay small.
    from coilbench.runner.catalogue import Catalogue
    from coilbench.runner.experiment import run_under

    job = read_json(stem.with_suffix(".job.json"))
    try:
        catalogue = Catalogue(job["config_dirs"])
        run = run_under(Path(job["parent"]), job["name"], job["config"], catalogue)
    except UserError as error:
        return {"failure": str(error)}
    return {"folder": str(run.folder)}


if __name__ == "__main__":
    _set_up_logging(Path(sys.argv[1]))
    write_json(Path(sys.argv[1]).with_suffix(".outcome.json"), _run_job_file(Path(sys.argv[1])))
