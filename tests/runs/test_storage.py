"""Opening stored runs, both intact and damaged."""

import csv
import json
import shutil
import sys
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coilbench
from coilbench.datasets.generated.demo import Demo
from coilbench.models.base import Model
from coilbench.models.baselines.nearest import Nearest
from coilbench.models.state import Stored
from coilbench.runner.catalogue import Catalogue
from coilbench.runs.allowlist import ClassAllowlist
from coilbench.runs.folder import MODEL_FILES, digests
from coilbench.runs.packing import Packer, Unpacker
from coilbench.runs.versions import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")


RUNS = sorted(STORED.glob("*/runs/*"))
# The answers of holistic_dino depend on the shipped heads, so test_stored_dino.py tests its runs.
REPEATABLE_RUNS = [run for run in RUNS if run.name != "holistic_dino"]
FIRST_MODELS = [name for name in Catalogue().files("model") if (STORED / "1/runs" / name).is_dir()]
# The runs were written with OpenCV 5. Version 4 warps images in steps of 1/32 pixel.
SAMPLING = 2e-2 if cv2.__version__.startswith("4.") else 1e-3
OWN = "--config-dir", STORED / "configs"


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def assert_same_answers(found, recorded, searched_anew=False):
    """A model whose search has changed since gives the same objects, at nearly the same poses."""
    assert len(found) == len(recorded)
    for ours, theirs in zip(found, recorded, strict=True):
        assert ours["predicted"] == theirs["predicted"]
        for column in theirs.keys() - {"image", "label", "predicted"} if ours["predicted"] else ():
            exact = {"rel": SAMPLING, "abs": 2e-4 if column in ("score", "confidence") else 0.11}
            if searched_anew:
                exact = {"rel": 0.1} if column in ("score", "confidence") else {"abs": 1.5}
            assert float(ours[column]) == pytest.approx(float(theirs[column]), **exact), column


def update_digests(folder):
    """Make result.json agree with the model's files, as the author of a crafted run would."""
    result = json.loads((folder / "result.json").read_bytes())
    result["files"] |= digests(folder, MODEL_FILES)
    (folder / "result.json").write_text(json.dumps(result))


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("run", REPEATABLE_RUNS, ids=lambda run: f"{run.parts[-3]}/{run.name}")
def test_runs_of_every_released_format_give_the_answers_that_they_gave(cli, run):
    """`answers` holds what `predict` printed in the release that wrote the run."""
    command = "predict", *OWN, run, STORED / "1/test"
    found = cli.ok(*command).rows
    anew = run.name == "holistic_robust" and int(run.parts[-3]) < 3
    assert_same_answers(found, rows_of(run.parents[1] / "answers" / f"{run.name}.csv"), anew)
    forced = cli.ok(*command, "--min-objects", 1, "--max-objects", 1).rows
    assert all(0 <= float(row["confidence"]) <= 1 for row in forced)
    if run.parts[-3] == "1":  # whose runs all forced a choice
        assert_same_answers(forced, rows_of(run / "predictions.csv"), anew)
    cli.ok("run", *OWN, "--config", run / "config.yaml", "--show")


def test_runs_of_all_formats_are_compared_on_one_page(cli):
    cli.ok("report", STORED, "--output", "all.html")
    assert f"{len(RUNS)} runs compared" in Path("all.html").read_text()


def test_every_model_has_a_stored_run_that_no_migration_changes():
    """Formats 3 to 5 each changed one model, so the others' runs of format 2 still stand."""
    last_changed = {"holistic_robust": "3", "holistic_dino": "5"}
    assert FORMAT_VERSION == 5
    for name in Catalogue().files("model"):
        assert STORED / last_changed.get(name, "2") / "runs" / name in RUNS


def test_an_old_robust_model_keeps_its_references_and_learns_the_original_pixels(cli):
    shutil.copytree(STORED / "2/runs/holistic_robust", "run")
    content = json.loads(Path("run/model.json").read_bytes())
    content["model"]["settings"]["scale_range"] = [0.28, 2.2]  # a folder's
    content["model"]["state"]["zoom"] = 0.25
    Path("run/model.json").write_text(json.dumps(content))
    update_digests(Path("run"))
    model, arrays = coilbench.load("run").model, np.load("run/model.npz")
    old = {k: arrays[v["$array"]] for k, v in content["model"]["state"].items() if type(v) is dict}
    assert (model.scale_range, model.largest_side) == (None, 640)
    np.testing.assert_array_equal(model.sqrt_areas_, 4 * old["girths"])
    np.testing.assert_array_equal(model.colours_[..., 1], old["greys"])
    np.testing.assert_array_equal(model.clutter_rms_, old["spreads"])
    for name in ("masks", "chance"):
        np.testing.assert_array_equal(getattr(model, f"{name}_"), old[name])


def test_a_users_class_that_shares_a_built_ins_name_comes_back_as_theirs(cli):
    runs = [cli.run(*OWN, "dataset=demo", f"model={name}") for name in ("centroids", "nearest")]
    models = [coilbench.load(run.folder, [STORED / "configs"]).model for run in runs]
    assert [type(model).__module__ for model in models] == ["centroids", Nearest.__module__]
    assert "--config-dir" in cli.refused("predict", runs[0].folder, ".")


