"""`predict` with classes, thresholds, settings, masks, tracks and counts; also in Python."""

import json
from itertools import islice, repeat
from pathlib import Path

import cv2
import numpy as np
import pytest
from composed_clips import write_clip
from PIL import Image

import coilbench
from coilbench.checks.errors import UserError
from coilbench.io.video import read_frames
from coilbench.vision.rle import decode_rle


@pytest.fixture(scope="module")
def train(toys, tmp_path_factory):
    """Returns a run of a model on one view of each toy."""
    root = tmp_path_factory.mktemp("toys")
    for name, views in toys.items():
        (root / "photos" / name).mkdir(parents=True)
        Image.fromarray(views[0]).save(root / "photos" / name / "0.png")

    def run(model):
        settings = {"dataset.train": root / "photos", "output_dir": root / model}
        return coilbench.run(settings, model=model, dataset="folder").folder

    return run


@pytest.fixture(scope="module")
def run(train):
    return train("holistic_robust")


def scene_of(toys, *placed):
    """A dim, mottled scene with (name, left) toys on it, and the visible pixels of each."""
    noise = np.random.default_rng(0).integers(0, 30, (30, 80), np.uint8)
    scene, masks = np.dstack([cv2.resize(noise, (400, 150))] * 3), []
    for name, left in placed:
        view = toys[name][0]
        layer = cv2.warpAffine(view, np.float32([[1, 0, left], [0, 1, 10]]), (400, 150))
        mask = layer.max(axis=2) > 20
        scene[mask], masks = layer[mask], [*(each & ~mask for each in masks), mask]
    return scene, masks


@pytest.fixture
def scene(toys):
    pixels, _ = scene_of(toys, ("red_tower", 0), ("green_pot", 130), ("red_tower", 260))
    Image.fromarray(pixels).save("scene.png")
    return pixels


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_classes_thresholds_and_counts(cli, run, scene):
    def labels(*options):
        return sorted(
            row["predicted"] for row in cli.ok("predict", run, "scene.png", *options).rows
        )

    assert labels() == ["green_pot", "red_tower", "red_tower"]
    assert labels("--classes", "green_pot, blue_tent") == labels("--min-confidence", "red_tower=1")
    assert labels("--min-confidence", 1, "--min-confidence", "green_pot=0.5") == ["green_pot"]
    Image.fromarray(scene * 0).save("empty.png")
    counts = cli.ok("predict", run, "scene.png", "empty.png", "--format", "counts").out.split()
    assert counts == [
        "image,class,count",
        "scene.png,green_pot,1",
        "scene.png,red_tower,2",
        "empty.png,,0",
    ]


def test_set_changes_a_setting_that_needs_no_training(cli, run, scene):
    Image.fromarray(scene).rotate(90, expand=True).save("turned.png")
    assert len(cli.ok("predict", run, "turned.png").rows) == 3
    assert len(cli.ok("predict", run, "turned.png", "--set", "model.rotation=none").rows) < 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--classes red_towr", "Did you mean 'red_tower'"),
        ("--min-confidence mug=0.5", "Unknown class 'mug'"),
        ("--min-confidence red_tower=50", "from 0 to 1"),
        ("--min-confidence high", "takes a number"),
        ("--set model.rotation=maybe", "must be one of"),
        ("--set model.rotaton=none", "Did you mean 'model.rotation'"),
        ("--set model.train_rotation=none", "cannot be changed after training"),
        ("--masks", "cannot hold masks"),
        ("--track", "needs a video"),
        ("--track --top 2", "Leave out --top"),
        ("--key-frames 3", "needs --track"),
    ],
)
def test_a_mistake_is_refused_and_writes_nothing(cli, run, scene, options, cause):
    assert cause in cli.refused("predict", run, "scene.png", "-o", "out.csv", *options.split())
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("option", ["--masks", "--track"])
def test_a_classifier_has_neither_masks_nor_tracks(cli, train, scene, option):
    assert "classifies whole images" in cli.refused(
        "predict", train("nearest"), "scene.png", option, "-o", "a.json"
    )


