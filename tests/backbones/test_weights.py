"""Where the weights come from, and how they are checked. The hub here is a server of our own."""

import json
import os
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

import coilbench
from coilbench.backbones import weights
from coilbench.backbones.weights import CONFIG, SMALL, SMALL_REVISION, SMALL_SHA256, WEIGHTS
from coilbench.checks.errors import UserError

CUE = "dataset=demo", "experiment=smoke", "features=dinov2"
DETECTOR = "model=holistic_dino", "model.tokens=100", "dataset=folder"


def edit_config(folder, **values):
    path = Path(folder, CONFIG)
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def test_the_default_network_is_asked_for_by_revision_and_another_file_is_refused(own_hub):
    answer = own_hub.coilbench("run", "model=holistic_dino")
    assert answer.returncode == 2
    assert SMALL_SHA256[CONFIG] in answer.stderr and "Delete it" in answer.stderr
    assert own_hub.paths() == {f"/{SMALL}/resolve/{SMALL_REVISION}/{name}" for name in SMALL_SHA256}


@pytest.mark.parametrize("name", [CONFIG, WEIGHTS])
def test_each_file_in_the_hubs_cache_is_checked(tiny_network, monkeypatch, name):
    hashes = {each: weights._sha256(tiny_network / each) for each in SMALL_SHA256}
    monkeypatch.setattr(weights, "fetch_file", lambda model, each, revision: tiny_network / each)
    monkeypatch.setattr(weights, "SMALL_SHA256", hashes | {name: "0" * 64})
    with pytest.raises(UserError, match=f"{name} does not have the SHA-256"):
        weights.find_checkpoint(SMALL, "source")


def test_a_copy_of_the_default_network_needs_its_own_config(hub):
    original = weights.find_checkpoint(SMALL, "source")
    shutil.copytree(original.path.parent, "copy")
    assert original.has_standard_config
    assert weights.find_checkpoint("copy", "source").digest == original.digest
    edit_config("copy", num_attention_heads=12)
    with pytest.raises(UserError, match="num_attention_heads=6"):
        weights.find_checkpoint("copy", "source")


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (("dataset=folder", "features=dinov2"), "features.dinov2.source"),
        (DETECTOR, "model.source"),
    ],
    ids=["cue", "detector"],
)
def test_a_stored_run_takes_a_reformatted_config_and_refuses_an_edited_one(
    cli, tiny_network, class_folders, arguments, key
):
    Path("first").mkdir()
    source = shutil.copytree(tiny_network, Path("first/network").absolute())
    train = f"dataset.train={class_folders('photos', [0, 9])}"
    cli.ok("run", *arguments, train, f"{key}={source}", "output_dir=first/run")
    # Each copy has a path of its own, so this process reads its network anew.
    for name, values in ("reformatted", {"note": "mine"}), ("edited", {"num_attention_heads": 4}):
        edit_config(Path(shutil.copytree("first", name), "network"), **values)
    photo = "photos/green_pot/0.png"
    assert (
        cli.ok("predict", "reformatted/run", photo).out == cli.ok("predict", "first/run", photo).out
    )
    message = cli.refused("predict", "edited/run", photo)
    assert "num_attention_heads=2" in message and "num_attention_heads=4" in message


def test_a_run_that_recorded_no_config_warns_of_an_unusual_one(
    cli, tiny_network, give_head, class_folders
):
    shutil.copytree(tiny_network.parent / "runs/holistic_dino", "runs/old")
    edit_config(shutil.copytree(tiny_network, "network"), num_attention_heads=4)
    give_head("network")
    photo = class_folders("photos", [0]) / "green_pot/0.png"
    assert "not that of a standard DINOv2" in cli.ok("predict", "runs/old", photo).err


def test_an_edited_config_reuses_neither_cached_features_nor_a_loaded_network(
    tiny_network, monkeypatch
):
    def predictions(source, **keys):
        overrides = {"features.dinov2.source": source, "experiment": "smoke", **keys}
        run = coilbench.run(overrides, dataset="demo", features="dinov2")
        return (run.folder / "predictions.csv").read_text()

    monkeypatch.setenv("HOME", str(Path.cwd()))
    shutil.copytree(tiny_network, "network")
    before = predictions("~/network")
    edit_config("network", num_attention_heads=4)
    shutil.copytree("network", "never loaded")
    assert before != predictions("~/network") == predictions("never loaded", cache_dir="empty")


def test_without_the_hub_a_run_says_what_to_do_and_the_demo_goes_on(own_hub):
    own_hub.up = False
    answer = own_hub.coilbench("run", "model=holistic_dino")
    assert answer.returncode == 2
    assert "model.source=FOLDER" in answer.stderr and "Traceback" not in answer.stderr
    answer = own_hub.coilbench("reproduce", "demo", "experiment=smoke")
    assert answer.returncode == 0, answer.stderr
    assert "Skipped holistic_dino" in answer.stdout.replace("\\", "")
    assert "| keypoints" in answer.stdout


def without_a_layer(folder):
    arrays = load_file(folder / "model.safetensors")
    save_file({k: v for k, v in arrays.items() if ".3." not in k}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "config.json").unlink(), "lacks config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot read"),
        (lambda folder: (folder / "config.json").write_text(json.dumps([])), "is not DINOv2"),
        (lambda folder: os.truncate(folder / "model.safetensors", 50_000), "Cannot read"),
        (without_a_layer, "incomplete"),
        (lambda folder: edit_config(folder, num_attention_heads=3), "must divide"),
        (lambda folder: edit_config(folder, num_attention_heads="2"), "must be a positive"),
        (lambda folder: edit_config(folder, hidden_size=32), "hidden_size"),
    ],
)
def test_an_unusable_folder_is_refused_with_the_cause(cli, tiny_network, damage, cause):
    damage(Path(shutil.copytree(tiny_network, "network")))
    assert cause in cli.refused("run", *CUE, "features.dinov2.source=network")
