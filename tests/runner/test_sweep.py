import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from coilbench.runner.sweep import _plan

SWEEP = "dataset=demo", "experiment=smoke", "model=nearest", "features=color,shape"


def table(folder):
    with Path(folder, "sweep.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_failed_job_is_reported_and_the_others_finish_and_are_not_redone(cli):
    arguments = (
        "run",
        "dataset=demo",
        "model=nearest",
        "-m",
        "model.metric=l1,chi2",
        "output_dir=a,b",
    )
    answer = cli(*arguments)
    assert answer.status == 1
    assert "FAILED model.metric=l1" in answer.err
    failed, finished = table("a,b")
    assert failed["status"].startswith("failed") and finished["status"] == "finished"
    result = Path("a,b", finished["run"], "result.json")
    written = result.stat().st_mtime_ns
    assert cli(*arguments).out == answer.out
    assert result.stat().st_mtime_ns == written


def test_a_job_that_crashes_fails_alone(cli):
    Path("own/model").mkdir(parents=True)
    Path("own/crashing.py").write_text("import os\nos._exit(3)\n")
    Path("own/model/crash.yaml").write_text("_target_: crashing.Model\n")
    arguments = "dataset=demo", "model=crash,nearest", "output_dir=out", "hydra/launcher=basic"
    assert cli("run", "-m", "--config-dir", "own", *arguments).status == 1
    assert [row["status"][:21] for row in table("out")] == ["failed: exit status 3", "finished"]


@pytest.mark.skipif(sys.platform == "win32", reason="kills a process group")
def test_a_killed_sweep_resumes_to_the_table_of_one_on_submitit(cli):
    pytest.importorskip("submitit", reason="needs the slurm extra")
    command = [sys.executable, "-m", "coilbench", "run", "-m", *SWEEP, "output_dir=killed"]
    with subprocess.Popen([*command, "n_jobs=1"], start_new_session=True) as process:
        while not list(Path("killed").glob("*/result.json")) and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert not Path("killed/sweep.csv").exists()
    cli.ok(*command[3:])
    cli.ok("run", "-m", *SWEEP, "output_dir=whole", "hydra/launcher=submitit_local")
    assert table("killed") == table("whole")


def test_the_slurm_config_composes():
    from hydra import compose, initialize_config_module

    with initialize_config_module("coilbench.configs", version_base="1.3"):
        config = compose("sweep", ["hydra/launcher=slurm"], return_hydra_config=True)
    assert config.hydra.launcher._target_.endswith("SlurmLauncher")
    assert config.hydra.launcher.cpus_per_task == 4


@pytest.mark.parametrize(("jobs", "workers", "threads"), [(1, 1, 8), (3, 3, 2), (50, 8, 1)])
def test_workers_share_the_cores(jobs, workers, threads):
    assert _plan([], jobs, 8) == ([f"hydra.launcher.n_jobs={workers}"], threads)


def test_swept_paths_are_shown_without_the_folders_that_they_share(cli, class_folders, tmp_path):
    paths = [class_folders(tmp_path / name / "photos") for name in "ab"]
    swept = f"dataset.train=choice('{paths[0]}','{paths[1]}')"
    cli.ok("run", "-m", "dataset=folder", "model=nearest", swept, "output_dir=out")
    assert [row["dataset.train"] for row in table("out")] == ["a/photos", "b/photos"]
    assert not any(tmp_path.name in row["run"] for row in table("out"))