@pytest.mark.parametrize(
    "model", ["holistic_robust", "holistic", "keypoints", "kernel_density", "holistic_dino"]
)
def test_every_detector_gives_a_mask_in_the_original_pixels(train, toys, request, model):
    if model == "holistic_dino":
        request.getfixturevalue("hub")
    view = np.pad(toys["green_pot"][0], [(10, 20), (30, 10), (0, 0)])
    recogniser = coilbench.load(train(model), settings={"features.pixels.scene_side": 168})
    view = cv2.resize(view, None, fx=3, fy=3)
    (found,) = recogniser.predict(view, 1, 1, masks=True)
    assert found.mask.dtype == bool and iou(found.mask, view.max(axis=2) > 20) > 0.8
    assert recogniser.predict(view, 1, 1)[0].mask is None


def test_a_mask_leaves_out_an_occluder_and_is_the_same_in_every_format(cli, run, toys):
    scene, (mask,) = scene_of(toys, ("green_pot", 100))
    scene[:, 185:205], mask[:, 185:205] = (250, 120, 250), False
    Image.fromarray(scene).save("scene.png")
    (found,) = coilbench.load(run).predict(scene, 1, 1, masks=True)
    assert iou(found.mask, mask) > 0.9 and found.mask[:, 187:203].sum() < 20
    predict = "predict", run, "scene.png", "--masks", "--min-objects", 1, "--format"
    (annotation,) = json.loads(cli.ok(*predict, "coco").out)["annotations"]
    assert annotation["area"] == found.mask.sum()
    for record in (annotation, json.loads(cli.ok(*predict, "jsonl").out)):
        np.testing.assert_array_equal(decode_rle(record["segmentation"]), found.mask)


def test_a_video_is_tracked_drawn_and_counted(cli, run, toys):
    frames = [scene_of(toys, ("green_pot", 10 + 4 * n), ("red_tower", 250))[0] for n in range(12)]
    write_clip(Path("clip.mp4"), frames)
    rows = cli.ok("predict", run, "clip.mp4", "--track", "--masks", "--draw", "marked").rows
    assert list(rows[0])[-3:] == ["frame", "time", "track"]
    pots = [row for row in rows if row["predicted"] == "green_pot"]
    assert [int(row["frame"]) for row in pots] == list(range(12))
    assert np.diff([float(row["x"]) for row in pots]) == pytest.approx(4, abs=1)
    assert len({(row["predicted"], row["track"]) for row in rows}) == 2
    assert len(list(read_frames(Path("marked/clip.mp4")))) == 12
    counts = "predict", run, "clip.mp4", "--format", "counts"
    assert cli.ok(*counts, "--track").out.split()[1:] == [
        "clip.mp4,green_pot,1",
        "clip.mp4,red_tower,1",
    ]
    assert [row["frame"] for row in cli.ok(*counts, "--every", 10).rows] == ["0", "0", "10", "10"]
    cli.ok("predict", run, "clip.mp4", "--track", "--every", 6, "--output", "clip.json")
    annotations = json.loads(Path("clip.json").read_bytes())["annotations"]
    assert sorted(each["track_id"] for each in annotations) == [1, 1, 2, 2]


def test_python_takes_any_image_and_any_iterable_and_converts_to_supervision(run, scene):
    recogniser, buffer = coilbench.load(run), np.empty_like(scene)
    expected = recogniser.predict(scene)
    assert recogniser.predict(cv2.imread("scene.png"), bgr=True) == expected

    def camera():  # it fills one array again and again
        for frame in (scene, scene * 0, scene):
            buffer[:] = frame
            yield buffer

    assert list(recogniser.predict_many(camera())) == [expected, [], expected]
    assert list(recogniser.predict_many(["scene.png", Image.fromarray(scene)])) == [expected] * 2
    assert list(islice(recogniser.predict_many(repeat(scene * 0)), 2)) == [[], []]
    with pytest.raises(UserError, match="one image"):
        list(recogniser.predict_many(scene))

    (tracked,) = recogniser.track([scene], masks=True)
    converted = coilbench.to_supervision(tracked)
    np.testing.assert_allclose(converted.xyxy, [each.box for each in expected])
    assert [recogniser.classes[n] for n in converted.class_id] == list(converted["class_name"])
    assert converted.mask.shape == (3, 150, 400) and sorted(converted.tracker_id) == [1, 2, 3]
    assert len(coilbench.to_supervision([])) == 0
