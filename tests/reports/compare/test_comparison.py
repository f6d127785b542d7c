"""How `run` and `report` treat bursts of shots, folds, seeds and detectors."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import coilbench
from coilbench.models.base import Model
from coilbench.picture import Box, Detection
from coilbench.reports.summary import summary
from coilbench.runs.run import Run

STORED = Path(__file__).parents[2] / "runs" / "stored"
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}


class Blobs(Model):
    """Detects the red square `shift` pixels off, and adds a false positive in the corner."""

    takes, sees_colour, counts_objects = "images", True, True

    def __init__(self, shift=0, false_label="blue"):
        self.shift, self.false_label = shift, false_label

    def fit(self, X, y):
        self.classes_ = np.array(sorted(COLOURS))
        return self

    def detect(self, X, top=1):
        found = []
        for picture in X:
            points = np.argwhere((picture.rgb == COLOURS["red"]).all(axis=2))[:, ::-1] + self.shift
            false = Detection(self.false_label, confidence=0.6, box=Box(0, 0, 9, 9))
            found.append([Detection("red", confidence=0.9, box=Box.around(points)), false])
        return found


class MainColour(Model):
    """Classifies a toy by its strongest colour channel, or by the next channel if `wrong`."""

    takes, sees_colour = "images", True

    def __init__(self, wrong=False):
        self.wrong = wrong

    def fit(self, X, y):
        self.classes_ = np.array(["blue_tent", "green_pot", "red_tower"])
        return self

    def detect(self, X, top=1):
        channels = [picture.rgb.mean(axis=(0, 1)).argmax() + self.wrong for picture in X]
        return [[Detection(str(self.classes_[2 - c % 3]), confidence=1.0)] for c in channels]


@pytest.fixture
def blobs():
    """Settings for a training listing with boxes of three colours, and a test of red ones alone."""
    rng = np.random.default_rng(0)
    for part, labels in (("train", [*COLOURS] * 2), ("test", ["red"] * 8)):
        rows = ["image,label,left,top,right,bottom"]
        for number, label in enumerate(labels):
            pixels = rng.integers(90, 160, (8, 8, 3), np.uint8).repeat(16, 0).repeat(16, 1)
            x, y = rng.integers(15, 90, 2)
            pixels[y : y + 30, x : x + 30] = COLOURS[label]
            Image.fromarray(pixels).save(f"{part}{number}.png")
            rows.append(f"{part}{number}.png,{label},{x},{y},{x + 30},{y + 30}")
        Path(f"{part}.csv").write_text("\n".join(rows))
    return {"dataset": "folder", "dataset.train": "train.csv", "dataset.test": "test.csv"}


def report(cli, *folders):
    cli.ok("report", *folders, "--output", "report.json")
    return json.loads(Path("report.json").read_bytes())


def cells(markdown):
    lines = [line for line in markdown.splitlines() if line.startswith("| ")]
    return [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines]


@pytest.mark.parametrize("split", [{"dataset.test": "test"}, {"dataset.test_share": 0.5}])
def test_shooting_each_view_again_changes_neither_interval_nor_p(cli, toys, shot, split):
    """One model is always right, and the other always wrong."""
    rng, found = np.random.default_rng(0), []
    for shots in (1, 6):
        for label, views in toys.items():
            for part, view in (("train", 0), ("train", 9), ("test", 4), ("test", 22)):
                Path(part, label).mkdir(parents=True, exist_ok=True)
                for number in range(shots):
                    Image.fromarray(shot(views[view], rng)).save(
                        Path(part, label, f"{view}-{number}.png")
                    )
        settings = {"dataset": "folder", "dataset.train": "train", **split}
        good, bad = (coilbench.run(settings, model=MainColour(wrong)) for wrong in (False, True))
        (test,) = report(cli, good.folder, bad.folder)["tests"]
        groups = good.result["n_groups"]
        assert (good.result["errors"], bad.result["errors"]) == (0, groups * shots)
        found.append([groups, test["groups"], test["p"], *good.result["interval_95"]])
    assert found[0] == pytest.approx(found[1]) and found[0][2] == pytest.approx(2 / 2**groups)
    assert f"in {groups} groups" in (good.folder / "report.html").read_text()


def test_the_crops_of_one_image_are_one_group(cli, boxed_scenes, annotate):
    train, test = (annotate("coco", f, boxed_scenes(f, 7, n)) for n, f in enumerate("ab"))
    run = cli.run(
        "dataset=folder", f"dataset.train={train}", f"dataset.test={test}", "model=nearest"
    )
    assert (run.result["n_test"], run.result["n_groups"]) == (12, 6)
    low, high = stats.binomtest(run.result["errors"], 12).proportion_ci(method="wilson")
    assert np.ptp(run.result["interval_95"]) > 110 * (high - low)


def test_a_table_has_the_pooled_error_and_repeated_folds_change_nothing(cli, toys):
    for day, views in enumerate([range(0, 24, 3), [25, 28, 34], [31]]):
        for label, wrong_label in zip(toys, np.roll(list(toys), 1), strict=True):
            folder = Path("photos", wrong_label if day == 2 else label, f"day{day}")
            folder.mkdir(parents=True)
            for view in views:
                Image.fromarray(toys[label][view]).save(folder / f"{view}.png")
    common = "dataset=folder", "dataset.train=photos", "dataset.group_by=subfolder", "model=nearest"
    runs = [
        cli.run(*common, "dataset.folds=3", f"features={features}", f"seed={seed}")
        for seed in range(3)
        for features in ("color", "pixels")
    ]
    result, folders = runs[0].result, [run.folder for run in runs]
    spread = result["spread"]["error_percent"]
    assert abs(spread["mean"] - result["error_percent"]) > 5 and spread["std"] > 5
    for some in (folders[:2], folders):
        markdown = cli.ok("report", *some, "--rows", "features").out
        assert cells(markdown)[1] == [
            "color",
            f"{result['error_percent']:.2f} ± {spread['std']:.2f}",
        ]
    assert "over 3 folds and 3 seeds" in markdown
    (once,), (thrice,) = (report(cli, *some)["tests"] for some in (folders[:2], folders))
    assert once["p"] == pytest.approx(thrice["p"]) and once["p"] >= 2 / 2**3
    assert (thrice["groups"], thrice["folds"], thrice["seeds"]) == (3, 3, 3)


@pytest.mark.parametrize(
    ("split", "seeds", "test"),
    [
        ("dataset.test=test", 1, "McNemar's exact test"),
        ("dataset.test=test", 3, "over groups, with the variance between seeds"),
        ("dataset.test_share=0.4", 3, "over groups, with the variance between seeds"),
        ("dataset.folds=3", 1, "McNemar's exact test, with the variance between folds"),
        ("dataset.folds=3", 2, "over groups, with the variance between folds and seeds"),
    ],
)
def test_two_settings_get_one_test_over_all_their_runs(cli, class_folders, split, seeds, test):
    class_folders("train"), class_folders("test", [3, 9, 15])
    common = "dataset=folder", "dataset.train=train", split, "model=nearest", "corrupt.noise=40"
    errors = {
        setting: [
            cli.run(*common, setting, f"seed={n}").result["error_percent"] for n in range(seeds)
        ]
        for setting in ("features=pixels", "features=shape")
    }
    (found,) = report(cli, ".")["tests"]
    assert found["test"].endswith(test) and found["metric"] == "error_percent"
    assert [found["value_a"], found["value_b"]] == pytest.approx(
        [np.mean(errors[found[k]]) for k in "ab"]
    )
    assert found["value_a"] < found["value_b"] and found["seeds"] == seeds


def test_detectors_are_compared_on_ap50_though_both_err_in_every_image(cli, blobs):
    good, bad = (coilbench.run(blobs, model=Blobs(n), output_dir=f"shift{n}") for n in (0, 25))
    assert (good.error_percent, bad.error_percent, good.ap50, bad.ap50) == (100, 100, 100, 0)
    content = report(cli, good.folder, bad.folder)
    (test,) = content["tests"]
    assert (test["metric"], test["value_a"], test["p"]) == ("ap50", 100, 2 / 2**8)
    assert test["a"] == content["runs"][0]["setting"] != test["b"]
    expected = stats.binomtest(8, 8).proportion_ci(method="wilson")
    assert content["runs"][0]["ap50_interval_95"] == pytest.approx(100 * np.array(expected))
    assert report(cli, good.folder, bad.folder) == content  # it replaces an earlier report
    assert "not a report" in cli.refused("report", ".", "-o", good.folder / "result.json")


def test_the_headline_has_precision_and_names_false_positives_that_ap50_omits(blobs):
    run = coilbench.run(blobs, model=Blobs(), output_dir="run")
    for text in (summary(run), (run.folder / "report.html").read_text()):
        assert re.search(r"AP50 100.00 %,\s+precision 50.00 %, recall 100.00 %", text)
        assert "no object in the test: blue (8)" in text


def test_a_classifier_and_a_detector_on_the_same_images_are_shown_apart(cli, blobs):
    coilbench.run(blobs, model=Blobs(), output_dir="runs/detector")
    coilbench.run(blobs, model="nearest", output_dir="runs/classifier")
    assert report(cli, "runs")["tests"] == []
    page = Path(cli.ok("report", "runs").out.strip()).read_text()
    assert "<h2>Classification</h2>" in page and "<h2>Detection</h2>" in page
    assert cells(cli.ok("report", "runs", "--rows", "model").out) == [
        ["model", "Error (%), classification", "AP50 (%), detection"],
        ["Blobs", "–", "100.00"],
        ["nearest", "0.00", "–"],
    ]
    markdown = cli.ok("report", "runs", "--rows", "model", "--metric", "error_percent").out
    assert (
        cells(markdown)[0][2] == "Images with any mistake (%), detection" and "**" not in markdown
    )
    written = cli.ok("report", "runs", "--plots", "plots", "--rows", "model", "-o", "a.svg").out
    assert {"errors", "errors-detection", "ap50"} <= {Path(name).stem for name in written.split()}


def test_runs_that_were_stored_without_groups_are_compared_and_named(cli, blobs):
    for shift in (0, 25):
        folder = coilbench.run(blobs, model=Blobs(shift), output_dir=f"old/{shift}").folder
        for name, keys in (
            ("result", ["n_groups", "ap50_interval_95"]),
            ("details", ["groups", "ranking"]),
        ):
            content = json.loads((folder / f"{name}.json").read_bytes())
            kept = {key: value for key, value in content.items() if key not in keys}
            (folder / f"{name}.json").write_text(json.dumps(kept))
    content = report(cli, "old")
    assert not content["tests"] and "AP50 cannot be tested: 0, 25" in content["notes"][0]
    cli.ok("report", "old")
    for name in ("nearest", "svm"):
        shutil.copytree(STORED / "2" / "runs" / name, Path("stored", name))
    (test,) = report(cli, "stored")["tests"]
    assert test["groups"] == Run.read(Path("stored/svm")).n_test
