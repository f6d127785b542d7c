"""Opening stored runs, sound or not."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("version", [path.name for path in STORED.iterdir()])
def test_runs_of_every_released_format_still_open(cli, version):
    stored = STORED / version
    for run in (stored / "runs").iterdir():
        found = cli.ok("predict", run, stored / "test", "--min-objects", 1, "--max-objects", 1).rows
        recorded = [
            line.split(",")[2] for line in (run / "predictions.csv").read_text().splitlines()
        ]
        assert [row["predicted"] for row in found] == recorded[1:]
        cli.ok("run", "--config", run / "config.yaml", "--show")
    cli.ok("report", stored, "--output", "all.html")


def test_a_newer_format_and_an_unknown_class_are_refused(cli):
    run = cli.run("dataset=demo", "model=nearest")
    text = (run.folder / "model.json").read_text()
    (run.folder / "model.json").write_text(text.replace('"coilbench/nearest"', '"os.system"'))
    assert "no config names" in cli.refused("predict", run.folder, ".")
    (run.folder / "model.json").write_text(
        text.replace('"format_version": 2', '"format_version": 9')
    )
    assert "format version 9" in cli.refused("predict", run.folder, ".")


def test_a_pickle_in_a_model_is_never_loaded(cli):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    run = cli.run("dataset=demo", "model=nearest")
    np.savez(run.folder / "model.npz", array0=np.array([Trap()]))
    assert "damaged" in cli.refused("predict", run.folder, ".")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("names", [["model.npz"], ["model.json"], ["model.json", "model.npz"]])
def test_a_model_file_from_another_run_of_the_same_shape_is_refused(cli, names):
    ours, theirs = (cli.run("dataset=demo", "model=sgmrf", f"seed={n}").folder for n in (0, 1))
    for name in names:
        shutil.copy(theirs / name, ours)
    assert "from another run" in cli.refused("predict", ours, STORED / "1/test")


@pytest.mark.parametrize("names", [["model.npz"], ["model.json", "model.npz"]])
@pytest.mark.parametrize("other", ["multi_cue", "holistic", "keypoints"])
def test_so_is_one_in_a_run_that_holds_no_digests(cli, names, other):
    shutil.copytree(STORED / "1/runs/usgmrf", "run")
    for name in names:
        shutil.copy(STORED / "1/runs" / other / name, "run")
    assert "damaged" in cli.refused("predict", "run", STORED / "1/test")


@pytest.mark.parametrize("model", [path.name for path in (STORED / "1/runs").iterdir()])
def test_a_model_that_lacks_any_part_is_refused_or_answers_as_before(cli, model):
    shutil.copytree(STORED / "1/runs" / model, "run")
    command = "predict", "run", min((STORED / "1/test").rglob("*.png"))
    expected, text = cli.ok(*command).out, Path("run/model.json").read_text()
    whole = json.loads(text)
    parts = [(None, key) for key in whole] + [
        (g, key) for g in ("cues", "learnt") for key in whole[g]
    ]
    for group, key in parts:
        content = json.loads(text)
        del (content[group] if group else content)[key]
        Path("run/model.json").write_text(json.dumps(content))
        answer = cli(*command)
        assert answer.out == expected or (answer.status == 2 and "run" in answer.err), key


@pytest.mark.parametrize(
    ("model", "setting"), [("nearest", '"size": 128'), ("holistic", '"scene_side": 640')]
)
def test_a_stored_model_is_held_to_the_limits(cli, model, setting):
    shutil.copytree(STORED / "1/runs" / model, "run")
    path = Path("run/model.json")
    path.write_text(path.read_text().replace(setting, f"{setting[:-3]}30000"))
    assert "to 2048, not 30000" in cli.refused("predict", "run", STORED / "1/test")
