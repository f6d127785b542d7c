"""Whole runs on scenes with any number of objects."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.neighbors import KNeighborsClassifier

import coilbench
from coilbench.checks.errors import UserError
from coilbench.datasets.own.folder import Folder
from coilbench.evaluation.evaluate import evaluate
from coilbench.features.pixels import Pixels
from coilbench.models.baselines.kernel_density import KernelDensity
from coilbench.models.keypoints.model import Keypoints

EDGES = ("left", "top", "right", "bottom")
DETECTORS = {
    "holistic_robust": ["model.empty_scenes=2", "model.rotation=none"],
    "keypoints": [],
    "holistic": ["model.rotation=none"],
    "kernel_density": [],
}


@pytest.fixture
def scenes(boxed_scenes, annotate):
    """The arguments of a run that trains on boxed scenes and tests on others."""
    train = annotate("coco", "train", boxed_scenes("train", 8))
    test = annotate("coco", "test", boxed_scenes("test", 8, 1, (0, 1)))
    return "dataset=folder", f"dataset.train={train}", f"dataset.test={test}"


def test_evaluate_needs_no_hydra_and_writes_nothing():
    program = """
import sys
from coilbench.datasets.generated.demo import Demo
from coilbench.evaluation.evaluate import evaluate
from coilbench.features.color import Chromaticity
from sklearn.neighbors import KNeighborsClassifier
figures = evaluate(Demo(), Chromaticity(), KNeighborsClassifier(1)).figures
print(figures["n_test"], "hydra" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"216", b"False"]
    assert not list(Path().iterdir())


@pytest.mark.parametrize("model", DETECTORS)
def test_a_runs_figures_equal_pycocotools_on_the_output_of_predict(
    cli, scenes, coco_reference, model
):
    run = cli.run(*scenes, f"model={model}", *DETECTORS[model])

    def answers(rows):
        kept = (row | {"image": Path(row["image"]).name, "label": ""} for row in rows)
        return [row for row in kept if row["predicted"]]

    assert answers(cli.ok("predict", run.folder, "test/images").rows) == answers(run.rows)
    content = json.loads(Path("test/truth.json").read_bytes())
    numbers = {each["name"]: each["id"] for each in content["categories"]}
    results = [
        {
            "image_id": int(Path(row["image"]).stem),
            "category_id": numbers[row["predicted"]],
            "bbox": [left, top, right - left, bottom - top],
            "score": float(row["confidence"]),
        }
        for row in answers(cli.ok("predict", run.folder, "test/images", "--min-confidence", 0).rows)
        for left, top, right, bottom in [[float(row[edge]) for edge in EDGES]]
    ]
    theirs = 100 * coco_reference(content, results).stats[:2]
    assert [run.result["ap"], run.result["ap50"]] == pytest.approx(theirs)
    assert run.result["ap50"] >= {"holistic_robust": 90, "keypoints": 60}.get(model, 0)

    rows = cli.ok("predict", run.folder, "test/images/2.png", "--top", 3, "--min-objects", 1).rows
    first = [row for row in rows if row["object"] == "1"]
    assert [row["rank"] for row in first] == ["1", "2", "3"]
    assert {row["predicted"] for row in first} == set(numbers)
    confidences = [float(row["confidence"]) for row in first]
    assert confidences == sorted(confidences, reverse=True)


def test_every_annotation_format_gives_the_same_figures(boxed_scenes, annotate, class_folders):
    ground_truth, figures = boxed_scenes("scenes", 8, views=(1, 2)), []
    for kind in ("coco", "yolo", "voc", "labelme", "listing"):
        test = annotate(kind, shutil.copytree("scenes", kind), ground_truth)
        dataset = Folder(str(class_folders("views", [0])), str(test))
        result = evaluate(dataset, Pixels(), Keypoints()).figures
        figures.append([result[name] for name in ("ap50", "ap", "precision", "recall")])
    assert 0 < figures[0][1] < 100
    assert figures == figures[:1] * 5


def test_only_a_detector_may_be_evaluated_without_features(class_folders):
    dataset = Folder(str(class_folders("train", [0])), str(class_folders("test", [1])))
    implicit, explicit = (evaluate(dataset, cue, Keypoints()) for cue in (None, Pixels()))
    assert any(outcome.candidates for outcome in implicit.outcomes)
    assert implicit.outcomes == explicit.outcomes
    assert implicit.recogniser.encoder.pipeline == explicit.recogniser.encoder.pipeline
    with pytest.raises(UserError, match="needs features"):
        evaluate(dataset, None, KNeighborsClassifier(1))


