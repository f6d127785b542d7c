import csv
import json
from pathlib import Path

import pandas as pd
import pytest

from coilbench.evaluation.trainer import Trainer
from coilbench.reports.markup import latex_table, markdown_table

TABLE = """
title: Mine
figure: lines
show: [seconds_per_image]
run: [dataset=demo, model=nearest]
rows: {"=Near": [experiment=chi2_shape]}
columns: {Shape: [], Colour: [features=color]}
"""


@pytest.fixture
def reproduce(cli):
    Path("own/tables").mkdir(parents=True)
    Path("own/tables/mine.yaml").write_text(TABLE)
    return lambda *more: cli.ok("reproduce", "mine", "--config-dir", "own", "output_dir=out", *more)


def test_a_table_is_written_in_three_forms_with_mean_and_range_over_seeds(cli, reproduce):
    markdown = reproduce("seed=0,1").out
    arguments = "dataset=demo", "model=nearest", "features=shape"
    low, high = sorted(cli.run(*arguments, f"seed={n}").result["error_percent"] for n in (0, 1))
    assert f"{(low + high) / 2:.2f}, {low:.2f}–{high:.2f} |" in markdown
    assert "9.47" not in markdown and "published" not in markdown
    assert "rendered demo images" in markdown
    with Path("out/mine.csv").open() as file:
        header, first, _ = csv.reader(file)
    assert header[:4] == ["row", "column", "error_percent", "published_percent"]
    assert first[:4] == ["'=Near", "Shape", str(round((low + high) / 2, 4)), ""]
    assert f"{low:.2f}--{high:.2f}" in Path("out/mine.tex").read_text()
    assert Path("out/mine.png").read_bytes().startswith(b"\x89PNG")
    assert Path("out/mine.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in Path("out/mine.svg").read_text()


def test_finished_runs_are_reused_until_they_are_stale(reproduce, monkeypatch):
    def fresh(*arguments):
        return 2 - reproduce(*arguments).err.count("Already finished")

    assert (fresh(), fresh(), fresh("model.metric=euclidean")) == (2, 0, 2)
    min(Path("out/runs").glob("*/result.json")).unlink()
    for folder in Path("out/runs").glob("demo*"):
        (folder / ".unfinished").touch()
    assert fresh() + fresh("model.metric=euclidean") == 1
    monkeypatch.setattr("coilbench.runs.provenance.code_digest", lambda *_: "edited")
    assert fresh() == 2


def test_a_model_is_trained_once_for_cells_that_share_its_training(reproduce, monkeypatch):
    cells = "rows: {a: []}\ncolumns: {b: [], c: [corrupt.noise=9]}"
    Path("own/tables/mine.yaml").write_text(f"title: T\nrun: [dataset=demo, model=sgmrf]\n{cells}")
    fits, original = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *a: fits.append(1) or original(*a))
    reproduce()
    assert len(fits) == 1


def test_a_run_and_its_table_name_the_source_of_a_published_figure(cli, reproduce):
    Path("own/experiment").mkdir()
    Path("own/experiment/theirs.yaml").write_text(
        "# @package _global_\n"
        "defaults: [override /dataset: demo, override /model: nearest]\n"
        "published: 12.5\npublished_in: mine\n"
    )
    Path("own/tables/mine.yaml").write_text(
        "title: A paper, Table 7\ndifference: Their toys were dusty.\n"
        "cells: [{row: a, column: b, run: [experiment=theirs]}]"
    )
    arguments = "dataset=demo", "model=nearest", "output_dir=run", "--config-dir", "own"
    for text in (cli.ok("run", *arguments).out, Path("run/report.html").read_text()):
        assert "12.50, in A paper, Table 7. Their toys were dusty." in text
    assert "Their toys were dusty." in reproduce().out
    assert "dusty" not in reproduce("corrupt.noise=5").out


def test_errors_of_two_objectives_are_told_apart(cli, reproduce, boxed_scenes, annotate):
    scenes = annotate("coco", "scenes", boxed_scenes("scenes", 6))
    data = "dataset=folder", f"dataset.train={scenes}"
    rows = {model: [f"model={model}"] for model in ("nearest", "keypoints")}
    table = {"title": "T", "run": data, "rows": rows, "columns": {"toys": []}}
    Path("own/tables/mine.yaml").write_text(json.dumps(table))
    assert "(keypoints / toys), the error is the share of images" in reproduce().out
    low, high = pd.read_csv("out/mine.csv")[["ap50_low", "ap50_high"]].to_numpy().T
    assert pd.isna(low[0]) and 0 <= low[1] < high[1] <= 100
    cli.ok("run", "-m", *data, "model=nearest,keypoints", "output_dir=sweep")
    crops, scenes = Path("sweep/sweep.md").read_text().split("Detection:")
    assert "nearest" in crops and "keypoints" not in crops and "keypoints" in scenes


def test_markup_characters_are_escaped():
    rows = pd.DataFrame([["<b>|_x_", "50% & $1"]], columns=["a", "b"])
    assert r"\<b\>\|\_x\_" in markdown_table(rows)
    assert r"\textless{}b\textgreater{}\textbar{}\_x\_ & 50\% \& \$1" in latex_table(rows, "")
