"""`HolisticDino` on a tiny random backbone: what must hold whatever the heads and scorer say."""

import copy
import logging
from types import SimpleNamespace

import numpy as np
import pytest
from models.dino.drawing import angle_between, box_of, clutter, desk, opaque, put, sheet

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.models.dino import hard_negatives, shortlist
from coilbench.models.dino.axes import main_axis
from coilbench.models.dino.gallery import ClassEntry
from coilbench.models.dino.hard_negatives import false_positives
from coilbench.models.dino.model import HolisticDino
from coilbench.models.dino.scorer import Scorer
from coilbench.models.dino.storage import unpack_entries, unpack_views
from coilbench.picture import Box, Picture

pytestmark = pytest.mark.usefixtures("short_search")

NEGATIVE = Annotation("", ignored=True, negative=True)


def picture_of(rgba, **facts):
    return Picture(np.ascontiguousarray(rgba[..., :3]), np.ascontiguousarray(rgba[..., 3]), **facts)


@pytest.fixture(scope="module")
def teach(tiny_network):
    """Fits a model to RGBA references by label, and to further (picture, annotations)."""

    def fit(references, *others, **settings):
        model = HolisticDino(source=str(tiny_network), tokens=100, n_jobs=1)
        pairs = [*((picture_of(rgba), label) for label, rgba in references.items()), *others]
        return model.set_params(**settings).fit(*zip(*pairs, strict=True))

    return fit


@pytest.fixture(scope="module")
def model(teach, cut_outs):
    return teach(cut_outs)


@pytest.fixture(scope="module")
def scene(cut_outs):
    pixels = desk()
    for number, view in enumerate(cut_outs.values()):
        put(pixels, view, 80 + 120 * number, 150)
    return pixels


@pytest.fixture
def credulous(monkeypatch):
    """Every class is verified and believed, so the result does not rest on the trained weights."""
    monkeypatch.setattr(shortlist, "_MAX_MATCH_GAP", np.inf)
    monkeypatch.setattr(shortlist, "_MAX_POOLED_GAP", np.inf)
    monkeypatch.setattr(Scorer, "log_odds", lambda _, features: np.full(len(features), 20.0))


def changed(model, **settings):
    return copy.copy(model).set_params(**settings)


def entry_of(model, label):
    views = model._by_entry(unpack_views(model.views_))
    entry = unpack_entries(model.gallery_, views)[list(model.classes_).index(label)]
    return [list(map(tuple, entry.templates)), entry.variants, tuple(entry.prototypes)]


def named(found):
    return {each.label for best in found for each in (best, *best.rivals)}


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 1000, 3), (1000, 2, 3), (13, 15), (40, 1024, 3)])
@pytest.mark.parametrize("plain", [False, True])
def test_an_image_of_any_shape_gets_finite_candidates(model, shape, plain):
    pixels = np.random.default_rng(0).integers(0, 1 if plain else 256, shape, np.uint8)
    (found,) = model.detect([pixels], top=2)
    assert found
    for each in found:
        assert np.isfinite([*each.box, *vars(each.pose).values(), each.score]).all()
        assert each.box.width > 0 and each.box.height > 0 and 0 <= each.confidence <= 1


def test_threads_and_the_other_images_change_no_answer(model, scene):
    images = [scene, clutter(), scene[::2, ::3], sheet(0)]
    alone = [model.detect([image], top=2)[0] for image in images]
    assert changed(model, n_jobs=2).detect(images, top=2) == alone


def test_top_adds_rivals_and_changes_no_candidate(model, scene):
    (alone,) = model.detect([scene])
    assert alone and not any(each.rivals for each in alone)
    for top in (2, 3, 10):
        (found,) = model.detect([scene], top)
        assert [(e.label, e.box, e.confidence) for e in found] == [
            (e.label, e.box, e.confidence) for e in alone
        ]
        for best in found:
            confidences = [each.confidence for each in (best, *best.rivals)]
            assert len(named([best])) == len(confidences) == min(top, 3)
            assert confidences == sorted(confidences, reverse=True) and sum(confidences) < 1 + 1e-6


