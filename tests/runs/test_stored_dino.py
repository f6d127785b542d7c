"""Opening stored runs of holistic_dino. All of them name the tiny backbone in stored/2/network.

The runs from format 4 on are stored without their gallery, which is large, and can be rebuilt.
"""

import copy
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
import pytest

import coilbench
from coilbench.checks.errors import UserError
from coilbench.models.base import Model
from coilbench.models.dino import model as dino
from coilbench.models.dino.gallery import ClassEntry
from coilbench.models.dino.model import HolisticDino
from coilbench.models.dino.rgba import object_mask, trim
from coilbench.models.dino.storage import unpack_views
from coilbench.models.state import Stored
from coilbench.runs.folder import MODEL_FILES, digests
from coilbench.vision.resizing import resize

STORED = Path(__file__).with_name("stored")
IMAGE = STORED / "1/test/00000.png"


def stored(version):
    return STORED / str(version) / "runs/holistic_dino"


class EditedRun:
    """A copy of a run, whose model can be edited. `saved` makes the digests agree with it."""

    def __init__(self, source):
        self.folder = Path(shutil.copytree(source, "edited"))
        self.content = json.loads((self.folder / "model.json").read_bytes())
        self.arrays = dict(np.load(self.folder / "model.npz"))
        self.entry = self.content["model"]
        self.entry["settings"]["source"] = str(STORED / "2/network")
        del self.entry["places"]

    def change(self, key, function):
        """Apply a function to the array at a dotted key of the state. None deletes the key."""
        *parents, name = key.split(".")
        node = self.entry["state"]
        for parent in parents:
            node = node[parent]
        if function is None:
            del node[name]
        else:
            self.arrays[node[name]["$array"]] = function(self.arrays[node[name]["$array"]])

    def saved(self):
        (self.folder / "model.json").write_text(json.dumps(self.content))
        np.savez(self.folder / "model.npz", **self.arrays)
        result = json.loads((self.folder / "result.json").read_bytes())
        result["files"] |= digests(self.folder, MODEL_FILES)
        (self.folder / "result.json").write_text(json.dumps(result))
        return self.folder


@dataclass(eq=False, repr=False, kw_only=True)
class Subclass(HolisticDino):
    margin: int = 0

    stored_as = "mine/subclass"


@dataclass(eq=False, repr=False)
class Holder(Model):
    template: Model

    takes = "images"
    stored_as = "mine/holder"
    state: ClassVar = {"fitted": Stored(list)}


@pytest.fixture(scope="module")
def fresh(tiny_network, tmp_path_factory):
    """A run of this release with its gallery: two classes, of one view each."""
    return coilbench.run(
        model={"name": "holistic_dino", "source": tiny_network, "tokens": 100},
        subsample={"classes": 2, "train": 1, "test": 1},
        n_jobs=1,
        output_dir=tmp_path_factory.mktemp("fresh") / "run",
    )


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_a_run_of_each_format_predicts_its_own_classes(cli, tiny_network, version):
    (row,) = cli.ok("predict", stored(version), IMAGE, "--min-objects", 1, "--max-objects", 1).rows
    assert row["predicted"] in coilbench.load(stored(version)).model.classes_
    assert 0 <= float(row["confidence"]) <= 1


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_opening_and_reporting_need_no_backbone(cli, monkeypatch, version):
    for name in ("find_checkpoint", "load_backbone"):
        monkeypatch.delattr(dino, name)
    model = coilbench.load(stored(version)).model
    assert {label for label, _ in model.exhibits()} - {"(hidden)"} == set(model.classes_)
    cli.ok("report", shutil.copytree(stored(version), "run"))


@pytest.mark.parametrize(("version", "patience"), [(2, 7), (3, HolisticDino.patience)])
def test_an_old_run_keeps_its_views_keypoints_and_chosen_settings(version, patience):
    old, model = EditedRun(stored(version)), coilbench.load(stored(version)).model
    state = old.entry["state"]

    def array(node):
        return old.arrays[node["$array"]]

    assert (model.patience, model.tokens) == (patience, old.entry["settings"]["tokens"])
    assert (model.digest_, model.gallery_) == (state["digest"], {})
    for name, attribute in (
        ("classes", "classes_"),
        ("codes", "class_ids_"),
        ("origins", "origins_"),
    ):
        np.testing.assert_array_equal(getattr(model, attribute), array(state[name]))
    owners, points, descriptors = map(array, state["prints"].values())
    assert len(points)
    for number, view in enumerate(unpack_views(model.views_)):
        thumbnail, hull = (array(state[name])[number] for name in ("pictures", "outlines"))
        assert view.image.shape[1::-1] == tuple(hull.max(axis=0))
        assert cv2.contourArea(view.hull.astype("f4")) == pytest.approx(
            cv2.contourArea(hull.astype("f4")), rel=0.03
        )
        thumbnail = trim(thumbnail).astype(int)
        assert np.abs(resize(view.image, *thumbnail.shape[1::-1]) - thumbnail).mean() < 3
        np.testing.assert_array_equal(view.keypoints.points, points[owners == number])
        np.testing.assert_array_equal(view.keypoints.descriptors, descriptors[owners == number])
        x, y = view.keypoints.points.astype(int).T
        assert (view.image[y, x, 3] > 0).all()


