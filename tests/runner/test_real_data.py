"""Runs on the real images. They skip where COILBENCH_DATA lacks them."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import coilbench
from coilbench.annotation import Annotation
from coilbench.datasets.base import Data
from coilbench.datasets.coil.coil20 import POSES, views
from coilbench.datasets.generated.rwth import CoilRwth
from coilbench.datasets.generated.scenes import Foreground, SceneGenerator, photo_backgrounds
from coilbench.evaluation.evaluate import evaluate
from coilbench.features.pixels import Pixels
from coilbench.inference.decision import FORCED_CHOICE
from coilbench.models.robust.model import HolisticRobust
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.components import load_parts
from coilbench.runner.config import make_config
from coilbench.runner.overrides import Setting
from coilbench.vision.compositing import PROCESSED_THRESHOLD, UNPROCESSED_THRESHOLD

pytestmark = pytest.mark.usefixtures("real_data")

OWN_TESTS = ("holistic_robust", "holistic_dino")
# keypoints misses about half of the objects in its default scenes, so it gets COIL-20's photos.
SMOKE_CASES = {"keypoints": ["dataset=coil20"]}


@pytest.mark.parametrize("model", [m for m in Catalogue().files("model") if m not in OWN_TESTS])
def test_smoke(cli, model):
    """Guessing makes 8 errors on average, and at most 2 in one run of 1,800."""
    result = cli.run(f"model={model}", "experiment=smoke", *SMOKE_CASES.get(model, [])).result
    assert result["n_test"] == 12
    assert result["errors"] <= (2 if model == "kernel_density" else 1)


def test_holistic_robust_finds_every_view_near_one_that_it_learnt(cli, real_data, monkeypatch):
    """The smoke run learns three views of each object, and tests some that are 115° from all."""
    degrees = {
        Foreground.of(view, threshold).digest: 5 * int(Path(view.name).stem.split("__")[1])
        for processed, threshold in ((True, PROCESSED_THRESHOLD), (False, UNPROCESSED_THRESHOLD))
        for view in views(real_data, processed, range(POSES))
    }
    settings = Setting("model", "holistic_robust"), Setting("experiment", "smoke")
    (data,) = load_parts(make_config(settings, Catalogue())).folds

    def is_near(sample):
        turns = (
            degrees[sample.group] - degrees[s.group] for s in data.train if s.label == sample.label
        )
        return min(abs((turn + 180) % 360 - 180) for turn in turns) <= 25

    near = list(filter(is_near, data.test))
    recogniser = coilbench.load(cli.run(*map(str, settings)).folder)

    def hits(found, true):
        return found.label == true.label and found.pose.distance(true.pose) <= true.pose.size / 4

    def missed():
        pictures = [replace(s.image.read(), angle=s.angle) for s in near]
        found = recogniser.predict_pictures(pictures, FORCED_CHOICE)
        return sum(not hits(best, s.annotations[0]) for (best,), s in zip(found, near, strict=True))

    assert (len(near), missed()) == (6, 0)
    # A planted fault: the known angle is taken the wrong way round.
    monkeypatch.setattr(HolisticRobust, "_angle", lambda _, picture: -picture.angle)
    assert missed() > 0


def test_shape_with_chi_squared_gives_the_published_figure(cli):
    assert cli.run("experiment=chi2_shape").result["error_percent"] == pytest.approx(9.47, abs=0.3)


def test_usgmrf_meets_its_target_and_class_folders_predict_the_same(cli, real_data):
    for path in (real_data / "coil-100").glob("*.png"):
        label, degrees = path.stem.split("__")
        link = Path("test" if int(degrees) % 30 else "train", label, path.name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    run = cli.run("model=usgmrf")
    assert run.result["n_test"] == 6000
    assert run.result["errors"] == 35
    # The same kernels are given, as a search that knows of near-duplicates may choose others.
    levels = run.result["parameters"]["levels"].values()
    kernels = [f"model.{key}={[level[key] for level in levels]}" for key in ("a", "b", "rho")]
    folders = cli.run("dataset=folder", "dataset.train=.", "features=color_shape", *kernels)
    answers = {row["image"]: row["predicted"] for row in run.rows}
    left_out = [Path(name).name for name in folders.result["left_out"]]
    tested = {Path(row["image"]).name: row["predicted"] for row in folders.rows}
    assert tested == {name: answer for name, answer in answers.items() if name not in left_out}
    # Only objects that are all but round look the same from 5° further on.
    assert len(left_out) < 0.05 * 6000


def test_several_objects_are_counted_by_the_model_that_can(cli):
    arguments = (
        "dataset=coil_scenes",
        "dataset.scenes=120",
        "subsample.classes=6",
        "subsample.test=16",
    )
    result = cli.run(*arguments, "model=holistic_robust", "subsample.train=36").result
    assert min(result["precision"], result["recall"]) >= 80


def test_data_list_and_check(cli):
    assert "coil-100 (present)" in cli.ok("data", "list").out
    assert "360 images, complete" in cli.ok("data", "check", "coil20").out


def test_usgmrfs_confidence_tells_known_objects_from_unknown_ones(cli, real_data):
    for number, degrees in itertools.product(range(1, 81), range(0, 360, 15)):
        part = "new" if degrees % 30 else "train"
        if part == "new" or number <= 40:
            link = Path(part, f"obj{number}", f"{degrees}.png")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(real_data / f"coil-100/obj{number}__{degrees}.png")
    run = cli.run("dataset=folder", "dataset.train=train", "dataset.test_share=0")
    rows = cli.ok("predict", run.folder, "new").rows
    right = np.array([Path(row["image"]).parent.name == row["predicted"] for row in rows])
    confidences = np.array([float(row["confidence"]) for row in rows])
    assert roc_auc_score(right, confidences) >= 0.99
    assert right[confidences >= 0.9].mean() >= 0.9
    assert (confidences[right] >= 0.5).mean() >= 0.9


def test_holistic_robust_learns_from_sixteen_boxed_scenes(real_data):
    class Boxed:
        """Five objects on photos. The test has other photos, and views 5° from any learnt one."""

        def load(self, data_dir, seed):
            rng, parts = np.random.default_rng(seed), []
            for poses, photos in zip(
                (range(0, 5, 2), range(1, 5, 2)), photo_backgrounds(data_dir, None), strict=True
            ):
                foregrounds = [
                    Foreground.of(view, PROCESSED_THRESHOLD)
                    for view in views(data_dir, True, poses)
                ]
                foregrounds = [
                    foreground
                    for foreground in foregrounds
                    if foreground.label in {"obj2", "obj7", "obj11", "obj15", "obj19"}
                ]
                generator, scenes = SceneGenerator((240, 448), photos), []
                for number in range(16):
                    chosen = zip(rng.choice(foregrounds, 2), (120, 330), strict=True)
                    objects = [
                        (p, p.cutout.pose(x, 120, rng.uniform(0.6, 1), rng.uniform(0, 360)))
                        for p, x in chosen
                    ]
                    scene = generator.scene(str(number), objects, rng)
                    boxes = tuple(Annotation(each.label, each.box) for each in scene.annotations)
                    scenes.append(replace(scene, annotations=boxes))
                parts.append(scenes)
            return Data(*parts)

    assert evaluate(Boxed(), Pixels(), HolisticRobust()).figures["ap50"] >= 90


def test_holistic_robust_finds_every_part_of_the_twelve_cases_and_nothing_else(cli, real_data):
    if not (real_data / "parts").is_dir():
        pytest.skip("COILBENCH_DATA holds no parts/")
    cli.ok("reproduce", "parts", "output_dir=tables")
    table = pd.read_csv("tables/parts.csv")
    assert (len(table), table["n_objects"].sum()) == (12, 158)
    assert table["n_found"].tolist() == table["n_objects"].tolist()
    assert not table["n_invented"].any()


def test_holistic_robust_learns_from_scenes_in_which_no_view_recurs(real_data):
    """Five objects, as one alone varies by 25 points with the seed and with rounding."""
    data = CoilRwth(background="photos", repeats=1).load(real_data, 0)
    test, labels = data.test[::2], {sample.label for sample in data.test}
    train = [sample for sample in data.train if sample.label in labels]
    pictures = ([replace(s.image.read(), angle=s.angle) for s in part] for part in (train, test))
    model = HolisticRobust(rotation="known", empty_scenes=2)
    answers = model.fit(next(pictures), [s.label for s in train]).detect(next(pictures))
    right = [
        best.label == s.label
        and best.pose.distance(s.annotations[0].pose) < s.annotations[0].pose.size / 4
        for (best, *_), s in zip(answers, test, strict=True)
    ]
    assert np.mean(right) >= 0.85
