"""`coilbench evaluate`, on a stored model and on files of answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import coilbench
from coilbench.vision.rle import polygons_to_rle

TAUGHT = ["red_tower", "green_pot"]


@pytest.fixture(scope="module")
def detector(toys, tmp_path_factory):
    """A run of holistic_robust that knows two of the three toys, in grey like the scenes."""
    root = tmp_path_factory.mktemp("detector")
    for name in TAUGHT:
        (root / "photos" / name).mkdir(parents=True)
        Image.fromarray(toys[name][0]).convert("L").save(root / "photos" / name / "0.png")
    settings = {"dataset.train": root / "photos", "model.rotation": "none"}
    run = coilbench.run(
        settings, model="holistic_robust", dataset="folder", output_dir=root / "run"
    )
    return run.folder


@pytest.fixture
def truth(boxed_scenes, annotate):
    return annotate("coco", "scenes", boxed_scenes("scenes", 8), outlined=True)


def result_of(folder):
    return json.loads(Path(folder, "result.json").read_bytes())


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def random_results(content, seed):
    """COCO results with polygons: most objects roughly, some twice or under another class."""
    rng, results = np.random.default_rng(seed), []
    for each in content["annotations"] * 2:
        points = np.reshape(each["segmentation"][0], (-1, 2)) + rng.normal(0, 5, 2)
        low, high = points.min(axis=0), points.max(axis=0)
        category = each["category_id"] if rng.random() < 0.8 else int(rng.integers(1, 4))
        results.append(
            {"image_id": each["image_id"], "category_id": category, "score": round(rng.random(), 1)}
            | {"bbox": [*low, *high - low], "segmentation": polygons_to_rle([points], (180, 400))}
        )
    return results


@pytest.mark.parametrize("seed", range(3))
def test_coco_results_get_the_ap_of_pycocotools_for_boxes_and_masks(truth, coco_reference, seed):
    content = json.loads(truth.read_bytes())
    content["annotations"][0]["iscrowd"] = int(seed == 2)
    truth.write_text(json.dumps(content))
    results = random_results(content, seed)
    written = (
        [each | {"image_id": float(each["image_id"])} for each in results] if seed else results
    )
    Path("rival.json").write_text(json.dumps(written))
    run = coilbench.evaluate(data=truth, predictions="rival.json", output="scored")
    for kind, prefix in (("bbox", ""), ("segm", "mask_")):
        ap, ap50 = 100 * coco_reference(content, results, kind).stats[:2]
        assert 5 < ap < 90
        assert (run.figure(f"{prefix}ap"), run.figure(f"{prefix}ap50")) == pytest.approx((ap, ap50))


def test_a_model_and_its_written_answers_score_alike_and_as_in_pycocotools(
    cli, detector, truth, coco_reference
):
    before = files_of(detector)
    cli.ok("evaluate", detector, truth, "--output", "direct")
    direct, predict = result_of("direct"), ("predict", detector, "scenes/images")
    assert direct["ap50"] > 80 and direct["mask_iou"] > 0.7 and files_of(detector) == before
    for file, options in {
        "a.json": ["--masks"],
        "b.jsonl": ["--masks"],
        "c.csv": ["--top", 2],
    }.items():
        cli.ok(*predict, "--min-confidence", 0, "--output", file, *options)
        limits = "--min-confidence", 0.5, "--classes", ",".join(TAUGHT)
        cli.ok("evaluate", "--predictions", file, truth, "--output", file[0], *limits)
        keys = "ap", "ap50", "precision", "recall", "thresholds", *["mask_ap"] * (file != "c.csv")
        assert [result_of(file[0])[key] for key in keys] == [direct[key] for key in keys]

    content, written = json.loads(truth.read_bytes()), json.loads(Path("a.json").read_bytes())
    ids = {each["name"]: each["id"] for each in content["categories"]}
    names = {each["id"]: each["name"] for each in written["categories"]}
    results = [
        each | {"image_id": each["image_id"] - 1, "category_id": ids[names[each["category_id"]]]}
        for each in written["annotations"]
    ]
    content["annotations"] = [
        a for a in content["annotations"] if a["category_id"] != ids["blue_tent"]
    ]
    for kind, key in (("bbox", "ap"), ("segm", "mask_ap")):
        assert direct[key] == pytest.approx(100 * coco_reference(content, results, kind).stats[0])


def test_an_evaluation_is_a_run_that_is_compared_with_others(cli, detector, truth):
    content = json.loads(truth.read_bytes())
    Path("rival.json").write_text(json.dumps(random_results(content, 0)))
    classes = "--classes", ",".join(TAUGHT)
    cli.ok("evaluate", "--predictions", "rival.json", truth, "-o", "runs/rival", *classes)
    cli.ok("evaluate", detector, truth, "-o", "runs/ours", "--min-confidence", "red_tower=0.7")
    config = detector / "config.yaml"
    cli.ok("run", "--config", config, f"dataset.test={truth}", "output_dir=runs/trained")
    assert result_of("runs/trained")["ap"] == result_of("runs/ours")["ap"]
    cli.ok("report", "runs", "--output", "all.json")
    cli.ok("report", "runs")
    assert len(json.loads(Path("all.json").read_bytes())["tests"]) == 3
    assert "rival" in cli.ok("report", "runs", "--metric", "ap50,recall").out
    assert coilbench.load("runs/ours").decision.class_confidence == {"red_tower": 0.7}
    assert "holds no model" in cli.refused("predict", "runs/rival", "scenes/images")
    for content in files_of("runs").values():
        assert str(Path.cwd()).encode() not in content


def test_it_is_reused_and_never_replaces_another_run(cli, detector, truth):
    Path("none.csv").write_text("image,predicted,confidence\n0.png,,\n")
    for source in ([detector], ["--predictions", "none.csv"]):
        words = "evaluate", *source, truth, "--output", f"scored{len(source)}"
        cli.ok(*words)
        before = files_of(words[-1])
        assert "Already finished" in cli.ok(*words).err
        assert "another --output" in cli.refused(*words, "--min-confidence", 0.9)
        assert files_of(words[-1]) == before
    assert "another --output" in cli.refused("evaluate", detector, truth, "--output", detector)


def test_an_answer_on_a_distractor_is_a_named_false_positive(cli, truth):
    content = json.loads(truth.read_bytes())
    tent = next(each["id"] for each in content["categories"] if each["name"] == "blue_tent")
    content["categories"] = [each for each in content["categories"] if each["id"] != tent]
    pot, tents = content["categories"][0]["id"], 0
    for each in content["annotations"]:
        tents += each["category_id"] == tent
        each |= (
            {"score": 0.9} if each["category_id"] != tent else {"score": 0.6, "category_id": pot}
        )
    Path("answers.json").write_text(json.dumps(content))
    printed = cli.ok("evaluate", "--predictions", "answers.json", truth, "-o", "scored").out
    result, objects = result_of("scored"), len(content["annotations"]) - tents
    assert (result["n_objects"], result["n_found"], result["n_invented"]) == (
        objects,
        objects,
        tents,
    )
    taken = {"n_objects": tents, "taken_for": {"green_pot": tents}}
    assert result["distractors"] == {"blue_tent": taken}
    best = {"confidence": 0.9, "precision": 100, "recall": 100, "f1": 100}
    assert result["thresholds"]["classes"]["green_pot"]["precision_99"] == best
    for text in (printed, Path("scored/report.html").read_text()):
        assert "blue_tent taken for green_pot" in text


def test_each_threshold_gives_the_precision_and_recall_that_stand_beside_it(truth):
    Path("rival.json").write_text(json.dumps(random_results(json.loads(truth.read_bytes()), 1)))
    thresholds = coilbench.evaluate(data=truth, predictions="rival.json").thresholds
    overall, own = thresholds["overall"]["best_f1"], thresholds["classes"]["red_tower"]["best_f1"]
    by_class = {"red_tower": own["confidence"]}
    for point, decision, prefix in (
        (overall, {"min_confidence": overall["confidence"]}, ""),
        (own, {"min_confidence": 1, "class_confidence": by_class}, "classes.red_tower."),
    ):
        run = coilbench.evaluate(data=truth, predictions="rival.json", **decision)
        for key in ("precision", "recall"):
            assert run.figure(prefix + key) == pytest.approx(point[key])


def test_a_typo_or_no_class_in_common_is_refused_before_the_search(cli, detector, truth):
    text = truth.read_text()
    truth.write_text(text.replace("blue_tent", "red_towre"))
    assert "typo of the known class 'red_tower'" in cli.refused("evaluate", detector, truth)
    cli.ok("evaluate", detector, truth, "--set", "dataset.distractors=[red_towre]", "-o", "ok")
    truth.write_text(text.replace("red_", "tall_").replace("green_", "small_"))
    assert "none is among those of the model" in cli.refused("evaluate", detector, truth)
    assert not Path("outputs").exists()


def test_a_classifier_is_scored_on_labels_and_never_on_what_it_has_learnt(cli, class_folders):
    train = f"dataset.train={class_folders('photos', [0, 9, 18], TAUGHT)}"
    run = cli.run("dataset=folder", "model=nearest", train, "dataset.test_share=0").folder
    cli.ok("evaluate", run, class_folders("new", [0, 1, 10]), "-o", "scored")
    result = result_of("scored")
    assert sorted(result["left_out"]) == ["green_pot/0.png", "red_tower/0.png"]
    assert (result["n_test"], result["errors"]) == (7, 3)  # it names a class for each blue_tent
    assert sum(result["distractors"]["blue_tent"]["taken_for"].values()) == 3
    assert "trained or calibrated on all" in cli.ok("evaluate", run, "photos").out


def test_images_are_matched_by_name_and_an_ambiguous_one_is_refused(cli, class_folders):
    class_folders("photos", [0, 1])
    rows = [(f"C:\\moved\\{name}\\{n}.PNG", name, 0.9) for name in TAUGHT for n in (0, 1, 7)]
    table = pd.DataFrame(rows, columns=["image", "predicted", "confidence"])
    table.to_csv("answers.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    answer = cli.ok("evaluate", "--predictions", "answers.csv", "photos")
    assert "(2 of 6" in answer.out and "7.PNG" in answer.err and "blue_tent/0.png" in answer.err
    elsewhere = class_folders("other", [0, 1], TAUGHT[::-1]) / "red_tower/0.png"
    table[:1].assign(image=elsewhere).to_csv("answers.csv", index=False)
    assert "No image" in cli.refused("evaluate", "--predictions", "answers.csv", "photos")
    table.assign(image="0.png").to_csv("answers.csv", index=False)
    assert "could be" in cli.refused("evaluate", "--predictions", "answers.csv", "photos")


HEADER = "image,predicted,confidence,left,top,right,bottom\n"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "a.csv",
            HEADER + "0.png,red_tower,87,1,1,9,9",
            "line 2: its confidence must be from 0 to 1",
        ),
        ("a.csv", HEADER + "0.png,red_tower,.8,.1,.1,.9,.9", "look normalised"),
        ("a.csv", HEADER + "0.png,red_tower,.8,50,50,20,20", "ends before it begins"),
        ("a.csv", HEADER + "0.png,red_tower,.8,,,,", "an answer without one"),
        ("a.csv", HEADER + "0.png,Red Tower,.8,1,1,9,9", "looks like a typo"),
        ("a.csv", HEADER + "0.png,7,.8,1,1,9,9", "none is among"),
        ("a.csv", HEADER + "0.png,,.8,1,1,9,9", "it has no class name"),
        ("a.csv", HEADER + "x.png,red_tower,.8,1,1,9,9", "No image in a.csv"),
        ("a.csv", "image,label\n0.png,red_tower", "no header row"),
        (
            "a.json",
            '[{"image_id": 0, "category_id": 0, "score": 1}]',
            "category_id 0 is not listed",
        ),
        ("a.json", '[{"image_id": 0, "category_id": 1, "bbox": [1, 1, 9, 9]}]', "lacks 'score'"),
        ("a.json", '[{"image_id": 0, ', "a.json"),
        ("a.json", "7", "not laid out"),
    ],
)
def test_a_bad_file_of_answers_is_refused_with_its_cause(cli, truth, name, text, cause):
    Path(name).write_text(text)
    assert cause in cli.refused("evaluate", "--predictions", name, truth)


def test_coco_results_need_a_coco_file_as_the_ground_truth(cli, truth, boxed_scenes, annotate):
    shutil.rmtree("scenes")
    listing = annotate("listing", "scenes", boxed_scenes("scenes", 2))
    Path("a.json").write_text('[{"image_id": 0, "category_id": 1, "score": 1}]')
    assert "beside one COCO file" in cli.refused("evaluate", "--predictions", "a.json", listing)
