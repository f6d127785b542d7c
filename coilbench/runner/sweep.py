"""Sweeps: one process for each job, started through a Hydra launcher.

The jobs and their outcomes pass through files in a scratch folder under `output_dir`, which
works the same on one machine and on a cluster with a shared disk.
"""

import logging
import re
import shutil
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra

from coilbench.errors import UserError, unknown
from coilbench.files import read_json, shortened, write_json
from coilbench.parallel import cores
from coilbench.reports.summary import headline
from coilbench.runner import overrides
from coilbench.runner.catalogue import Catalogue, package_configs
from coilbench.runner.config import make_config, quoted
from coilbench.runner.job import launch
from coilbench.runner.overrides import Setting
from coilbench.runs.provenance import digest
from coilbench.runs.run import Run

LAUNCHERS = ("joblib", "basic", "slurm", "submitit_slurm", "submitit_local")

log = logging.getLogger(__name__)


@dataclass
class Job:
    """One point of a sweep: the swept settings, and in the end a run or the reason for none."""

    swept: list[Setting]
    run: Run | None = None
    failure: str | None = None

    def __str__(self) -> str:
        return " ".join(map(str, self.swept)) or "the job"


def sweep(
    base: Sequence[Setting], arguments: Sequence[str], catalogue: Catalogue
) -> tuple[Path, list[Job]]:
    """Run every combination of the arguments on top of `base`; return the folder and the jobs."""
    for_hydra = [a for a in arguments if a.lstrip("+").startswith(("hydra/", "hydra."))]
    own = [argument for argument in arguments if argument not in for_hydra]
    points = overrides.expand(own, catalogue)
    varies = [len(overrides.alternatives(argument, catalogue)) > 1 for argument in own]
    configs = [make_config([*base, *point], catalogue) for point in points]
    axes = [_as_shown(axis) for axis in compress(zip(*points, strict=True), varies)]
    jobs = [Job([axis[number] for axis in axes]) for number in range(len(points))]
    # The default folder follows from the arguments, so that the same command resumes.
    folder = Path(configs[0]["output_dir"] or f"outputs/sweep-{digest(base, own)[:10]}").absolute()
    launcher, threads = _plan(for_hydra, len(jobs), configs[0]["n_jobs"])

    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".sweep-", dir=folder))
    for number, (job, config) in enumerate(zip(jobs, configs, strict=True)):
        order = {
            "config": config | {"n_jobs": threads},
            "parent": str(folder),
            "name": re.sub(r"[^\w.=-]+", "_", ",".join(map(str, job.swept)))[-80:] or "job",
            "config_dirs": [str(path) for path in catalogue.user_dirs],
        }
        write_json(scratch / f"{number}.job.json", order)
    log.info("%d jobs in %s", len(jobs), folder)
    _launch_and_watch(jobs, scratch, [*launcher, *for_hydra])
    if any(job.failure for job in jobs):
        log.info("The jobs' logs are in %s", scratch)
    else:
        shutil.rmtree(scratch)
    return folder, jobs


def _as_shown(axis: Sequence[Setting]) -> list[Setting]:
    """One key's setting in each job, for the names of folders and rows, which get shared."""
    values = shortened([setting.value for setting in axis])
    return [Setting(setting.key, value) for setting, value in zip(axis, values, strict=True)]


def _plan(for_hydra: Sequence[str], jobs: int, n_jobs: int | None) -> tuple[list[str], int | None]:
    """Hydra's arguments and each job's threads, which together use no more than `n_jobs` cores."""
    given = dict(argument.lstrip("+").partition("=")[::2] for argument in for_hydra)
    launcher = given.get("hydra/launcher", "joblib")
    if launcher not in LAUNCHERS:
        raise unknown("hydra/launcher", launcher, LAUNCHERS)
    if launcher not in ("joblib", "basic") and not find_spec("submitit"):
        raise UserError(f'hydra/launcher={launcher} needs an extra: pip install ".[slurm]"')
    if launcher.endswith("slurm"):
        return [], n_jobs
    asked = given.get("hydra.launcher.n_jobs", "")
    workers = min(jobs, int(asked) if asked.isdecimal() and int(asked) else cores(n_jobs))
    if launcher == "basic":
        return [], n_jobs
    limit = "launcher.n_jobs" if launcher == "joblib" else "sweeper.max_batch_size"
    return [f"hydra.{limit}={workers}"], max(1, cores(n_jobs) // workers)


def _launch_and_watch(jobs: list[Job], scratch: Path, hydra_arguments: list[str]) -> None:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.2):
            _collect(jobs, scratch)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    orders = f"job=range({len(jobs)})", f"folder={quoted(str(scratch))}"
    failure = "the launcher did not run it"
    try:
        with initialize_config_dir(str(package_configs()), version_base="1.3"):
            hydra: Any = GlobalHydra.instance().hydra
            hydra.multirun(
                "sweep", launch, [*orders, *hydra_arguments], with_log_configuration=False
            )
    except Exception as error:  # a launcher may raise anything; the finished jobs still count
        failure = f"the launcher stopped: {str(error).strip().splitlines()[0]}"
    finally:
        over.set()
        watcher.join()
    _collect(jobs, scratch)
    for job in jobs:
        if not (job.run or job.failure):
            job.failure = failure
            log.error("FAILED %s: %s", job, failure)


def _collect(jobs: list[Job], scratch: Path) -> None:
    """Note and announce the jobs that have ended since the last call."""
    for path in scratch.glob("*.outcome.json"):
        job = jobs[int(path.name.partition(".")[0])]
        if job.run or job.failure:
            continue
        outcome = read_json(path)
        if "folder" in outcome:
            job.run = Run.read(Path(outcome["folder"]))
            log.info("Finished %s: %s", job, headline(job.run))
        else:
            job.failure = outcome["failure"]
            log.error("FAILED %s: %s", job, job.failure)
