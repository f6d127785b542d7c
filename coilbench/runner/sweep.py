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
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import compress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra

from coilbench.checks.errors import UserError, unknown_name
from coilbench.compute.parallel import core_count
from coilbench.io.files import read_json, shorten_paths, write_json
from coilbench.reports.summary import headline
from coilbench.runner import overrides
from coilbench.runner.catalogue import Catalogue, package_configs
from coilbench.runner.config import is_detector, make_config, quoted
from coilbench.runner.job import first_line, launch
from coilbench.runner.overrides import Setting
from coilbench.runs.provenance import digest
from coilbench.runs.run import Run

LAUNCHERS = ("joblib", "basic", "slurm", "submitit_slurm", "submitit_local")
MAX_ARRAY_SIZE = 1000
"""The most jobs in one Slurm array. Slurm's default MaxArraySize is 1001."""

_POLL_SECONDS = 0.2  # between two checks of the scratch folder

log = logging.getLogger(__name__)


@dataclass
class Job:
    """One job of a sweep: its swept settings, and once it has ended, its run or its failure."""

    swept: list[Setting]
    run: Run | None = None
    failure: str | None = None

    def __str__(self) -> str:
        return " ".join(map(str, self.swept)) or "the job"


def sweep(
    base: Sequence[Setting], arguments: Sequence[str], catalogue: Catalogue
) -> tuple[Path, list[Job]]:
    """Run every combination of the arguments' values, and return the sweep's folder and its jobs.

    base : settings for all the jobs, from a `--config` file
    arguments : `KEY=VALUE` arguments. Those under `hydra` configure the launcher.
    """
    for_hydra = [a for a in arguments if a.lstrip("+").startswith(("hydra/", "hydra."))]
    own = [argument for argument in arguments if argument not in for_hydra]
    points = overrides.expand(own, catalogue)
    varies = [len(overrides.alternatives(argument, catalogue)) > 1 for argument in own]
    detector_test = cache(_is_detector_in_subprocess)
    configs = [make_config([*base, *point], catalogue, detector_test) for point in points]
    axes = [_with_short_paths(axis) for axis in compress(zip(*points, strict=True), varies)]
    jobs = [Job([axis[number] for axis in axes]) for number in range(len(points))]
    # The default folder follows from the arguments, so that the same command resumes.
    folder = Path(configs[0]["output_dir"] or f"outputs/sweep-{digest(base, own)[:10]}").absolute()
    launcher, threads = _plan(for_hydra, len(jobs), configs[0]["n_jobs"])

    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".sweep-", dir=folder))
    for number, (job, config) in enumerate(zip(jobs, configs, strict=True)):
        job_file = {
            "config": config | {"n_jobs": threads},
            "parent": str(folder),
            "name": re.sub(r"[^\w.=-]+", "_", ",".join(map(str, job.swept)))[-80:] or "job",
            "config_dirs": [str(path) for path in catalogue.user_dirs],
        }
        write_json(scratch / f"{number}.job.json", job_file)
    log.info("%d jobs in %s", len(jobs), folder)
    _launch_and_watch(jobs, scratch, [*launcher, *for_hydra])
    if any(job.failure for job in jobs):
        log.info("The jobs' logs are in %s", scratch)
    else:
        shutil.rmtree(scratch, ignore_errors=True)  # a node may still have a log open
    return folder, jobs


def _is_detector_in_subprocess(target: str) -> bool:
    """A user's module may crash on import, and that must fail only the jobs that use it."""
    with suppress(BrokenProcessPool), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(is_detector, target).result()
    return False


def _with_short_paths(axis: Sequence[Setting]) -> list[Setting]:
    """One key's setting in each job, without absolute paths, for the names of folders and rows."""
    values = shorten_paths([setting.value for setting in axis])
    return [Setting(setting.key, value) for setting, value in zip(axis, values, strict=True)]


