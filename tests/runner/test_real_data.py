"""Runs on the real images. They skip where COILBENCH_DATA lacks them."""

from pathlib import Path

import pytest

from coilbench.runner.catalogue import Catalogue

pytestmark = pytest.mark.usefixtures("real_data")


@pytest.mark.parametrize("model", Catalogue().files("model"))
def test_smoke(cli, model):
    result = cli.run(f"model={model}", "experiment=smoke").result
    assert result["n_test"] == 12
    # Guessing makes 8 errors. The regenerated scenes show only three views of each object.
    most = {"kernel_density": 6, "keypoints": 6, "holistic_robust": 3}
    assert result["errors"] <= most.get(model, 1)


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
    assert run.result["error_percent"] <= 1
    folders = cli.run(
        "dataset=folder", "dataset.train=train", "dataset.test=test", "features=color_shape"
    )
    assert [row["predicted"] for row in folders.rows] == [row["predicted"] for row in run.rows]


def test_several_objects_are_counted_by_the_model_that_can(cli):
    arguments = (
        "dataset=coil_scenes",
        "dataset.scenes=120",
        "subsample.classes=6",
        "subsample.test=16",
    )
    assert "holistic_robust" in cli.refused("run", *arguments, "model=holistic")
    result = cli.run(*arguments, "model=holistic_robust", "subsample.train=36").result
    assert min(result["precision"], result["recall"]) >= 80


def test_data_list_and_check(cli):
    assert "coil-100 (present)" in cli.ok("data", "list").out
    assert "360 images, complete" in cli.ok("data", "check", "coil20").out
