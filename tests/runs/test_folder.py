"""When a finished run is reused, and when its folder may be written to."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from coilbench.runs.folder import FILES

RUN = "run", "dataset=demo", "experiment=smoke", "model=nearest", "output_dir=out"
CUE = """
from dataclasses import dataclass
import numpy as np
from coilbench.features.base import Cue

@dataclass
class Mean(Cue):
    def extract(self, picture):
        from helpers.outer import gain
        return np.array([picture.grey.mean() * gain()])
"""


@pytest.fixture
def table():
    def write(*arguments):
        Path("own/tables").mkdir(parents=True, exist_ok=True)
        cells = [{"row": "a", "column": "b", "run": list(arguments)}]
        Path("own/tables/mine.yaml").write_text(json.dumps({"title": "T", "cells": cells}))
        return "reproduce", "mine", "--config-dir", "own", "output_dir=out"

    return write


def newest_rows():
    path = max(Path("out").rglob("predictions.csv"), key=lambda path: path.stat().st_mtime_ns)
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_change_to_a_helper_of_a_users_cue_is_noticed(table):
    command = table(*RUN[1:4], "model.metric=euclidean", "features=mean")
    for folder in ("features", "helpers"):
        Path("own", folder).mkdir()
    Path("own/features/mean.yaml").write_text("_target_: mean.Mean\n")
    Path("own/mean.py").write_text(CUE)
    Path("own/helpers/outer.py").write_text("from .inner import GAIN\ngain = lambda: GAIN\n")
    scores = []
    for gain in (1, 100):
        Path("own/helpers/inner.py").write_text(f"GAIN = {gain}\n")
        subprocess.run([sys.executable, "-m", "coilbench", *command], check=True)
        scores.append(float(newest_rows()[0]["score"]))
    assert scores[1] == pytest.approx(100 * scores[0], rel=1e-3)


def test_renamed_photos_give_a_run_with_the_new_names(cli, table, class_folders):
    command = table("dataset=folder", f"dataset.train={class_folders('photos')}", "model=nearest")
    cli.ok(*command)
    before = [row["image"].replace(".png", "b.png") for row in newest_rows()]
    for path in list(Path("photos").rglob("*.png")):
        path.rename(path.with_stem(f"{path.stem}b"))
    cli.ok(*command)
    assert [row["image"] for row in newest_rows()] == before


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("cut", [True, False], ids=["cut", "deleted"])
def test_a_damaged_run_is_run_again_and_what_differed_is_kept(cli, name, cut):
    cli.ok(*RUN)
    path = Path("out", name)
    half = path.read_bytes()[: path.stat().st_size // 2]
    path.write_bytes(half) if cut else path.unlink()
    assert name in cli.ok(*RUN).err
    assert "Already finished" in cli.ok(*RUN).err
    assert path.stat().st_size > len(half)
    assert [kept.read_bytes() for kept in Path("out").glob("*.changed-*")] == [half] * cut


def test_a_table_redoes_a_damaged_result_and_a_damaged_shared_fit(cli, table):
    command = table(*RUN[1:4])
    expected = cli.ok(*command).out
    for path in [*Path("out").rglob("result.json"), *Path("out").glob("*/fitted/*/model.npz")]:
        path.write_bytes(path.read_bytes()[:40])
    assert cli.ok(*command).out == expected


@pytest.mark.parametrize("name", ["config.yaml", "result.json"])
@pytest.mark.parametrize("content", ["", '{"format_version": 1}'])
def test_comparing_damaged_runs_names_the_file(cli, name, content):
    cli.ok(*RUN)
    Path("out", name).write_text(content if name != "config.yaml" else "")
    assert name in cli.refused("report", "out")


@pytest.mark.parametrize("content", ["", '{"format_version": 1}'])
def test_damaged_details_are_named_wherever_a_report_needs_them(cli, content):
    cli.ok(*RUN)
    cli.ok(*RUN, "model=sgmrf", "output_dir=other")
    cli.ok("report", "out", "--output", "before.html")
    Path("out/details.json").write_text(content)
    assert "details.json" in cli.refused("report", "out", "other")
    assert "details.json" in cli.refused("report", "out", "--plots", "plots")
    cli.ok("report", "out", "--output", "after.html")
    before, after = (Path(f"{name}.html").read_text() for name in ("before", "after"))
    assert after.partition("<img")[0] == before.partition("<img")[0]


def test_of_jobs_that_race_for_a_folder_one_wins_it_whole(cli):
    command = [sys.executable, "-m", "coilbench", *RUN]
    jobs = [subprocess.Popen([*command, f"seed={seed}"]) for seed in range(3)]
    statuses = [job.wait() for job in jobs]
    assert sorted(statuses) == [0, 2, 2]
    assert "Already finished" in cli.ok(*RUN, f"seed={statuses.index(0)}").err
