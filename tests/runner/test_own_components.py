"""A user's components: the features that a detector gets, and which keys reach a constructor."""

import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import coilbench
from coilbench.runner import components, overrides
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.config import make_config

MODULE = """
from dataclasses import dataclass

from coilbench.datasets.generated.demo import Demo
from coilbench.models.baselines.nearest import Nearest
from coilbench.models.scene.estimator import SceneModel
from coilbench.picture import Detection

class First(SceneModel):
    def _learn(self, pictures, class_ids):
        pass

    def _find(self, picture, top):
        return [Detection(self.classes_[0])]

@dataclass
class Named(SceneModel):
    fields: dict | None = None
    stored_as = "mine/named"

    def _learn(self, pictures, class_ids):
        self.last_ = str(self.classes_[-1])

    def _find(self, picture, top):
        weak = Detection(str(self.classes_[0]), confidence=0.1)
        return [weak, Detection(**{"label": self.last_, **(self.fields or {})})]

@dataclass
class Folded(Demo):
    folds: int = 0

@dataclass
class Counting(Nearest):
    backgrounds: int = 0
"""
FILES = {
    "own_components.py": MODULE,
    "model/first.yaml": "_target_: own_components.First",
    "model/named.yaml": "{_target_: own_components.Named, fields: null}",
    "model/counting.yaml": "{_target_: own_components.Counting, backgrounds: 7}",
    "model/with_photos.yaml": "{_target_: own_components.First, backgrounds: rooms}",
    "features/small.yaml": "{_target_: coilbench.features.pixels.Pixels, scene_side: 64}",
    "experiment/small.yaml": "# @package _global_\ndefaults: [override /features: small]",
    "dataset/folded.yaml": "{_target_: own_components.Folded, folds: 7, test_share: 0.5}",
}
FIRST = "--config-dir", "own", "model=first", "dataset=demo", "experiment=smoke"
NAMED = "--config-dir", "own", "model=named", "dataset=demo", "experiment=smoke"


@pytest.fixture(autouse=True)
def own_folder():
    for name, text in FILES.items():
        Path("own", name).parent.mkdir(parents=True, exist_ok=True)
        Path("own", name).write_text(text)
    yield
    sys.modules.pop("own_components", None)


def config(*arguments):
    catalogue = Catalogue(["own"])
    return make_config(overrides.single(arguments, catalogue), catalogue)


@pytest.mark.parametrize(
    ("arguments", "features"),
    [
        (["model=first"], "pixels"),
        (["model=first", "dataset=folder"], "pixels"),
        (["model=first", "experiment=few_views"], "pixels"),
        (["model=first", "features.pixels.scene_side=64"], "pixels"),
        (["model=first", "experiment=small"], "small"),
        (["model=counting"], "color_shape"),
    ],
)
def test_a_detector_gets_pixels_unless_the_user_provides_features(arguments, features):
    assert config(*arguments)["features"]["name"] == features


def test_a_detector_runs_without_features_and_refuses_unsuitable_ones(cli):
    run = cli.run(*FIRST)
    assert run.result["features"] == "pixels"
    again = cli.run(*FIRST[:2], "--config", run.folder / "config.yaml")
    assert again.result["fingerprint"] == run.result["fingerprint"]
    assert "features=pixels" in cli.refused("run", *FIRST, "features=color_shape")


def test_a_detector_gets_pixels_in_a_sweep(cli):
    cli.ok("run", "-m", *FIRST, "hydra/launcher=basic", "output_dir=out")
    (path,) = Path("out").glob("*/config.yaml")
    assert yaml.safe_load(path.read_text())["features"]["name"] == "pixels"


def test_a_runner_key_goes_to_a_users_constructor_that_names_it():
    dataset, split = components.build_dataset(config("dataset=folded"))
    assert (dataset.folds, split.folds, split.test_share) == (7, None, 0.5)
    assert components.build_model(config("model=counting")).backgrounds == 7
    assert components.route(config("model=counting"), "model")[1] == {}


def test_any_other_runner_key_goes_to_the_runner():
    assert components.build_dataset(config("dataset=demo", "+dataset.folds=3"))[1].folds == 3
    assert not hasattr(components.build_model(config("model=with_photos")), "backgrounds")
    assert components.route(config("model=with_photos"), "model")[1] == {"backgrounds": "rooms"}


def test_a_detector_with_a_stored_name_keeps_what_it_learnt(cli):
    run = cli.run(*NAMED)
    model = coilbench.load(run.folder, ["own"]).model
    assert model.predict([np.zeros((8, 8), np.uint8)]).tolist() == [model.classes_[-1]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("{label:3}", "the label 3"),
        ("{box:[0,0,5,5]}", "a list as a box"),
        ("{confidence:42}", "a confidence of 42"),
    ],
)
def test_a_malformed_detection_is_refused_by_its_cause(cli, fields, cause):
    message = cli.refused("run", *NAMED, f"model.fields={fields}")
    assert f"Named._find returned {cause}" in message
