"""holistic_dino with the real backbone, on rendered toys."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from models.dino.drawing import (
    SHAPE,
    angle_between,
    box_of,
    clutter,
    cut_out,
    desk,
    opaque,
    put,
    sheet,
)
from PIL import Image

import coilbench
from coilbench.annotation import Annotation
from coilbench.backbones.weights import SMALL
from coilbench.checks.errors import UserError
from coilbench.models.dino.model import HolisticDino
from coilbench.models.dino.rgba import in_grey, trim
from coilbench.picture import Box, Picture
from coilbench.vision.boxes import box_iou

pytestmark = pytest.mark.usefixtures("hub")


@pytest.fixture(scope="module")
def objects(toys):
    """Two RGBA views of each object: the one for training, and one from 10° further on."""
    toy_views = {name: (cut_out(views[0]), cut_out(views[1])) for name, views in toys.items()}
    twin = tuple(each[..., [2, 1, 0, 3]] for each in toy_views["red_tower"])
    return {**toy_views, "blue_tower": twin, "leaflet": (opaque(sheet(3)),) * 2}


@pytest.fixture(scope="module")
def run(objects, tmp_path_factory):
    """A run that is trained on cut-outs, a picture on white, a photo on a desk and a scan."""
    root = tmp_path_factory.mktemp("dino")
    references = {name: views[0] for name, views in objects.items()} | {"leaflet": sheet(3)}
    for name, background in (("green_pot", np.full((*SHAPE, 3), 255, "u1")), ("blue_tent", desk())):
        put(background, references[name], 200, 150, 1.6)
        references[name] = background
    for name, pixels in references.items():
        (root / "photos" / name).mkdir(parents=True)
        Image.fromarray(pixels).save(root / "photos" / name / "1.png")
    settings = {"dataset.train": root / "photos", "model.tokens": 600}
    coilbench.run(settings, model="holistic_dino", dataset="folder", output_dir=root / "run")
    return root / "run"


@pytest.fixture(scope="module")
def recogniser(run):
    return coilbench.load(run)


def assert_finds(recogniser, scene, expected):
    """expected : (label, mask) for each object; there must be no other answer"""
    found = recogniser.predict(scene)
    assert sorted(each.label for each in found) == sorted(label for label, _ in expected)
    for label, mask in expected:
        boxes = np.array([each.box for each in found if each.label == label])
        assert box_iou(box_of(mask)[None], boxes).max() > 0.6, label
    return found


def test_each_kind_of_reference_teaches_its_object(recogniser, objects):
    scene, places = clutter(), [(70, 80), (200, 70), (330, 80), (80, 220), (270, 220)]
    expected = [
        (name, put(scene, views[1], *place, 0.55 if name == "leaflet" else 0.9, 8))
        for (name, views), place in zip(objects.items(), places, strict=True)
    ]
    assert_finds(recogniser, scene, expected)


def test_there_is_no_answer_in_clutter_on_a_desk_or_for_another_print(recogniser):
    unknown = desk()
    put(unknown, opaque(sheet(4)), 200, 150, 0.9, 10)
    for scene in (clutter(1), desk(), unknown, np.zeros((1, 1, 3), np.uint8)):
        assert recogniser.predict(scene) == []


def test_several_of_a_class_are_found_at_their_angles(recogniser, objects):
    scene, angles = clutter(2), (0, 100, 200)
    expected = [
        (
            "leaflet",
            put(scene, objects["leaflet"][0], 75 + 125 * n, 90 + 120 * (n % 2), 0.55, angle),
        )
        for n, angle in enumerate(angles)
    ]
    found = sorted(assert_finds(recogniser, scene, expected), key=lambda each: each.pose.x)
    assert angle_between([each.pose.angle for each in found], angles).max() < 10


@pytest.mark.parametrize(("scale", "angle"), [(0.55, 0), (1, 135), (2.6, 0)])
def test_an_object_is_one_answer_small_rotated_or_filling_the_frame(
    recogniser, objects, scale, angle
):
    scene = clutter(3)
    mask = put(scene, objects["green_pot"][1], 200, 150, scale, angle)
    assert_finds(recogniser, scene, [("green_pot", mask)])


def test_a_half_occluded_object_keeps_its_whole_box(recogniser, objects):
    scene = desk()
    mask = put(scene, objects["leaflet"][0], 200, 150, 0.8)
    scene[150:, 90:310] = 200
    assert_finds(recogniser, scene, [("leaflet", mask)])


def test_a_colourful_object_is_found_in_a_grey_photo(recogniser, objects):
    scene = clutter(4)
    mask = put(scene, objects["blue_tent"][1], 200, 150, 1.2)
    assert_finds(recogniser, Picture(scene).grey, [("blue_tent", mask)])


def test_a_grey_object_in_a_colour_photo_is_less_likely_than_in_a_grey_one(recogniser, objects):
    scene = clutter(4)
    put(scene, objects["green_pot"][1], 200, 150, 1.2)
    grey = in_grey(scene)
    with_colour = grey.copy()
    with_colour[:8, :8] = 255, 0, 0
    best = recogniser.predict(grey, min_confidence=0)[0]
    assert best.label == "green_pot"
    found = recogniser.predict(with_colour, min_confidence=0)
    assert all(each.confidence < best.confidence / 2 for each in found if each.label == "green_pot")


@pytest.mark.parametrize(("name", "rows", "columns"), [("leaflet", 1, 4), ("green_pot", 4, 6)])
def test_touching_copies_are_found_one_by_one(recogniser, objects, name, rows, columns):
    view, scene = trim(objects[name][0]), desk()
    scale = min(380 / columns / view.shape[1], 280 / rows / len(view))
    cells = np.indices((columns, rows)).reshape(2, -1).T - np.array([columns - 1, rows - 1]) / 2
    centres = cells * view.shape[1::-1] * scale + (200, 150)
    true = np.array([box_of(put(scene, view, *centre, scale)) for centre in centres])
    found = recogniser.predict(scene)
    boxes = np.reshape([each.box for each in found if each.label == name], (-1, 4))
    hits = (box_iou(true, boxes) > 0.5).any(axis=1).sum()
    assert hits >= 0.95 * len(true) and hits >= 0.95 * len(found)


@pytest.mark.parametrize("given_as", ["negative", "background"])
def test_a_look_alike_is_rejected_once_it_has_been_shown(given_as):
    """The two leaflets differ only in their lowest third."""
    known, twin = opaque(sheet(3)), opaque(np.vstack([sheet(3)[:160], sheet(4)[160:]]))
    scene, example = desk(), clutter(5)
    true = [box_of(put(scene, each, x, 150, 0.7, 8)) for each, x in ((known, 100), (twin, 300))]
    put(example, twin, 200, 150)

    def confidences(*others):
        pairs = (Picture(sheet(3), known[..., 3]), "leaflet"), *others
        model = HolisticDino(tokens=600).fit(*zip(*pairs, strict=True))
        (found,) = model.detect([scene], top=3)
        assert {each.label for each in found} == {"leaflet"}
        assert not any(each.rivals for each in found)
        hits = box_iou(np.array(true), np.array([each.box for each in found])) > 0.5
        return (hits * [each.confidence for each in found]).max(axis=1) / model.usual_confidence()

    negative = Picture(twin[..., :3], twin[..., 3]), (Annotation("", ignored=True, negative=True),)
    assert confidences().min() > 1  # so without the example, the twin is a false positive
    of_known, of_twin = confidences(negative if given_as == "negative" else (example, ()))
    assert of_known > 1 > of_twin


def test_predict_draws_boxes_in_the_pixels_of_a_large_photo(cli, run, objects):
    scene = desk()
    box = 8 * box_of(put(scene, objects["red_tower"][1], 120, 170))
    Image.fromarray(scene).resize((3200, 2400), Image.BICUBIC).save("photo.jpg")
    best, second = cli.ok("predict", run, "photo.jpg", "--draw", "marked", "--top", 2).rows
    assert best["predicted"] == "red_tower" != second["predicted"]
    edges = np.array([[float(best[side]) for side in ("left", "top", "right", "bottom")]])
    assert box_iou(edges, box[None]).item() > 0.7
    assert len(list(Path("marked").iterdir())) == 1


def test_an_object_between_two_classes_is_one_candidate_whatever_top_is(recogniser, objects):
    red, blue = (objects[name][1] for name in ("red_tower", "blue_tower"))
    runners_up = []
    for share in (0.5, 0.6, 0.63, 0.66, 0.7):
        scene = desk()
        put(scene, (share * red + (1 - share) * blue).astype(np.uint8), 200, 150)
        alone, with_rivals = (recogniser.predict(scene, min_confidence=0, top=n) for n in (1, 3))
        assert [(each.label, each.box) for each in alone] == [(e.label, e.box) for e in with_rivals]
        runners_up.append(with_rivals[0].rivals[0].confidence)
    assert max(runners_up) > 0.1  # so one of the mixtures was really in doubt


def test_the_drawing_of_a_rotated_object_shows_the_upright_box_of_its_row(cli, run, objects):
    scene = desk()
    put(scene, objects["green_pot"][1], 200, 170, 1.2, 135)
    Image.fromarray(scene).save("photo.png")
    (row,) = cli.ok("predict", run, "photo.png", "--draw", "marked").rows
    left, top, right, bottom = (int(float(row[side])) for side in Box._fields)  # as Pillow does
    changed = (np.asarray(Image.open("marked/photo.png")) != scene).any(axis=2)
    assert changed[top:bottom, [left, right]].all()
    assert changed[[top, bottom], left:right].all()


def test_the_report_shows_the_mask_of_each_view(run, recogniser, objects):
    shown = dict(recogniser.model.exhibits())
    for name, (view, _) in objects.items():
        left, top, width, height = cv2.boundingRect(view[..., 3])
        ground_truth = view[top : top + height, left : left + width, 3] > 0
        segmented = cv2.resize(shown[name].alpha, (width, height)) > 127
        assert (segmented & ground_truth).sum() > 0.8 * (segmented | ground_truth).sum(), name
        assert name in (run / "report.html").read_text()


def test_another_backbone_under_the_same_name_is_refused(cli, run, tiny_network):
    shutil.copytree(run, "run")
    model = coilbench.load("run").model.set_params(source=str(tiny_network))
    with pytest.raises(UserError, match="not the one that this model was trained with"):
        model.detect([desk()])
    assert SMALL in json.loads(Path("run/model.json").read_bytes())["model"]["settings"].values()


def test_a_hidden_class_gives_way_when_its_object_is_added_as_a_class():
    known, twin = opaque(sheet(3)), opaque(np.vstack([sheet(3)[:160], sheet(4)[160:]]))
    example, scene = clutter(5), desk()
    put(example, twin, 200, 150)
    put(scene, twin, 200, 150, 0.7, 8)
    first, second = (Picture(each[..., :3].copy(), each[..., 3].copy()) for each in (known, twin))
    model = HolisticDino(tokens=600).fit([first, example], ["leaflet", ()])
    updated = model.updated([second], ["twin"], ())
    assert updated.chosen()["hidden_classes"] < model.chosen()["hidden_classes"]
    best = updated.detect([scene])[0][0]
    assert best.label == "twin" and best.confidence > 0.9


def test_a_hidden_class_gives_way_when_its_forgotten_box_is_added(objects):
    pot, scene = objects["green_pot"][0], clutter(6)
    first, second = (
        Annotation("pot", Box(*box_of(put(scene, objects["green_pot"][1], x, 150, 1, angle))))
        for x, angle in ((100, 0), (290, 30))
    )
    reference = Picture(pot[..., :3].copy(), pot[..., 3].copy())
    model = HolisticDino(tokens=600).fit([reference, scene], ["pot", (first,)])
    corrected = model.updated([scene], [(first, second)], ())
    before, after = (each.detect([scene])[0][1].confidence for each in (model, corrected))
    assert before < 0.5 and after > 0.9
    assert corrected.chosen()["hidden_classes"] < model.chosen()["hidden_classes"]
