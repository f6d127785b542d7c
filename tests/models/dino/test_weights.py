"""The trained weights: what the package ships, and what a backbone without them is told."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy.special import softmax

import coilbench
from coilbench.backbones.dinov2 import Dinov2Backbone
from coilbench.backbones.weights import (
    SMALL_CONFIG,
    SMALL_SHA256,
    WEIGHTS,
    Checkpoint,
    find_checkpoint,
)
from coilbench.models.dino import weights
from coilbench.models.dino.comparison import PAIR_FEATURES, TOKEN_FEATURES
from coilbench.models.dino.encoder import ALL_LAYERS, EARLY_LAYERS, EARLY_WIDTH, IDENTITY_WIDTH
from coilbench.models.dino.scanning import SCAN_FEATURES
from coilbench.models.dino.scorer import HypothesisFeatures, Scorer
from coilbench.models.dino.weights import PROJECTIONS, PROPOSAL, SCORER, SHIPPED, VERIFICATION

FILES = PROJECTIONS, PROPOSAL, SCORER, VERIFICATION


@pytest.fixture
def network(tiny_network, monkeypatch):
    """The tiny backbone, with a folder for heads that is this test's own and empty."""
    monkeypatch.setenv("COILBENCH_HEADS", str(Path("heads").absolute()))
    return shutil.copytree(tiny_network, Path("network").absolute())


def head_of(network):
    return weights.weights_folder(find_checkpoint(str(network), "source").digest)


def run_with(network, photos):
    settings = f"model.source={network}", "model.tokens=81", f"dataset.train={photos}"
    return "run", "model=holistic_dino", "dataset=folder", *settings, "output_dir=run"


def test_the_default_backbone_has_the_shipped_weights_which_are_under_5_mb():
    default = Checkpoint(SMALL_CONFIG, Path("anywhere"), SMALL_SHA256[WEIGHTS])
    assert weights.weights_folder(default.digest) == SHIPPED
    sizes = {path.name: path.stat().st_size for path in SHIPPED.iterdir()}
    assert set(sizes) >= set(FILES) and sum(sizes.values()) < 5_000_000


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        (PROPOSAL, {"tokens": EARLY_WIDTH, "features": SCAN_FEATURES}),
        (
            VERIFICATION,
            {"tokens": EARLY_WIDTH + IDENTITY_WIDTH, "pair": PAIR_FEATURES}
            | {"crop": TOKEN_FEATURES, "template": TOKEN_FEATURES},
        ),
    ],
)
def test_the_shipped_heads_take_as_many_features_as_the_code_makes(name, widths):
    inputs = onnx.load(SHIPPED / name).graph.input
    assert {each.name: each.type.tensor_type.shape.dim[-1].dim_value for each in inputs} == widths


def test_the_shipped_projections_fit_the_default_backbone():
    early, identity, scan_direction = weights.read_projections(SHIPPED / PROJECTIONS)
    width = SMALL_CONFIG["hidden_size"]
    assert early.matrix.shape == (len(EARLY_LAYERS) * width, EARLY_WIDTH)
    assert identity.matrix.shape == (len(ALL_LAYERS) * width, IDENTITY_WIDTH)
    assert scan_direction.shape == (width,)


def test_the_shipped_scorer_weighs_every_feature_and_survives_writing():
    content, scorer = json.loads((SHIPPED / SCORER).read_bytes()), Scorer.read(SHIPPED / SCORER)
    for name in ("class_weights", "object_weights"):
        assert set(content[name]) == set(HypothesisFeatures._fields)
    assert 0 < scorer.threshold < 1
    scorer.write(Path("again.json"))
    assert Scorer.read(Path("again.json")) == scorer


@pytest.mark.parametrize("lacking", [FILES, [VERIFICATION]], ids=["none", "incomplete"])
def test_a_backbone_without_a_head_is_refused_before_it_sees_an_image(
    cli, network, give_head, class_folders, monkeypatch, lacking
):
    give_head(network)
    for name in lacking:
        (head_of(network) / name).unlink()
    monkeypatch.setattr(Dinov2Backbone, "embed", lambda *_: pytest.fail("The backbone ran."))
    message = cli.refused(*run_with(network, class_folders("photos", [0])))
    assert f"make head SOURCE={network}" in message and str(Path("heads").absolute()) in message


def test_a_backbones_own_scorer_gives_the_default_threshold(cli, network, give_head, class_folders):
    path = head_of(give_head(network)) / SCORER
    Scorer.read(path)._replace(threshold=0.987).write(path)
    cli.ok(*run_with(network, class_folders("photos", [0], ["one"])))
    assert coilbench.load("run").model.usual_confidence() == 0.987


def test_a_scorer_of_another_release_is_refused_with_the_remedy(
    cli, network, give_head, class_folders
):
    (head_of(give_head(network)) / SCORER).write_text('{"weights": {}, "bias": 0, "threshold": 1}')
    assert "make head" in cli.refused(*run_with(network, class_folders("photos", [0])))


def test_the_classes_of_a_crop_share_its_probability_by_the_class_weights():
    count = len(HypothesisFeatures._fields)
    first, second = (HypothesisFeatures(*row) for row in np.eye(count)[:2])
    class_weights = HypothesisFeatures(np.log(3), *[0] * (count - 1))
    scorer = Scorer(class_weights, HypothesisFeatures(4, 8, *[0] * (count - 2)), -5, 0.5)
    # The shares are 3/4 and 1/4, so the log odds of an object are 3 + 2 - 5.
    assert softmax([*scorer.log_odds([first, second]), 0]) == pytest.approx([3 / 8, 1 / 8, 1 / 2])
    assert scorer.log_odds([second]) == pytest.approx([3])