def test_a_classifier_learns_and_classifies_the_crops_of_boxes(cli, scenes):
    run = cli.run(*scenes, "model=usgmrf", "features=shape")
    assert [run.result[key] for key in ("n_train", "n_test", "errors")] == [12, 12, 0]
    assert "ap50" not in run.result
    left, top, width, height = json.loads(Path("test/truth.json").read_bytes())["annotations"][0][
        "bbox"
    ]
    assert [float(run.rows[0][edge]) for edge in EDGES] == [left, top, left + width, top + height]


def test_boxed_scenes_are_held_out_and_cross_validated(cli, scenes):
    held = cli.run(*scenes[:2], "model=keypoints").result
    assert (held["n_train"] + held["n_test"], held["refit"]["n_train"]) == (8, 8) and held["ap50"]
    run = cli.run(*scenes[:2], "model=keypoints", "dataset.folds=2")
    assert (run.result["n_test"], run.result["n_objects"]) == (8, 12)
    assert run.result["spread"]["ap50"]["max"] == max(fold["ap50"] for fold in run.result["folds"])


def test_predict_starts_from_the_runs_decision(cli, class_folders):
    class_folders("train", names=["red_tower", "green_pot"])
    class_folders("new", [1])
    Path("list.csv").write_text(
        "image,label\nnew/red_tower/1.png,red_tower\nnew/blue_tent/1.png,\n"
    )
    arguments = "dataset=folder", "dataset.train=train", "dataset.test=list.csv"
    assert cli.run(*arguments).result["errors"] == 1
    run = cli.run(*arguments, "decision.min_confidence=0.5")
    assert (run.result["errors"], run.result["empty_rejected"]) == (0, 100)
    command = "predict", run.folder, "new/blue_tent"
    assert cli.ok(*command).rows[0]["predicted"] == ""
    assert cli.ok(*command, "--min-confidence", 0).rows[0]["predicted"]
    assert coilbench.load(run.folder).predict("new/blue_tent/1.png") == []
    assert "from 0 to 1" in cli.refused(*command, "--min-confidence", 50)


def test_a_published_protocol_stays_a_forced_choice(cli, real_data):
    run = cli.run("model=keypoints", "experiment=smoke")
    assert all(row["predicted"] for row in run.rows)
    assert min(float(row["confidence"]) for row in run.rows) < 0.5


def test_the_true_position_in_a_generated_scene_never_reaches_the_model(
    cli, real_data, monkeypatch
):
    seen, fit = [], KernelDensity.fit
    monkeypatch.setattr(KernelDensity, "fit", lambda m, X, y: seen.append((X, y)) or fit(m, X, y))
    cli.run("model=kernel_density", "experiment=smoke")
    ((pictures, labels),) = seen
    assert labels.dtype.kind == "U" and all(each.object_size is None for each in pictures)


def test_several_labels_without_boxes_need_a_model_that_counts(cli, class_folders):
    class_folders("train")
    class_folders("new", [1])
    Path("list.csv").write_text(
        "image,label\nnew/red_tower/1.png,red_tower\nnew/red_tower/1.png,green_pot\n"
    )
    arguments = "dataset=folder", "dataset.train=train", "dataset.test=list.csv"
    assert "another label" in cli.refused("run", *arguments)
    rows = cli.run(*arguments, "model=keypoints").rows
    assert [(row["label"], row["predicted"]) for row in rows] == [
        ("red_tower",) * 2,
        ("green_pot", ""),
    ]


def test_the_report_shows_curves_and_each_kind_of_error(cli, scenes):
    content = json.loads(Path("test/truth.json").read_bytes())
    content["annotations"][0]["category_id"] = 1  # a confusion
    content["annotations"][1]["bbox"] = [300, 10, 40, 40]  # a false negative and a false positive
    Path("test/truth.json").write_text(json.dumps(content))
    run = cli.run(*scenes, "model=holistic_robust", *DETECTORS["holistic_robust"])
    page = (run.folder / "report.html").read_text()
    assert f"AP50 {run.result['ap50']:.2f} %" in page and 'id="curves"' in page
    for title in ("Misses", "False positives", "Confusions"):
        assert "<polygon" in page.split(f"<h2>{title}</h2>")[1].split("<h2>")[0]
    cli.ok("report", run.folder)
    assert "AP50 %" in (run.folder / "comparison.html").read_text()


def test_a_classifier_is_tested_on_the_same_crops_with_any_number_of_folds(cli, scenes):
    runs = [cli.run(*scenes[:2], "model=nearest", f"dataset.folds={count}") for count in (2, 8)]
    assert [run.result["n_test"] for run in runs] == [12, 12]


def test_a_subsample_of_the_classes_keeps_their_scenes(cli, scenes):
    result = cli.run(*scenes, "model=keypoints", "subsample.classes=1").result
    assert result["n_classes"] == 1 and result["n_objects"] in (3, 4, 5)