def test_an_answer_names_the_training_image_of_its_own_class(teach, cut_outs, scene, credulous):
    labels = ["b", "a", "b"]
    references = zip(map(picture_of, cut_outs.values()), labels, strict=True)
    (found,) = teach({}, (picture_of(opaque(sheet(0))), (NEGATIVE,)), *references).detect([scene])
    assert found and all(labels[each.view - 1] == each.label and each.view for each in found)


def test_what_a_scene_hides_under_its_transparency_is_ignored(model, scene):
    alpha, painted = np.full(scene.shape[:2], 255, np.uint8), scene.copy()
    alpha[:, 200:], painted[:, 200:] = 0, clutter()[:, 200:]
    first, second, unmasked = model.detect([Picture(scene, alpha), Picture(painted, alpha), scene])
    assert first == second != unmasked


def test_a_grey_photo_is_searched_without_colour(model, scene):
    grey, colourless = Picture(scene).grey, changed(model, join=("tokens", "keypoints"))
    assert model.detect([grey]) == model.detect([Picture(grey).rgb]) == colourless.detect([grey])
    assert model.detect([scene]) != colourless.detect([scene])


@pytest.mark.parametrize("backgrounds", [0, 1])
def test_grey_references_see_a_colour_photo_as_grey(teach, cut_outs, scene, credulous, backgrounds):
    view = cut_outs["green_pot"]
    grey = np.dstack([Picture(picture_of(view).grey).rgb, view[..., 3]])
    model = teach({"pot": grey}, *[(Picture(desk()), ())] * backgrounds)
    assert bool(model.chosen()["hidden_classes"]) == bool(backgrounds)
    assert model.detect([scene]) == model.detect([Picture(scene).grey])


def test_a_known_rotation_is_the_pictures_angle_and_is_searched_without_one(model, scene):
    known, upright = (changed(model, rotation=each) for each in ("known", "none"))
    level, turned = (Picture(scene, angle=angle) for angle in (0, 180))
    assert known.detect([level]) == upright.detect([turned]) != known.detect([turned])
    assert known.detect([scene]) == model.detect([turned])


@pytest.mark.parametrize(("rotation", "shown"), [("known", 0), ("search", 30), ("none", 30)])
def test_a_reference_at_a_known_angle_is_turned_upright(teach, rotation, shown):
    pixels = desk()
    mask = put(pixels, opaque(sheet(0)[:40]), 200, 150, angle=30)
    reference = Picture(pixels, mask * np.uint8(255), angle=30)
    ((_, view),) = teach({}, (reference, "strip"), train_rotation=rotation).exhibits()
    x, y = main_axis(view.visible)
    assert angle_between(np.degrees(np.arctan2(y, x)) / 2, shown, 180) < 1


def test_a_classes_entry_does_not_depend_on_the_other_classes(teach, model, cut_outs):
    others = {"a_leaflet": opaque(sheet(0)), "red_tower": cut_outs["red_tower"]}
    np.testing.assert_equal(entry_of(teach(others), "red_tower"), entry_of(model, "red_tower"))


def test_a_current_gallery_is_not_described_again(model, scene, monkeypatch):
    monkeypatch.setattr(ClassEntry, "describe", lambda *_, **__: pytest.fail("It was described."))
    assert changed(model).detect([scene])[0]


def test_a_stale_gallery_is_rebuilt_as_it_was(teach, cut_outs, scene, credulous, caplog):
    negative, second_view = picture_of(opaque(sheet(0))), picture_of(cut_outs["red_tower"][::-1])
    model = teach(cut_outs, (negative, (NEGATIVE,)), (second_view, "blue_tent"), (desk(), ()))
    old = changed(model)
    old.gallery_ = model.gallery_ | {"described_by": "0 other weights"}
    with caplog.at_level(logging.INFO, "coilbench"):
        assert old.detect([scene], top=3) == model.detect([scene], top=3)
    assert caplog.text.count("rebuilt from its views") == 1
    stored, rebuilt = (each._engine.gallery for each in (model, old))
    np.testing.assert_equal(tuple(rebuilt.prototypes), tuple(stored.prototypes))
    np.testing.assert_equal(rebuilt.pooled_descriptors, stored.pooled_descriptors)


def test_a_model_with_only_its_views_answers_as_before(model, scene):
    bare = changed(model)
    bare.gallery_ = {}
    assert bare.detect([scene], top=3) == model.detect([scene], top=3)


