import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coilbench.datasets.generated.demo import scribbles
from coilbench.errors import UserError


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


def test_bursts_in_classes_that_mean_nothing_give_no_better_than_chance(
    split, cli, real_data, shot
):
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
    # Some views of these round, plain things differ by less than a camera's noise.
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


def test_the_tested_and_the_stored_model_both_learn_from_that_view(cli, cluttered):
    cluttered(1)
    arguments = "dataset=folder", "dataset.train=photos", "model.empty_scenes=2"
    run = cli.run("model=holistic_robust", *arguments)
    assert run.result["errors"] == 0
    assert run.result["parameters"]["references"] == run.result["refit"]["parameters"]["references"]
