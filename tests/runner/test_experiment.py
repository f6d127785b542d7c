import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import coilbench
from coilbench.features.color import Chromaticity
from coilbench.io import files
from coilbench.runner.catalogue import Catalogue

MODELS = list(Catalogue().files("model"))
QUICK = {
    "holistic_robust": ["model.empty_scenes=2"],
    "holistic_dino": ["model.source=network"],
}
FOLDERS = ("dataset=folder", "dataset.train=train", "dataset.test=test")


@pytest.fixture
def folders(class_folders, tiny_network):
    shutil.copytree(tiny_network, "network")
    class_folders("train", range(0, 36, 9))
    class_folders("test", (1, 20))


def saved(run):
    with np.load(run.folder / "model.npz") as arrays:
        return (run.folder / "model.json").read_text(), {k: v.tobytes() for k, v in arrays.items()}


def test_a_run_records_what_the_interface_promises(cli):
    run = cli.run("dataset=demo")
    result = run.result
    wrong = sum(row["label"] != row["predicted"] for row in run.rows)
    assert list(run.rows[0]) == ["image", "label", "predicted", "score", "confidence"]
    assert (result["errors"], result["n_train"], result["n_test"]) == (wrong, 108, len(run.rows))
    assert set(result["seconds"]) == {"load", "features", "fit", "predict"}
    assert {"versions", "commit", "data_digest", "cpu"} <= set(result["provenance"])
    surface = json.loads((run.folder / "details.json").read_bytes())["surfaces"][0]
    assert np.shape(surface["error_percent"]) == (10, 20, 14)
    assert not list(run.folder.glob(".*"))


def test_two_cues_do_better_than_one_on_the_demo(cli):
    color, shape, both = (
        cli.run("dataset=demo", f"features={name}").result["error_percent"]
        for name in ("color", "shape", "color_shape")
    )
    assert both < min(color, shape) / 3


@pytest.mark.parametrize("model", MODELS)
def test_a_moved_model_predicts_as_its_run_did(cli, folders, model):
    run = cli.run(*FOLDERS, f"model={model}", *QUICK.get(model, []))
    rows = [{k: v for k, v in row.items() if k not in ("image", "label")} for row in run.rows]
    shutil.rmtree("train")
    run.folder.rename("moved")
    most_confident = {row["image"]: row for row in cli.ok("predict", "moved", "test").rows[::-1]}
    again = list(most_confident.values())[::-1]
    assert [{k: v for k, v in row.items() if k != "image"} for row in again] == rows
    first = coilbench.load("moved").predict(again[0]["image"])
    assert [found.label for found in first[:1]] == [rows[0]["predicted"]] * bool(rows[0]["score"])


@pytest.mark.parametrize("model", MODELS)
def test_test_images_and_labels_have_no_effect_on_fitting(cli, folders, model):
    arguments = *FOLDERS, f"model={model}", *QUICK.get(model, [])
    if model in ("usgmrf", "sgmrf", "nearest", "svm"):
        arguments += ("features=color_shape",)  # whose range is learnt
    before = saved(cli.run(*arguments))
    shutil.rmtree("test/red_tower")
    Path("test/green_pot").rename("test/red_tower")
    harsh = np.random.default_rng(0).choice([0, 255], (32, 32)).repeat(4, 0).repeat(4, 1)
    Image.fromarray(harsh.astype(np.uint8)).save("test/blue_tent/harsh.png")
    assert saved(cli.run(*arguments)) == before


def test_results_depend_neither_on_threads_nor_on_the_cache(cli):
    runs = [cli.run("dataset=demo", f"n_jobs={n}", "cache_dir=cache") for n in (1, 3)]
    assert runs[0].rows == runs[1].rows
    assert saved(runs[0])[1] == saved(runs[1])[1]


def test_a_run_is_repeated_from_its_config(cli):
    run = cli.run("dataset=demo", "model=sgmrf", "model.a=0.5", "seed=3", "experiment=smoke")
    again = cli.run("--config", run.folder / "config.yaml")
    assert again.result["fingerprint"] == run.result["fingerprint"]
    assert again.rows == run.rows


def test_a_finished_run_is_reused_but_never_overwritten(cli, folders):
    arguments = "run", *FOLDERS, "model=nearest", "output_dir=out"
    cli.ok(*arguments)
    before = Path("out/result.json").read_bytes()
    assert "Already finished" in cli.ok(*arguments).err
    assert "another output_dir" in cli.refused(*arguments, "model.metric=euclidean")
    Path("train/green_pot/0.png").unlink()
    assert "another output_dir" in cli.refused(*arguments)
    assert Path("out/result.json").read_bytes() == before


def test_a_users_own_file_is_never_overwritten(cli):
    Path("config.yaml").write_text("mine")
    assert "would overwrite" in cli.refused("run", "dataset=demo", "output_dir=.")
    assert Path("config.yaml").read_text() == "mine"


@pytest.mark.parametrize("name", ["config.yaml", "details.json", "report.html", "result.json"])
def test_a_run_that_stops_at_any_file_has_no_result_and_can_be_redone(cli, monkeypatch, name):
    original = files.atomic_write

    def stopping(path):
        if path.name == name:
            raise KeyboardInterrupt
        return original(path)

    with monkeypatch.context() as patch:
        patch.setattr(files, "atomic_write", stopping)
        assert cli("run", "dataset=demo", "model=nearest", "output_dir=out").status == 130
    assert not Path("out/result.json").exists()
    cli.ok("run", "dataset=demo", "model=nearest", "output_dir=out")


