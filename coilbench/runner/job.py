"""One job of a sweep. It has a process of its own, so that even a crash fails it alone."""

import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from coilbench.errors import UserError
from coilbench.files import read_json, write_json


def launch(config: Any) -> None:
    """What a Hydra launcher calls: run job `config.job` of the scratch folder `config.folder`."""
    stem = Path(config.folder, str(config.job))
    outcome, log = stem.with_suffix(".outcome.json"), stem.with_suffix(".log")
    single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    with log.open("wb") as output:
        command = [sys.executable, "-P", "-m", "coilbench.runner.job", str(stem)]
        status = subprocess.call(command, stdout=output, stderr=output, env=os.environ | single)
    if not outcome.exists():
        last = log.read_text(errors="replace").strip().splitlines()[-1:]
        write_json(outcome, {"failure": f"exit status {status}: {''.join(last)}"})


def _work(stem: Path) -> dict[str, str]:
    # Imported here, so that the launcher's idle workers stay small.
    from coilbench.runner.catalogue import Catalogue
    from coilbench.runner.experiment import run_under

    order = read_json(stem.with_suffix(".job.json"))
    try:
        catalogue = Catalogue(order["config_dirs"])
        run = run_under(Path(order["parent"]), order["name"], order["config"], catalogue)
    except UserError as error:
        return {"failure": str(error)}
    return {"folder": str(run.folder)}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    write_json(Path(sys.argv[1]).with_suffix(".outcome.json"), _work(Path(sys.argv[1])))
