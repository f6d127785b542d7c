"""Hold-outs, cross-validation, groups, and leakage between training and test sets."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coilbench.checks.errors import UserError
from coilbench.datasets.generated.demo import scribbles


def save(pixels, *path):
    Path(*path[:-1]).mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(Path(*path))


def test_the_split_is_seeded_and_stratified(split, class_folders):
    class_folders("photos", range(8))
    data = split(train="photos")
    assert set(Counter(s.label for s in data.test).values()) == {2}
    assert len(data.train) == 18
    assert data.test == split(train="photos").test != split(1, train="photos").test


def test_copies_stay_on_one_side_of_the_split(split, class_folders):
    for path in list(class_folders("photos").rglob("*.png")):
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
    data = split(train="photos")
    assert data.test
    assert not {s.image.digest for s in data.train} & {s.image.digest for s in data.test}


def test_bursts_with_arbitrary_labels_score_no_better_than_chance(split, cli, real_data, shot):
    rng, objects = np.random.default_rng(0), {}
    for number in range(48):
        view = np.asarray(Image.open(real_data / f"coil-100/obj{number + 1}__0.png"))
        for _ in range(3):
            name = f"{number % 4}/{rng.integers(10**9)}.jpg"
            save(shot(view, rng), "photos", *name.split("/"))
            objects[name] = number
    for model, search in (("usgmrf", "leave_one_out"), ("svm", "cross_validation")):
        run = cli.run("dataset=folder", "dataset.train=photos", f"model={model}")
        assert list(Counter(objects[row["image"]] for row in run.rows).values()) == [3] * 12
        assert run.result["error_percent"] > 50
        assert run.result["refit"]["parameters"][f"{search}_percent"] > 50


def test_turntable_views_thirty_degrees_apart_still_split(split, real_data):
    for path in (real_data / "coil-100").glob("*.png"):
        label, degrees = path.stem.split("__")
        if int(degrees) % 30 == 0:
            Path("photos", label).mkdir(parents=True, exist_ok=True)
            Path("photos", label, path.name).symlink_to(path)
    data = split(train="photos")
    views = Counter(label for label, _ in {(s.label, s.group) for s in data.train + data.test})
    assert len({sample.label for sample in data.test}) == 100
    # Some views of these round, plain objects differ by less than a camera's noise.
    assert {label for label, count in views.items() if count < 12} <= {"obj35", "obj47", "obj95"}


def test_a_near_duplicate_across_a_given_split_is_left_out_by_name(
    split, cli, class_folders, toys, shot
):
    class_folders("train", (0, 9, 18))
    class_folders("test", [4])
    save(shot(toys["green_pot"][9], np.random.default_rng(0)), "test", "green_pot", "again.jpg")
    answer = cli.ok(
        "run", "dataset=folder", "dataset.train=train", "dataset.test=test", "output_dir=out"
    )
    assert "of 3;" in answer.out and "green_pot/again.jpg" in answer.out
    assert "green_pot/9.png" in Path("out/report.html").read_text()
    for path in Path("test").rglob("4.png"):
        path.unlink()
    for name in ("red_tower", "blue_tent"):
        Path("test", name).rmdir()
    with pytest.raises(UserError, match=r"Every test image.*again\.jpg \(like green_pot/9"):
        split(train="train", test="test")


@pytest.fixture
def cluttered(toys):
    """Writes one plain view of each toy, and scenes of it in clutter."""

    def write(scenes, cut_out=False):
        rng = np.random.default_rng(0)
        for label, views in toys.items():
            view, mask = np.pad(views[0], ((24,), (24,), (0,))), np.pad(views[0].any(axis=2), 24)
            plain = np.dstack([view, mask * np.uint8(255)]) if cut_out else view
            save(plain, "photos", label, "plain.png")
            for number in range(scenes):
                clutter = np.clip(scribbles(mask.shape, rng), 0, 255).astype(np.uint8)
                scene = np.where(mask[..., None], view, clutter[..., None])
                save(np.roll(scene, 7 * number, 0), "photos", label, f"{number}.png")

    return write


@pytest.mark.parametrize("cut_out", [False, True])
def test_a_class_keeps_its_only_plain_view_for_training(split, cluttered, cut_out):
    cluttered(3, cut_out)
    for seed in range(8):
        tested = [Path(sample.name).name for sample in split(seed, train="photos").test]
        assert len(tested) == 3 and "plain.png" not in tested


def test_the_tested_and_the_stored_model_both_learn_from_the_plain_view(cli, cluttered):
    cluttered(1)
    arguments = "dataset=folder", "dataset.train=photos", "model.empty_scenes=2"
    run = cli.run("model=holistic_robust", *arguments)
    assert run.result["errors"] == 0
    assert run.result["parameters"]["references"] == run.result["refit"]["parameters"]["references"]


@pytest.fixture
def sessions(toys):
    """Class folders with three subfolders each, and a listing that names them in two columns."""
    rows = ["image,label,Day,group"]
    for label, views in toys.items():
        for view in range(0, 36, 4):
            save(views[view], "photos", label, f"day{view % 3}", f"{view}.png")
            day = f"{'Dd'[view > 18]}ay {view % 3}"
            rows.append(f"photos/{label}/day{view % 3}/{view}.png,{label},{day},{day}")
    Path("grouped.csv").write_text("\n".join(rows))
    Path("days.csv").write_text("\n".join(row.rpartition(",")[0] for row in rows))


def days(samples):
    return {Path(sample.name).parent.name for sample in samples}


@pytest.mark.parametrize(
    ("train", "by"), [("photos", "subfolder"), ("days.csv", "day"), ("grouped.csv", "duplicates")]
)
def test_a_group_stays_on_one_side(split, sessions, train, by):
    held = split(train=train, group_by=by)
    assert (len(days(held.test)), len(days(held.train)), len(held.test)) == (1, 2, 9)
    folds = split(train=train, group_by=by, folds=3).folds
    assert sorted(day for fold in folds for day in days(fold.test)) == ["day0", "day1", "day2"]


@pytest.mark.parametrize("exact_copy", [False, True])
def test_stated_groups_are_kept_and_a_duplicate_across_them_is_left_out(
    split, cli, sessions, toys, shot, exact_copy
):
    assert not split(train="photos", group_by="subfolder", folds=3).left_out
    view = toys["green_pot"][0]
    again = view if exact_copy else shot(view, np.random.default_rng(0))
    save(again, "photos/green_pot/day1", "again.png")
    pair = ["green_pot/day0/0.png", "green_pot/day1/again.png"]
    parts = split(train="photos", group_by="subfolder", folds=3)
    assert sorted(day for fold in parts.folds for day in days(fold.test)) == [
        "day0",
        "day1",
        "day2",
    ]
    assert parts.left_out == dict(zip(pair, pair[::-1], strict=True))
    assert (sum(len(fold.test) for fold in parts.folds), len(parts.refit)) == (26, 28)
    for seed in range(6):
        held = split(seed, train="photos", group_by="subfolder")
        assert not set(pair) & {sample.name for sample in held.test}
        assert len(held.left_out) == (days(held.test) != {"day2"}) and len(held.refit) == 28
    settings = "dataset.train=photos", "dataset.group_by=subfolder", "dataset.folds=3"
    assert pair[1] in cli.ok("run", "dataset=folder", "model=nearest", *settings).out


def test_an_image_with_no_stated_group_joins_that_of_its_duplicate(split, sessions, toys, shot):
    save(shot(toys["green_pot"][0], np.random.default_rng(0)), ".", "again.jpg")
    Path("grouped.csv").write_text(Path("grouped.csv").read_text() + "\nagain.jpg,green_pot,,")
    parts = split(train="grouped.csv", folds=3)
    groups = {sample.name: sample.group for sample in parts.refit}
    assert groups["again.jpg"] == groups["photos/green_pot/day0/0.png"] and not parts.left_out


def test_a_given_test_set_has_groups_of_its_own(split, sessions, toys, shot):
    rng = np.random.default_rng(0)
    for number, (day, view) in enumerate([("a", 2), ("a", 2), ("a", 14), ("b", 26)]):
        save(shot(toys["red_tower"][view], rng), "test/red_tower", day, f"{number}.jpg")
    for by, sizes in (("duplicates", [2, 1, 1]), ("subfolder", [3, 1])):
        test = split(train="photos", test="test", group_by=by).test
        assert list(Counter(sample.group for sample in test).values()) == sizes


def test_a_given_test_image_in_a_training_group_is_left_out(split, sessions, toys):
    for day, view in (("day0", 2), ("later", 6)):
        save(toys["red_tower"][view], "test/red_tower", day, "x.png")
    parts = split(train="photos", test="test", group_by="subfolder")
    assert (days(parts.test), list(parts.left_out)) == ({"later"}, ["red_tower/day0/x.png"])


@pytest.mark.parametrize("folds", [2, 4, 7])
def test_each_image_is_tested_once_and_the_folds_are_even(split, sessions, folds):
    parts = split(train="photos", folds=folds)
    tested = [sample.name for fold in parts.folds for sample in fold.test]
    assert len(tested) == len(set(tested)) == len(parts.refit) == 27
    for train, test in parts.folds:
        assert len(train) + len(test) == 27 and not {s.name for s in train} & {s.name for s in test}
        assert set(Counter(s.label for s in test).values()) <= {9 // folds, 9 // folds + 1}


def test_a_cross_validated_run_pools_its_folds_and_gives_their_spread(cli, sessions):
    arguments = "dataset=folder", "dataset.train=photos", "model=nearest", "features=pixels"
    answer = cli.ok("run", *arguments, "dataset.folds=3", "corrupt.occlusion=0.5", "output_dir=out")
    result = json.loads(Path("out/result.json").read_bytes())
    errors = [fold["error_percent"] for fold in result["folds"]]
    assert len(set(errors)) > 1 and result["refit"]["n_train"] == result["n_test"] == 27
    assert result["error_percent"] == pytest.approx(np.mean(errors))
    assert f"{np.mean(errors):.2f} ± {np.std(errors, ddof=1):.2f}" in answer.out
    assert 'id="folds"' in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"train": "photos", "folds": 4, "group_by": "subfolder"}, "there are 3"),
        ({"train": "photos", "test": "flat", "folds": 2}, "has a test set too"),
        ({"train": "days.csv", "group_by": "dya"}, "Did you mean 'day'"),
        ({"train": "flat", "group_by": "subfolder"}, "at least two groups"),
        ({"train": "flat", "group_by": "subfolder", "folds": 2}, "'blue_tent'.*into one fold"),
        ({"train": "photos", "folds": 1}, "dataset.folds must be"),
    ],
)
def test_a_split_that_cannot_be_made_names_its_cause(
    split, sessions, class_folders, settings, cause
):
    class_folders("flat", (1, 10))
    with pytest.raises(UserError, match=cause):
        split(**settings)


def test_a_boxed_copy_of_a_labelled_image_is_a_near_duplicate(split, class_folders, toys, shot):
    class_folders("train", (0, 18))
    for name, view in (("again", 0), ("new", 9)):
        save(shot(toys["green_pot"][view], np.random.default_rng(0)), "test", f"{name}.jpg")
    rows = [f"test/{name}.jpg,green_pot,9,9,99,99" for name in ("again", "new")]
    Path("test.csv").write_text("\n".join(["image,label,left,top,right,bottom", *rows]))
    assert split(train="train", test="test.csv").left_out == {"test/again.jpg": "green_pot/0.png"}


def test_unboxed_images_are_held_out_with_their_group_but_not_tested(split, sessions):
    header, *rows = Path("days.csv").read_text().splitlines()
    rows = [row + ",9,9,99,99" * (n % 2) for n, row in enumerate(rows)]
    Path("mixed.csv").write_text("\n".join([f"{header},left,top,right,bottom", *rows]))
    parts = split(train="mixed.csv", group_by="day", folds=3)
    assert sum(len(fold.test) for fold in parts.folds) == 13
    assert all(s.boxed and days([s]).isdisjoint(days(f.train)) for f in parts.folds for s in f.test)
    assert len(split(train="mixed.csv", group_by="day").refit) == 27
