"""A sweep's jobs on Slurm, or on submitit's stand-in for it on this machine.

Hydra's submitit launcher gives up on all jobs when one is lost. So its config is used here, but
the jobs are submitted and watched through submitit itself.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from omegaconf import OmegaConf

from coilbench.compute.parallel import chunks
from coilbench.runner.job import first_line, run_job

STATE_SECONDS = {"slurm": 15.0, "local": 0.5}
"""The time between two readings of the jobs' states. On Slurm each queries a shared database."""

_RESULT_SECONDS = 0.5  # between two checks for the jobs' result files

# Any other state, such as SUSPENDED or REQUEUED, is that of a job which may still finish.
_ENDED_STATES = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
    *("FINISHED", "INTERRUPTED"),  # of the local executor
)


@dataclass
class _Task(submitit.helpers.Checkpointable):
    """What a node calls. Its base class lets `max_num_timeout` requeue it after a timeout."""

    scratch: Path
    environment: dict[str, str]

    def __call__(self, number: int) -> None:
        run_job(self.scratch, number, self.environment)


def run_arrays(hydra: Any, scratch: Path, count: int, report: Callable[[int, str], None]) -> None:
    """Submit the jobs as one array after another, and return when all of them have ended.

    hydra : the `hydra` node of the sweep's config. `sweeper.max_batch_size` is an array's size.
    scratch : the folder with the jobs' files
    count : how many jobs there are
    report : is called as each job ends, with its number and a failure message. The message applies
        only if the job has left no outcome.
    """
    cluster = "slurm" if hydra.launcher._target_.endswith("SlurmLauncher") else "local"
    executor = _executor(cluster, OmegaConf.to_object(hydra.launcher))
    task = _Task(scratch, dict(hydra.job.env_set))
    for numbers in chunks(range(count), hydra.sweeper.max_batch_size or count):
        try:
            jobs = executor.map_array(task, numbers)
        except submitit.core.utils.FailedJobError as error:
            for number in numbers:
                report(number, f"it could not be submitted: {first_line(error)}")
        else:
            for number, failure in _wait(dict(zip(numbers, jobs, strict=True)), cluster):
                report(number, failure)


def _executor(cluster: str, launcher: Any) -> submitit.AutoExecutor:
    """An executor with the launcher's settings. Those of one cluster take its name as a prefix."""
    common = {field.name for field in fields(BaseQueueConf)}
    settings = {
        key if key in common else f"{cluster}_{key}": value
        for key, value in vars(launcher).items()
        if key != "_target_"
    }
    folder = settings.pop("submitit_folder")
    retries = {key: settings.pop(key) for key in settings.keys() & {"slurm_max_num_timeout"}}
    executor = submitit.AutoExecutor(folder, cluster, **retries)
    executor.update_parameters(**settings)
    return executor


def _wait(jobs: Mapping[int, submitit.Job[None]], cluster: str) -> Iterator[tuple[int, str]]:
    """Yield each job as it ends: its number, and how it ended.

    A job without a result file is lost once two readings in a row say that it has ended. One is
    not enough: Slurm may be about to requeue the job, or its files may not be visible here yet.
    """
    waiting, next_reading = dict(jobs), time.monotonic()
    earlier: dict[int, str] = {}
    while waiting:
        time.sleep(_RESULT_SECONDS)
        for number, job in list(waiting.items()):
            if job.paths.result_pickle.exists():
                del waiting[number]
                yield number, f"{cluster} job {job.job_id} was stopped: {_last_error(job)}"
        if time.monotonic() >= next_reading:
            ended = _ended_states(waiting)
            for number in sorted(ended.keys() & earlier.keys()):
                job = waiting.pop(number)
                yield number, f"{cluster} job {job.job_id} was lost ({ended[number]})"
            earlier, next_reading = ended, time.monotonic() + STATE_SECONDS[cluster]


def _ended_states(jobs: Mapping[int, submitit.Job[None]]) -> dict[int, str]:
    """The states of those jobs that have ended, by their numbers."""
    submitit.SlurmJob.watcher.clear()  # it would never ask again about a job that looked ended
    states = {number: job.state for number, job in jobs.items()}
    return {number: state for number, state in states.items() if state.startswith(_ENDED_STATES)}


def _last_error(job: submitit.Job[None]) -> str:
    """The last line of the traceback in a job's result file, which tells of a timeout."""
    status, trace = submitit.core.utils.pickle_load(job.paths.result_pickle)
    return trace.strip().splitlines()[-1] if status == "error" else "its outcome cannot be read"
