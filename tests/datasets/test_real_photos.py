"""The layout of the real photo collections, and the tasks that are cropped from them."""

from pathlib import Path

import numpy as np
import pytest

from coilbench.checks.errors import UserError
from coilbench.datasets.real_photos import TRAINING_SCENES, RealPhotos


@pytest.fixture
def load_toys(class_folders, boxed_scenes, annotate):
    class_folders("data/real/toys/train", [0])
    annotate("coco", "data/real/toys", boxed_scenes("data/real/toys", 20))
    return lambda **settings: RealPhotos("toys", **settings).load(Path("data"), 0)


def test_the_references_train_and_every_scene_tests(load_toys):
    data = load_toys()
    assert (len(data.train), len(data.test), data.caveat) == (3, 20, "")


@pytest.mark.parametrize("taught_by", ["scenes", "crops"])
def test_a_training_scene_is_not_tested(load_toys, taught_by):
    data = load_toys(taught_by=taught_by)
    assert len(data.test) == 20 - TRAINING_SCENES
    assert not {s.name.partition("#")[0] for s in data.train} & {s.name for s in data.test}
    assert len(set().union(*(sample.labels for sample in data.train))) == 3
    assert any(sample.boxed for sample in data.train) == (taught_by == "scenes")


def test_a_close_ups_box_fills_half_of_it_and_shows_the_same_pixels(load_toys):
    scenes = {scene.name: scene for scene in load_toys().test}
    close_ups = load_toys(close_ups=True).test
    assert len(close_ups) == 15
    for close_up in close_ups:
        (subject,) = (each for each in close_up.annotations if not each.ignored)
        scene, picture = scenes[close_up.name], close_up.image.read()
        (original,) = (each for each in scene.annotations if each.label == subject.label)
        assert subject.box.width * subject.box.height >= 0.49 * np.prod(picture.extent)
        near, far = (
            image.grey[each.box.slices(image.grey.shape)].mean()
            for image, each in ((picture, subject), (scene.image.read(), original))
        )
        assert near == pytest.approx(far, abs=2)


@pytest.mark.parametrize("settings", [{}, {"close_ups": True}, {"taught_by": "crops"}])
def test_every_task_on_cereals_says_that_its_boxes_are_model_labelled(load_toys, settings):
    assert "model-labelled" not in load_toys(**settings).caveat
    Path("data/real/toys").rename("data/real/cereals")
    assert "model-labelled" in RealPhotos("cereals", **settings).load(Path("data"), 0).caveat


def test_a_missing_folder_or_collection_is_reported(load_toys):
    with pytest.raises(UserError, match="not downloaded"):
        RealPhotos().load(Path("nowhere"), 0)
    with pytest.raises(UserError, match="toys"):
        RealPhotos("toy").load(Path("data"), 0)


def test_a_table_goes_on_without_an_optional_row_and_says_why(cli, load_toys):
    table = """
        title: Toys
        optional: [missing]
        run: [dataset=real_photos, model=nearest]
        rows: {present: [dataset.collection=toys], missing: [dataset.collection=dolls]}
        columns: {all: []}
    """
    Path("own/tables").mkdir(parents=True)
    Path("own/tables/toys.yaml").write_text(table)
    command = "reproduce", "--config-dir", "own", "toys", "data_dir=data"
    assert "Skipped missing / all" in cli.ok(*command).out
    Path("own/tables/toys.yaml").write_text(table.replace("[missing]", "[]"))
    assert "dolls" in cli.refused(*command)