def test_a_killed_run_leaves_a_cache_that_two_runs_then_share(cli):
    def start(name):
        arguments = ["run", "dataset=demo", "cache_dir=cache", f"output_dir={name}"]
        return subprocess.Popen([sys.executable, "-m", "coilbench", *arguments])

    with start("a") as killed:
        while not list(Path("cache").rglob("*.npz")) and killed.poll() is None:
            time.sleep(0.005)
        killed.kill()
    assert [process.wait() for process in (start("a"), start("b"))] == [0, 0]
    expected = (cli.run("dataset=demo").folder / "predictions.csv").read_text()
    assert (
        Path("a/predictions.csv").read_text() == Path("b/predictions.csv").read_text() == expected
    )


def test_the_cache_misses_on_changed_content_settings_and_damage(cli, folders, monkeypatch):
    extracted, original = [], Chromaticity.extract
    monkeypatch.setattr(Chromaticity, "extract", lambda *a: extracted.append(1) or original(*a))

    def misses(*arguments):
        extracted.clear()
        cli.run(*FOLDERS, "model=nearest", "features=color", "cache_dir=cache", *arguments)
        return len(extracted)

    assert (misses(), misses()) == (18, 0)
    Image.new("RGB", (9, 9), "red").save("test/red_tower/1.png")
    assert (misses(), misses("features.color.bins=4")) == (1, 18)
    for shard in Path("cache").rglob("*.npz"):
        shard.write_bytes(shard.read_bytes()[:50])
    assert misses() == 18


def test_test_images_past_the_memory_budget_give_the_same_result(cli, monkeypatch):
    expected = cli.run("dataset=demo", "model=nearest").rows
    monkeypatch.setattr("coilbench.evaluation.scoring._MAX_KEPT_TEST_BYTES", 0)
    monkeypatch.setattr("coilbench.inference.encoder.SHARD_SIZE", 50)
    assert cli.run("dataset=demo", "model=nearest").rows == expected


def test_without_a_test_set_the_saved_model_has_every_image(cli, folders):
    run = cli.run("dataset=folder", "dataset.train=train", "model=nearest")
    assert (run.result["n_train"], run.result["n_test"]) == (9, 3)
    assert len(coilbench.load(run.folder).model.prototypes_) == 12


def test_the_refit_sees_no_corruption_and_is_the_model_in_the_report(cli, folders):
    arguments = "dataset=folder", "dataset.train=train"
    clean, noisy = (cli.run(*arguments, "model=sgmrf", f"corrupt.noise={n}") for n in (0, 60))
    assert saved(clean) == saved(noisy)
    assert clean.rows != noisy.rows
    stored, page = coilbench.load(noisy.folder).model, (noisy.folder / "report.html").read_text()
    assert stored.chosen()["rho"] != noisy.result["parameters"]["rho"]
    assert f"<th>rho</th><td>{stored.chosen()['rho']:.4g}<" in page
    details = json.loads(
        (cli.run(*arguments, "model=holistic").folder / "details.json").read_text()
    )
    assert [entry["count"] for entry in details["references"]] == [4, 4, 4]


def test_the_limit_on_training_pixels_counts_every_image(cli, folders, monkeypatch):
    monkeypatch.setattr("coilbench.inference.encoder._MAX_TRAINING_PIXELS", 12 * 128**2)
    cli.run(*FOLDERS, "model=kernel_density")
    Image.new("L", (600, 600)).save("train/red_tower/27.png")
    assert "540,224 pixels" in cli.refused("run", *FOLDERS, "model=kernel_density")


def test_one_image_of_each_class_trains_without_claiming_an_error_rate(cli, class_folders):
    run = cli.run("dataset=folder", f"dataset.train={class_folders('one', [0])}")
    assert run.result["error_percent"] is None
    assert cli.ok("predict", run.folder, "one").rows[0]["predicted"] == "blue_tent"


def test_a_bad_test_file_is_named_before_any_fitting(cli, folders, monkeypatch):
    monkeypatch.setattr("coilbench.evaluation.trainer.Trainer.fit", None)
    Path("test/green_pot/photo.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    for model in ("usgmrf", "holistic"):
        assert "photo.HEIC" in cli.refused("run", *FOLDERS, f"model={model}")


def test_grey_images_work_beside_colour_but_a_colour_cue_needs_some(cli, folders):
    for count, path in enumerate(sorted(Path("train").rglob("*.png")), 1):
        Image.open(path).convert("L").save(path)
        if count == 1:
            assert cli.run(*FOLDERS, "features=color_shape").result["n_train"] == 12
    assert "features=shape" in cli.refused("run", *FOLDERS, "features=color_shape")
    assert cli.run(*FOLDERS).result["n_test"] == 6


def test_one_class_and_missing_angles_are_refused(cli, folders, class_folders):
    assert "one class" in cli.refused(
        "run", "dataset=folder", f"dataset.train={class_folders('x', names='a')}"
    )
    assert "no angle" in cli.refused("run", *FOLDERS, "model=holistic", "model.rotation=known")


@pytest.mark.parametrize("model", ["usgmrf", "holistic", "holistic_robust"])
def test_the_same_object_at_another_resolution_is_recognised(cli, folders, model):
    run = cli.run(*FOLDERS, f"model={model}", *QUICK.get(model, []))
    scene = Image.open("test/green_pot/1.png").resize(
        (384, 384) if model != "usgmrf" else (1500, 1500)
    )
    if model != "usgmrf":
        scene = scene.crop((-800, -600, 1760, 1320))  # its centre lands at (992, 792)
        scene = scene.resize((3840, 2880))
    scene.save("large.jpg", quality=95)
    (row,) = cli.ok("predict", run.folder, "large.jpg").rows
    assert row["predicted"] == "green_pot"
    if model != "usgmrf":
        assert (float(row["x"]), float(row["y"])) == pytest.approx((1488, 1188), abs=25)
