import shutil
from pathlib import Path

import pytest

from coilbench.checks.errors import UserError
from coilbench.datasets.own.folder import Folder


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: Path("train/bare").mkdir(), "class 'bare' is empty"),
        (lambda: Path("test/blue_tent").rename("test/blue_tnet"), "typo of .* 'blue_tent'"),
        (lambda: shutil.copy("train/green_pot/0.png", "test/green_pot/x.png"), "same file.*x.png"),
        (lambda: Path("train/stray.png").touch(), "outside any class folder: stray.png"),
        (
            lambda: shutil.copytree("train/green_pot", "train/Green_Pot"),
            "'Green_Pot' and 'green_pot'",
        ),
        (
            lambda: shutil.copytree("train/green_pot", "train/green_pot "),
            "'green_pot' and 'green_pot '",
        ),
        (lambda: shutil.rmtree("test"), "test does not exist"),
    ],
)
def test_a_faulty_layout_names_its_cause(split, class_folders, damage, cause):
    class_folders("train")
    class_folders("test", [1])
    damage()
    with pytest.raises(UserError, match=cause):
        split(train="train", test="test")


def test_a_listings_classes_that_differ_only_in_case_are_refused(split, class_folders):
    class_folders(".")
    Path("list.csv").write_text("image,label\ngreen_pot/0.png,hinge\ngreen_pot/6.png,Hinge\n")
    with pytest.raises(UserError, match="'Hinge' and 'hinge'"):
        split(train="list.csv")


@pytest.mark.parametrize(
    ("splits", "tested"),
    [
        (["train", "valid", "test"], "2.png"),
        (["Training", "val"], "1.png"),
        (["train", "Test"], "1.png"),
    ],
)
def test_splits_above_the_classes_are_splits(split, class_folders, splits, tested):
    for view, name in enumerate(splits):
        class_folders(f"download/{name}", [view])
    Path("download/README.txt").touch()
    for data in (split(train="download"), split(train="download", test="download")):
        assert {s.label for s in data.train} == {"red_tower", "green_pot", "blue_tent"}
        assert {Path(s.name).name for s in data.train} == {"0.png"}
        assert {Path(s.name).name for s in data.test} == {tested}


def test_a_download_without_a_labelled_test_split_is_held_out(split, class_folders):
    class_folders("download/train")
    class_folders("download", [1], names=["test"])
    data = split(train="download")
    assert data.refit and len({s.label for s in data.train}) == 3


def test_a_class_may_be_called_train_and_an_ambiguous_layout_is_refused(split, class_folders):
    class_folders("toys", names=["train/monday", "car/monday"])
    assert {s.label for s in split(train="toys").train} == {"train", "car"}
    with pytest.raises(UserError, match=r"train/, scenes/.*splits or classes"):
        split(train=str(class_folders("set", names=["train/a", "train/b", "scenes"])))
    for names in (["train", "test"], ["train/a", "test/a", "extra"]):
        with pytest.raises(UserError, match=r"test/, train/.*splits or classes"):
            split(train=str(class_folders(f"unclear{len(names)}", names=names)))


def test_our_own_output_in_the_training_folder_is_not_learnt(split, cli, class_folders):
    class_folders("photos")
    before = split(train="photos")
    cli.ok(
        "run", "dataset=folder", "dataset.train=photos", "model=nearest", "output_dir=photos/run"
    )
    for folder in ("photos/marked", "photos/green_pot/marked", "photos"):
        cli.ok("predict", "photos/run", class_folders("new", [1]), "--draw", folder)
    cli.ok("predict", "photos/run", "new/green_pot", "--draw", "photos")
    Path("own/tables").mkdir(parents=True)
    Path("own/tables/mine.yaml").write_text(
        "{title: T, figure: bars, rows: {a: [dataset=demo]}, columns: {b: [model=nearest]}}"
    )
    cli.ok("reproduce", "mine", "--config-dir", "own", "output_dir=photos/results")
    assert split(train="photos") == before


def listed(**settings):
    return {s.name: s for s in Folder("photos", **settings).load(Path(), 0).train}


@pytest.mark.parametrize("depth", [2, -1])
def test_labels_come_from_a_chosen_depth(class_folders, split, depth):
    for number, day in enumerate(("monday", "tuesday")):
        class_folders(f"photos/{day}", [9 * number, 9 * number + 3])
    samples = listed(label_depth=depth)
    assert len(samples) == 12
    assert all(s.label == name.split("/")[1] for name, s in samples.items())
    assert all(s.tags["subfolder"] == name.split("/")[0] for name, s in samples.items())


def test_an_image_above_the_label_depth_is_reported(cli, class_folders):
    class_folders("photos/monday", [0])
    class_folders("photos", [3])
    arguments = "run", "dataset=folder", "dataset.train=photos"
    assert "green_pot/3.png" in cli.refused(*arguments, "dataset.label_depth=2")
    assert "counts folders from 1" in cli.refused(*arguments, "dataset.label_depth=0")


@pytest.mark.parametrize(
    "patterns",
    [
        ["*_mask.png", "drafts", "cover.jpg"],
        ["**/*_MASK.*", "**/drafts/**", "./cover.jpg"],
        ["green_pot\\*_mask.png", "drafts/", "/cover.*"],
    ],
)
def test_excluded_paths_are_not_even_opened(class_folders, patterns):
    class_folders("photos", [0, 9])
    clean = listed()
    for name in ("green_pot/0_mask.png", "drafts/a.png", "red_tower/drafts/b/c.png", "cover.jpg"):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).touch()
    assert listed(exclude=patterns) == clean


def test_exclusion_holds_for_splits_and_annotations(cli, class_folders, boxed_scenes, annotate):
    for part, view in (("train", 0), ("test", 9), ("unsorted/misc", 18)):
        class_folders(f"photos/{part}", [view])
    patterns = "dataset.exclude=[unsorted,green_pot,typo*]"
    answer = cli.ok("run", "dataset=folder", "dataset.train=photos", patterns, "model=nearest")
    assert "2 training and 2 test images" in answer.err
    assert "matches typo*\n" in answer.err
    truth = annotate("coco", "scenes", boxed_scenes("scenes", 4))
    kept = Folder(str(truth), exclude="[01].png").load(Path(), 0).train
    assert [sample.name for sample in kept] == ["images/2.png", "images/3.png"]