def test_a_model_with_stored_as_can_be_renamed_and_can_hold_other_models(cli):
    def declare(attribute):
        class Pair(Model):
            stored_as = "mine/pair"
            state: ClassVar = {"inner": Stored(Model, attribute=attribute)}

            def fit(self, X, y):
                setattr(self, attribute, Nearest().fit(X, y))
                return self

            def detect(self, X, top=1):
                return getattr(self, attribute).detect(X, top)

        Pair.__name__ = attribute.title()
        return Pair

    run = coilbench.run(model=declare("first_")(), dataset="demo", experiment="smoke")
    loaded = coilbench.load(run, classes=[declare("renamed_")])
    image = Demo().load(None, 0).train[0].image.read().pixels
    plain = coilbench.load(coilbench.run(model="nearest", dataset="demo", experiment="smoke"))
    assert loaded.predict(image) == plain.predict(image)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda arrays, name: arrays.update({name: arrays[name][:-1]}),
        lambda arrays, name: arrays.update({name: arrays[name] + 3}),
        lambda arrays, name: arrays.update({name: arrays[name][::-1]}),
        lambda arrays, name: arrays.update({name: arrays[name].astype(float)}),
    ],
)
def test_a_state_that_breaks_its_declaration_is_refused_whatever_the_digests_say(cli, spoil):
    shutil.copytree(STORED / "2/runs/usgmrf", "run")
    arrays = dict(np.load("run/model.npz"))
    spoil(
        arrays, json.loads(Path("run/model.json").read_bytes())["model"]["state"]["codes"]["$array"]
    )
    np.savez("run/model.npz", **arrays)
    update_digests(Path("run"))
    assert "its codes does not fit" in cli.refused("predict", "run", STORED / "1/test")


@given(
    st.recursive(
        st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.just(np.sqrt),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.dictionaries(st.sampled_from(["a", "$array", 1]), inner)
        ),
    )
)
def test_any_plain_value_comes_back_through_json(value):
    text = json.dumps(Packer().pack(value), allow_nan=False)
    assert Unpacker(Path(), {}, ClassAllowlist({})).unpack(json.loads(text)) == value


def test_a_newer_format_and_an_unknown_class_are_refused(cli):
    run = cli.run("dataset=demo", "model=nearest")
    text = (run.folder / "model.json").read_text()
    (run.folder / "model.json").write_text(text.replace('"coilbench/nearest"', '"os.system"'))
    assert "model.json: changed" in cli.refused("predict", run.folder, ".")
    update_digests(run.folder)
    assert "no config names" in cli.refused("predict", run.folder, ".")
    (run.folder / "model.json").write_text(
        text.replace(f'"format_version": {FORMAT_VERSION}', '"format_version": 9')
    )
    assert "format version 9" in cli.refused("predict", run.folder, ".")


def test_a_pickle_in_a_model_is_never_loaded(cli):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    run = cli.run("dataset=demo", "model=nearest")
    np.savez(run.folder / "model.npz", array0=np.array([Trap()]))
    update_digests(run.folder)
    assert "allow_pickle=False" in cli.refused("predict", run.folder, ".")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("names", [["model.npz"], ["model.json"], ["model.json", "model.npz"]])
def test_a_model_file_from_another_run_of_the_same_shape_is_refused(cli, names):
    ours, theirs = (cli.run("dataset=demo", "model=sgmrf", f"seed={n}").folder for n in (0, 1))
    for name in names:
        shutil.copy(theirs / name, ours)
    assert "from another run" in cli.refused("predict", ours, STORED / "1/test")


@pytest.mark.parametrize("names", [["model.npz"], ["model.json", "model.npz"]])
@pytest.mark.parametrize("other", ["multi_cue", "holistic", "keypoints"])
def test_a_model_file_from_another_run_is_refused_without_digests_too(cli, names, other):
    shutil.copytree(STORED / "1/runs/usgmrf", "run")
    for name in names:
        shutil.copy(STORED / "1/runs" / other / name, "run")
    assert "damaged" in cli.refused("predict", "run", STORED / "1/test")


@pytest.mark.parametrize("model", [*FIRST_MODELS, "multi_cue", "forest"])
def test_a_model_that_lacks_any_part_is_refused_or_answers_as_before(cli, model):
    shutil.copytree(STORED / "1/runs" / model, "run")
    command = "predict", *OWN, "run", min((STORED / "1/test").rglob("*.png"))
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
    ("model", "setting", "message"),
    [
        ("nearest", '"size": 128', "to 2048, not 30000"),
        ("holistic", '"scene_side": 640', "to 2048, or null, not 30000"),
    ],
)
def test_a_stored_model_is_held_to_the_limits(cli, model, setting, message):
    shutil.copytree(STORED / "1/runs" / model, "run")
    path = Path("run/model.json")
    path.write_text(path.read_text().replace(setting, f"{setting[:-3]}30000"))
    assert message in cli.refused("predict", "run", STORED / "1/test")