def _plan(for_hydra: Sequence[str], jobs: int, n_jobs: int | None) -> tuple[list[str], int | None]:
    """Divide `n_jobs` cores among the jobs. Returns Hydra's arguments and a job's threads."""
    given = dict(argument.lstrip("+").partition("=")[::2] for argument in for_hydra)
    launcher = given.get("hydra/launcher", "joblib")
    if launcher not in LAUNCHERS:
        raise unknown_name("hydra/launcher", launcher, LAUNCHERS)
    if launcher not in ("joblib", "basic") and not find_spec("submitit"):
        raise UserError(f'hydra/launcher={launcher} needs an extra: pip install ".[slurm]"')
    if launcher.endswith("slurm"):
        return [f"hydra.sweeper.max_batch_size={MAX_ARRAY_SIZE}"], n_jobs
    if launcher == "basic":
        return [], n_jobs
    asked = given.get("hydra.launcher.n_jobs", "")
    workers = min(jobs, int(asked) if asked.isdecimal() and int(asked) else core_count(n_jobs))
    limit = "launcher.n_jobs" if launcher == "joblib" else "sweeper.max_batch_size"
    return [f"hydra.{limit}={workers}"], max(1, core_count(n_jobs) // workers)


def _launch_and_watch(jobs: list[Job], scratch: Path, hydra_arguments: list[str]) -> None:
    """Run the jobs, and give each its run or its failure as soon as that is known."""
    monitor, done = _Monitor(jobs, scratch), threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            monitor.poll()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    failure = "the launcher did not run it"
    try:
        _launch(monitor, [f"folder={quoted(str(scratch))}", *hydra_arguments])
    except Exception as error:  # a launcher may raise anything; the finished jobs still count
        failure = f"the launcher stopped: {first_line(error)}"
    finally:
        done.set()
        watcher.join()
    for number in range(len(jobs)):
        monitor.ended(number, failure)


def _launch(monitor: "_Monitor", arguments: list[str]) -> None:
    count = len(monitor.jobs)
    with initialize_config_dir(str(package_configs()), version_base="1.3"):
        config = compose("sweep", arguments, return_hydra_config=True)
        if "submitit_folder" in config.hydra.launcher:
            from coilbench.runner.cluster import run_arrays  # which needs the slurm extra

            run_arrays(config.hydra, monitor.scratch, count, monitor.ended)
        else:
            hydra: Any = GlobalHydra.instance().hydra
            every_job = [f"job=range({count})", *arguments]
            hydra.multirun("sweep", launch, every_job, with_log_configuration=False)


class _Monitor:
    """Reads and logs what the jobs write into the scratch folder. It is thread-safe."""

    def __init__(self, jobs: list[Job], scratch: Path) -> None:
        self.jobs, self.scratch = jobs, scratch
        self._lock = threading.Lock()
        self._outcomes: dict[int, dict[str, str]] = {}
        self._shown_warnings: set[str] = set()

    def poll(self) -> None:
        """Log the warnings and the outcomes that have appeared since the last call."""
        with self._lock:
            for number in self._pending_jobs_with("warnings"):
                self._show_warnings(number)
            for number in self._pending_jobs_with("outcome.json"):
                self._read_outcome(number)

    def ended(self, number: int, failure: str) -> None:
        """Note that a job has ended. If it has left no outcome, `failure` says why."""
        with self._lock:
            if (self.scratch / f"{number}.outcome.json").exists():
                self._read_outcome(number)
            elif not self.jobs[number].failure:
                self._fail(number, failure)

    def _pending_jobs_with(self, suffix: str) -> list[int]:
        """The jobs that have a file with this suffix, and whose outcome has not been read."""
        numbers = {int(path.name.partition(".")[0]) for path in self.scratch.glob(f"*.{suffix}")}
        return sorted(numbers - self._outcomes.keys())

    def _read_outcome(self, number: int) -> None:
        """The latest outcome counts, also for a job that seemed lost or that Slurm ran again."""
        job, outcome = self.jobs[number], read_json(self.scratch / f"{number}.outcome.json")
        if self._outcomes.get(number) == outcome:
            return
        self._outcomes[number] = outcome
        self._show_warnings(number)
        if "failure" in outcome:
            self._fail(number, outcome["failure"])
            return
        try:
            job.run, job.failure = Run.read(Path(outcome["folder"])), None
        except UserError as error:
            self._fail(number, first_line(error))
        else:
            log.info("Finished %s: %s", job, headline(job.run))

    def _show_warnings(self, number: int) -> None:
        """Log a job's warnings, except those that any job has given before."""
        path = self.scratch / f"{number}.warnings"
        text = path.read_text("utf-8", errors="replace") if path.exists() else ""
        for line in text.split("\n")[:-1]:  # the last piece is empty, or still being written
            if line not in self._shown_warnings:
                self._shown_warnings.add(line)
                log.warning("%s", line)

    def _fail(self, number: int, failure: str) -> None:
        self.jobs[number].run, self.jobs[number].failure = None, failure
        log.error("FAILED %s: %s", self.jobs[number], failure)