def test_another_backbone_under_the_same_name_is_refused(model, scene):
    other = changed(model)
    other.digest_ = model.digest_.replace("heads=2", "heads=4")
    with pytest.raises(UserError, match="not the one that this model was trained with"):
        other.detect([scene])


def test_a_negative_that_equals_a_class_takes_half_of_its_confidence(
    teach, cut_outs, scene, credulous
):
    view = cut_outs["green_pot"]
    alone, contested = (
        teach({"pot": view}, *[(picture_of(view), (NEGATIVE,))] * n) for n in (0, 1)
    )
    assert contested.chosen() == {"views": 1, "hidden_classes": 1}
    assert alone.detect([scene])[0][0].confidence > 0.9
    assert contested.detect([scene])[0][0].confidence == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("source", ["negative", "boxed negative", "background", "annotated scene"])
def test_hidden_classes_compete_and_are_never_reported(
    teach, cut_outs, credulous, source, monkeypatch
):
    references = {"pot": cut_outs["green_pot"], "tent": cut_outs["blue_tent"]}
    pixels, look_alike = clutter(), cut_outs["green_pot"][..., [1, 0, 2, 3]]
    box = Box(*box_of(put(pixels, look_alike, 250, 150, 1.5)))
    known = Box(*box_of(put(pixels, references["tent"], 30, 30, 0.4)))
    # A random backbone's boxes span the scene, so they all enclose the annotated one.
    monkeypatch.setattr(hard_negatives, "_MAX_CONTAINMENT", 2)
    example = {
        "negative": (picture_of(look_alike), (NEGATIVE,)),
        "boxed negative": (pixels, (Annotation("", box, ignored=True, negative=True),)),
        "background": (pixels, ()),
        "annotated scene": (pixels, (Annotation("tent", known),)),
    }[source]
    model = teach(references, example)
    labels = [label for label, _ in model.exhibits()]
    assert labels.count("(hidden)") == model.chosen()["hidden_classes"] > 0
    assert list(model.classes_) == ["pot", "tent"]
    found = [each for image in model.detect([pixels, desk()], top=50) for each in image]
    assert named(found) == {"pot", "tent"}
    # The scorer leaves nothing to the background, so a hidden class has what these lack.
    assert min(sum(each.confidence for each in (best, *best.rivals)) for best in found) < 0.9


def test_an_ignored_region_is_not_learnt_and_negatives_alone_are_refused(teach, cut_outs):
    view = cut_outs["green_pot"]
    model = teach({"pot": view}, (picture_of(view), (Annotation("", ignored=True),)))
    assert model.chosen() == {"views": 1, "hidden_classes": 0}
    with pytest.raises(UserError, match="no image with an object"):
        teach({}, (picture_of(view), (NEGATIVE,)))


def test_only_confident_answers_clear_of_every_annotation_are_false_positives():
    def answer(box, confidence, hidden=False):
        best = SimpleNamespace(hidden=hidden, box=np.array(box, float))
        return SimpleNamespace(hypotheses=[best], confidences=np.array([confidence]))

    halved, empty, reference = (Picture(desk(), zoom=zoom) for zoom in (0.5, 1, 1))
    boxed = (
        Annotation("a", Box(0, 0, 200, 200)),
        Annotation("", Box(0, 400, 200, 600), ignored=True),
    )
    answers = {
        halved: [
            answer((5, 5, 105, 105), 0.9),  # the annotated object,
            answer((10, 10, 30, 30), 0.9),  # a part of it,
            answer((0, 0, 400, 130), 0.9),  # a piece of the scene around it,
            answer((0, 200, 100, 300), 0.9),  # and the ignored region
            answer((120, 120, 190, 190), 0.5),
            answer((200, 0, 300, 100), 1e-4),
            answer((300, 0, 400, 100), 0.9, hidden=True),
        ],
        empty: [answer((350, -20, 450, 50), 0.8)],
    }
    annotations = [boxed, (), (Annotation("b"),)]
    assert false_positives([halved, empty, reference], annotations, answers.__getitem__, 1) == [
        (1, Annotation("", Box(350, 0, 400, 50))),
        (0, Annotation("", Box(240, 240, 380, 380))),
    ]
