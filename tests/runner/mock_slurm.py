"""Stands in for `sbatch`, `srun` and `sacct`, by its first argument. Its files are in ./slurm.

plan.json maps a job's id to the states that `sacct` reports for it, one for each call, with the
last one repeating. "*" stands for all other jobs. A job runs when it reaches COMPLETED.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

MAX_ARRAY_SIZE = 1001
STATE = Path("slurm")
PLAN = json.loads((STATE / "plan.json").read_text())


def sbatch(script):
    text = Path(script).read_text()
    array = len(list(STATE.glob("*.sh"))) + 1
    (STATE / f"{array}.sh").write_text(text)
    if array in PLAN.get("refused", ()) or len(job_ids(array)) > MAX_ARRAY_SIZE:
        sys.exit("sbatch: error: Batch job submission failed: Invalid job array specification")
    print(f"Submitted batch job {array}")


def srun(*words):
    command = words[words.index(sys.executable) :]
    os.execv(command[0], command)


def sacct(*words):
    print("JobID|State|NodeList")
    for array in filter(str.isdecimal, words):
        if (STATE / f"{array}.sh").exists():
            with (STATE / f"{array}.calls").open("a") as counter:
                calls = counter.tell()
                counter.write(".")
            for job in job_ids(array):
                states = PLAN.get(job) or PLAN.get("*", ["COMPLETED"])
                if states[calls:] == ["COMPLETED"]:
                    run(job)
                print(f"{job}|{states[min(calls, len(states) - 1)]}|node")


def job_ids(array):
    last = re.search(r"--array=0-(\d+)", (STATE / f"{array}.sh").read_text())
    return [f"{array}_{task}" for task in range(int(last[1]) + 1)] if last else [str(array)]


def run(job):
    array, _, task = job.partition("_")
    variables = {"SLURM_JOB_ID": array}
    if task:
        variables |= {"SLURM_ARRAY_JOB_ID": array, "SLURM_ARRAY_TASK_ID": task}
    subprocess.run(["bash", STATE / f"{array}.sh"], env=os.environ | variables, stdout=sys.stderr)


if __name__ == "__main__":
    {"sbatch": sbatch, "srun": srun, "sacct": sacct}[sys.argv[1]](*sys.argv[2:])