def test_an_object_that_is_translucent_in_its_thumbnail_keeps_a_mask():
    run = EditedRun(stored(3))
    run.change("pictures", lambda pictures: pictures // np.uint8([1, 1, 1, 3]))
    views = unpack_views(coilbench.load(run.saved()).model.views_)
    assert all(object_mask(view.image).mean() > 0.3 for view in views)


@pytest.mark.parametrize("version", [2, 3])
def test_an_old_subclass_is_converted_inside_another_model(tiny_network, version):
    run = EditedRun(stored(version))
    run.entry["kind"], run.entry["settings"]["margin"] = "mine/subclass", 5
    unfitted = {"kind": "coilbench/holistic-dino", "settings": {"scenes": 16, "patience": 10}}
    run.entry["state"]["own"] = {"kind": "not a class", "settings": {"scenes": 3}}
    run.content["model"] = {
        "kind": "mine/holder",
        "settings": {"template": {"$component": unfitted}},
        "state": {"fitted": [{"deep": {"$component": copy.deepcopy(run.entry)}}]},
    }
    holder = coilbench.load(run.saved(), classes=[Holder, Subclass]).model
    inner = holder.fitted_[0]["deep"]
    assert holder.template.patience == HolisticDino.patience
    assert (type(inner), inner.margin, inner.own_["settings"]) == (Subclass, 5, {"scenes": 3})
    assert not hasattr(inner, "heads_")
    assert inner.detect([cv2.imread(str(IMAGE))])[0]


@pytest.mark.parametrize("kind", ["coilbench/holistic-dino", "mine/subclass"])
def test_a_run_whose_backbone_has_no_head_opens_and_cannot_predict(monkeypatch, kind):
    monkeypatch.setenv("COILBENCH_HEADS", "no_heads")
    run = EditedRun(stored(3))
    run.entry["kind"] = kind
    recogniser = coilbench.load(run.saved(), classes=[Subclass])
    with pytest.raises(UserError, match="make head SOURCE="):
        recogniser.predict(IMAGE)


def test_the_same_test_images_keep_their_digest(fresh):
    assert (
        fresh.provenance["test_digest"]
        == json.loads((stored(3) / "result.json").read_bytes())["provenance"]["test_digest"]
    )


def test_scenes_is_an_unknown_key(cli):
    for words in (
        ("model=holistic_dino", "model.scenes=16"),
        ("model=holistic_dino", "+model.scenes=16"),
        ("--config", stored(3) / "config.yaml"),
    ):
        assert "Unknown key 'model.scenes'" in cli.refused("run", *words)


@pytest.mark.parametrize(
    ("key", "spoil"),
    [
        ("pictures", None),
        ("pictures", lambda array: array[:-1]),
        ("pictures", lambda array: array[..., :3]),
        ("pictures", lambda array: array[:, :0, :0]),
        ("pictures", np.zeros_like),
        ("outlines", lambda array: array * 1e6),
        ("outlines", lambda array: array * np.nan),
        ("outlines", lambda array: array[:, :0]),
        ("codes", None),
        ("codes", np.zeros_like),
        ("prints.views", lambda array: array + 2),
        ("prints.views", lambda array: array[::-1]),
        ("prints.points", lambda array: array[:-1]),
    ],
)
def test_a_damaged_old_run_is_refused(cli, key, spoil):
    run = EditedRun(stored(3))
    run.change(key, spoil)
    assert "is damaged" in cli.refused("predict", run.saved(), IMAGE)


@pytest.mark.parametrize(
    ("key", "spoil"),
    [
        ("codes", np.zeros_like),
        ("views.shapes", lambda array: array + 1),
        ("views.shapes", np.negative),
        ("views.pixels", lambda array: array[:-1]),
        ("views.pixels", np.zeros_like),
        ("views.keypoint_views", lambda array: array[::-1]),
        ("views.points", lambda array: array * np.float32("nan")),
        ("gallery.aspects", None),
        ("gallery.aspects", np.zeros_like),
        ("gallery.template_classes", np.zeros_like),
        ("gallery.view_ids", np.ones_like),
        ("gallery.token_templates", lambda array: array[::-1]),
        ("gallery.quantised", lambda array: array[:, :-1]),
        ("gallery.positions", lambda array: array[:-1]),
        ("gallery.positions", lambda array: array[:, :1]),
        ("gallery.colours", lambda array: array * np.nan),
        ("gallery.prototypes.tokens", lambda array: array[:-1]),
    ],
)
def test_damaged_views_or_a_damaged_gallery_are_refused(cli, fresh, key, spoil):
    run = EditedRun(fresh)
    run.change(key, spoil)
    assert "is damaged" in cli.refused("predict", run.saved(), IMAGE)


def test_a_current_gallery_is_used_and_any_other_is_rebuilt(monkeypatch, fresh):
    def answers(folder):
        (found,) = coilbench.load(folder).model.detect([cv2.imread(str(IMAGE))])
        return [(each.label, pytest.approx(each.score, abs=1e-3)) for each in found]

    with monkeypatch.context() as patch:
        patch.delattr(ClassEntry, "describe")
        expected = answers(fresh)
    run = EditedRun(fresh)
    run.entry["state"]["gallery"] = {"described_by": "0 other", "quantised": "another layout"}
    (found,) = coilbench.load(run.saved()).model.detect([cv2.imread(str(IMAGE))])
    assert found and [(each.label, each.score) for each in found] == expected


def test_format_5_keeps_its_calibration_its_thresholds_and_the_images_that_it_has_learnt():
    recogniser = coilbench.load(stored(5))
    assert set(recogniser.calibration.offsets) == set(recogniser.classes)
    assert recogniser.calibration.images and recogniser.decision.min_confidence
    assert len(recogniser.learnt_images) == 3 and recogniser.model.negatives_ == 1
