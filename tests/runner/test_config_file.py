import re
import shutil
from pathlib import Path

import pytest

from coilbench.runs import portable_paths

NEAREST = "dataset: demo\nmodel:\n  name: nearest\n"


def test_a_config_file_cannot_name_code(cli):
    Path("bad.yaml").write_text("model:\n  _target_: pathlib.Path.touch\n")
    assert "may not run code" in cli.refused("run", "--config", "bad.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2\n", "bad.yaml, line 2"),
        ("", "holds none"),
        ("seed: 2024-13-45\n", "not valid YAML"),
        ("seed: " + "[" * 5000, "not valid YAML"),
    ],
    ids=["twice", "empty", "date", "deep"],
)
def test_a_broken_config_file_names_its_cause(cli, text, cause):
    Path("bad.yaml").write_text(text)
    assert cause in cli.refused("run", "--config", "bad.yaml")


@pytest.mark.parametrize(
    "line",
    [
        "  metric: '${oc.env:API_TOKEN}'",
        "  metric: ['${oc.env:API_TOKEN}']",
        "  metric: [{a: '\\\\${oc.env:API_TOKEN}'}]",
        "  other: '${oc.decode:${oc.env:API_TOKEN}}'",
        "seed: ${oc.env:API_TOKEN}",
        "features: ${oc.env:API_TOKEN}",
        "data_dir: ${oc.env:API_TOKEN}",
    ],
)
def test_a_config_file_reads_nothing_of_the_environment(cli, monkeypatch, line):
    monkeypatch.setenv("API_TOKEN", "s3cret")
    Path("theirs.yaml").write_text(f"{NEAREST}{line}\n")
    for more in (
        ["--show"],
        ["output_dir=out"],
        ["-m", "output_dir=sweep", "hydra/launcher=basic"],
    ):
        answer = cli("run", "--config", "theirs.yaml", *more)
        assert "s3cret" not in answer.out + answer.err
    assert not any(b"s3cret" in p.read_bytes() for p in Path().rglob("*") if p.is_file())


def test_a_config_file_chooses_no_folder_to_write_to(cli):
    folders = "".join(f"{kind}_dir: theirs/{kind}\n" for kind in ("cache", "output", "data"))
    Path("theirs.yaml").write_text(f"{NEAREST}{folders}places: {{data_dir: ../../etc}}\n")
    assert "theirs/" not in cli.ok("run", "--config", "theirs.yaml", "--show").out
    assert "Ignoring cache_dir" in cli.ok("run", "--config", "theirs.yaml").err
    assert sorted(path.name for path in Path().iterdir()) == ["outputs", "theirs.yaml"]


@pytest.mark.parametrize("merged", [False, True])
def test_aliases_that_expand_a_billion_times_are_refused(cli, merged):
    form = "k{0}: &k{0} {{<<: [{1}]}}\n" if merged else "k{0}: &k{0} [{1}]\n"
    levels = [form.format(n, ", ".join([f"*k{n - 1}"] * 10)) for n in range(1, 10)]
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/bomb.yaml").write_text("k0: &k0 {a: 1}\n" + "".join(levels))
    assert "limit" in cli.refused("run", "--config", "own/experiment/bomb.yaml")
    assert "limit" in cli.refused("run", "--config-dir", "own", "experiment=bomb")


@pytest.fixture
def run(cli, class_folders):
    class_folders("project/photos")
    arguments = "dataset.train=project/photos", "cache_dir=cache", "data_dir=project"
    cli.ok("run", "dataset=folder", "model=nearest", *arguments, "output_dir=project/run")
    return Path("project/run")


def assert_no_trace(folder, of):
    for path in folder.iterdir():
        assert str(of).encode() not in path.read_bytes(), path


def test_a_runs_folder_holds_no_absolute_path(cli, run, tmp_path):
    assert_no_trace(run, tmp_path)
    assert re.search(r"train: \.\./photos\b", (run / "config.yaml").read_text())
    rows = [f"{path},{path.parent.name}\n" for path in tmp_path.glob("project/photos/*/*")]
    Path("list.csv").write_text("image,label\n" + "".join(rows))
    listed = cli.run("dataset=folder", "dataset.train=list.csv", "model=nearest")
    assert_no_trace(listed.folder, tmp_path)
    assert all(Path(row["image"]).is_file() for row in listed.rows)


@pytest.mark.parametrize("moved", ["nothing", "the run", "the project, to another machine"])
def test_a_run_is_repeated_from_anywhere(cli, run, tmp_path, monkeypatch, moved):
    expected = (run / "predictions.csv").read_text()
    if moved == "the run":
        run = Path(shutil.move(run, "elsewhere"))
    elif moved != "nothing":
        run = Path(shutil.move("project", "theirs"), "run")
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other home"))
    config = run.absolute() / "config.yaml"
    Path("a/b").mkdir(parents=True)
    monkeypatch.chdir("a/b")
    assert (cli.run("--config", config).folder / "predictions.csv").read_text() == expected


def test_the_data_folder_is_repeated_only_from_this_machines_own_record(cli, run, monkeypatch):
    assert "project\n" in cli.ok("run", "--config", run / "config.yaml", "--show").out
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("other home").absolute()))
    assert "data_dir:\n" in cli.ok("run", "--config", run / "config.yaml", "--show").out


def test_a_path_through_the_root_is_stored_by_name_and_an_edit_is_followed(tmp_path):
    far = str(Path(__file__).resolve())
    text, token = portable_paths.make_portable(far, Path(tmp_path.anchor, "no such place", "run"))
    assert text == Path(far).name
    assert portable_paths.resolve_portable(text, token, tmp_path) == far
    assert portable_paths.resolve_portable("edited", token, tmp_path) == str(tmp_path / "edited")
