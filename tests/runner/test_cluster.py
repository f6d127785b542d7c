"""Sweeps through submitit: on stand-ins for Slurm's commands, and on its local executor."""

import csv
import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from coilbench.runner.sweep import Job, _launch_and_watch, _Monitor, _plan

pytest.importorskip("submitit", reason="needs the slurm extra")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="runs shell scripts")

SWEEP = "run", "-m", "dataset=demo", "experiment=smoke", "output_dir=out"


@pytest.fixture
def slurm(monkeypatch):
    """Puts mock_slurm.py on the PATH under the names of Slurm's commands, with the given plan."""
    from coilbench.runner import cluster

    monkeypatch.setitem(cluster.STATE_SECONDS, "slurm", 0)
    monkeypatch.setattr(cluster, "_RESULT_SECONDS", 0.01)
    monkeypatch.setenv("PATH", str(Path("slurm").absolute()), prepend=os.pathsep)
    mock = shlex.join([sys.executable, str(Path(__file__).with_name("mock_slurm.py"))])

    def install(plan):
        Path("slurm").mkdir()
        Path("slurm/plan.json").write_text(json.dumps(plan))
        for name in ("sbatch", "srun", "sacct"):
            Path("slurm", name).write_text(f'#!/bin/sh\nexec {mock} {name} "$@"\n')
            Path("slurm", name).chmod(0o755)

    return install


def statuses():
    with Path("out/sweep.csv").open() as file:
        return [row["status"] for row in csv.DictReader(file)]


def test_a_lost_job_fails_alone_and_slow_or_requeued_jobs_are_waited_for(cli, slurm):
    slurm(
        {
            "1_0": ["NODE_FAIL"],
            "1_1": ["PENDING", *["SUSPENDED"] * 4, "COMPLETED"],
            "refused": [2],
            "3": ["NODE_FAIL", "REQUEUED", "RUNNING", "COMPLETED"],
        }
    )
    launcher = "hydra/launcher=slurm", "hydra.launcher.partition=cpu"
    answer = cli(
        *SWEEP, "model=nearest", "seed=range(5)", *launcher, "hydra.sweeper.max_batch_size=2"
    )
    assert answer.status == 1
    lost, slow, *refused, requeued = statuses()
    assert lost == "failed: slurm job 1_0 was lost (NODE_FAIL)"
    assert slow == requeued == "finished"
    assert all("could not be submitted: sbatch: error" in each for each in refused)
    assert answer.err.count("FAILED") == 3
    flags = set(re.findall("#SBATCH --(.*)", Path("slurm/1.sh").read_text()))
    assert flags >= {
        "partition=cpu",
        "cpus-per-task=4",
        "mem=8GB",
        "time=120",
        "job-name=coilbench",
    }


@pytest.mark.parametrize("launcher", ["slurm", "submitit_slurm"])
def test_a_large_sweep_is_cut_into_arrays_that_slurm_accepts(slurm, tmp_path, launcher):
    slurm({"*": ["CANCELLED by 0"]})
    jobs, chosen = [Job([]) for _ in range(1002)], [f"hydra/launcher={launcher}"]
    _launch_and_watch(jobs, tmp_path, [*_plan(chosen, len(jobs), None)[0], *chosen])
    ids = [*(f"1_{task}" for task in range(1000)), "2_0", "2_1"]
    assert [job.failure for job in jobs] == [
        f"slurm job {each} was lost (CANCELLED by 0)" for each in ids
    ]


def test_on_the_local_executor_a_killed_job_does_not_stop_the_next(cli):
    Path("own/model").mkdir(parents=True)
    Path("own/model/lost.yaml").write_text("_target_: losing.Model\n")
    Path("own/losing.py").write_text(
        "import os\nos.kill(os.getppid(), int(os.environ['SIGNAL']))\nos._exit(1)\n"
    )
    launcher = "hydra/launcher=submitit_local", "+hydra.job.env_set.SIGNAL=9", "n_jobs=1"
    assert cli(*SWEEP, "--config-dir", "own", "model=lost,nearest", *launcher).status == 1
    lost, finished = statuses()
    assert "was lost" in lost and finished == "finished"


def test_a_job_that_slurm_runs_again_counts_by_its_last_outcome(cli, tmp_path):
    job, outcome = Job([]), Path("0.outcome.json")
    monitor = _Monitor([job], tmp_path)
    outcome.write_text(json.dumps({"failure": "exit status -15"}))
    monitor.poll()
    assert job.failure == "exit status -15"
    folder = cli.run("dataset=demo", "experiment=smoke", "model=nearest").folder
    outcome.write_text(json.dumps({"folder": str(folder)}))
    monitor.ended(0, "lost")
    assert (job.run.folder, job.failure) == (folder, None)
