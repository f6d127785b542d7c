"""The faults that users of shape matchers commonly report, each on rendered parts."""

import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from flat_parts import (
    DARK,
    HOOK,
    LEVER,
    LIGHT,
    NUT,
    TEE,
    WEDGE,
    Part,
    Placed,
    circle,
    gear,
    nail,
    plate,
    render,
    ring,
    view,
)
from PIL import Image

import coilbench
from coilbench.annotation import Annotation
from coilbench.checks.errors import UnusableImagesError
from coilbench.models.robust import matcher
from coilbench.models.robust.model import HolisticRobust
from coilbench.models.robust.search.cascade import Cascade
from coilbench.picture import Box

GREY = (128, 128, 128)
WASHER, PLATE = ring(40, 21), plate(90, 50)


def trained(views, **settings):
    return HolisticRobust(empty_scenes=4, **settings).fit(list(views.values()), list(views))


def row(labelled, seed=0, scales=(0.7, 1.2)):
    """(label, Placed) for each (label, part, colour), side by side at random angles."""
    rng = np.random.default_rng(seed)
    return [
        (
            label,
            Placed(
                part,
                90 + 160 * n + rng.random(),
                110,
                *rng.uniform((0, scales[0]), (360, scales[1])),
                colour,
            ),
        )
        for n, (label, part, colour) in enumerate(labelled)
    ]


def assert_all_and_nothing_else(found, truth, pixels=0.5, sides=0.02):
    found = [each for each in found if each.confidence >= 0.5]
    assert sorted(each.label for each in found) == sorted(label for label, _ in truth if label)
    for label, placed in (each for each in truth if each[0]):
        true = placed.pose
        best = min(found, key=lambda each: each.pose.distance(true) + (each.label != label))
        assert best.label == label
        assert best.pose.distance(true) < pixels
        assert best.pose.width == pytest.approx(true.width, rel=sides)
        assert best.pose.height == pytest.approx(true.height, rel=sides)


def check(model, truth, shape=None, background=LIGHT, **tolerances):
    """A label of None is a part that the model was not trained on."""
    scene = render(
        [placed for _, placed in truth], shape or (220, 20 + 160 * len(truth)), background
    )
    assert_all_and_nothing_else(model.detect([scene])[0], truth, **tolerances)


@pytest.fixture(scope="module")
def hook():
    return trained({"hook": view(HOOK)})


@pytest.mark.parametrize(
    ("part", "symmetry"), [(HOOK, 360), (WEDGE, 360), (NUT, 60), (gear(12), 360)]
)
def test_the_pose_is_exact(part, symmetry):
    truth = row([("part", part, DARK)] * 6, scales=(0.6, 1.3))
    (found,) = trained({"part": view(part)}).detect([render([p for _, p in truth], (220, 980))])
    assert_all_and_nothing_else(found, truth)
    for each, (_, placed) in zip(sorted(found[:6], key=lambda f: f.pose.x), truth, strict=True):
        assert abs((each.pose.angle - placed.angle + symmetry / 2) % symmetry - symmetry / 2) < 0.5
        assert each.box == pytest.approx(Box.around(placed.loops[0]), abs=1.2)


@pytest.mark.parametrize("seen", [(DARK, LIGHT), (LIGHT, DARK), (GREY, LIGHT)])
def test_textureless_parts_are_found_on_any_background_whichever_they_were_trained_on(seen):
    parts = {"plate": PLATE, "washer": WASHER, "tee": TEE}
    model = trained({label: view(part, *seen) for label, part in parts.items()})
    for colour, background in ((DARK, LIGHT), (LIGHT, DARK), (GREY, DARK), (GREY, (155,) * 3)):
        check(
            model,
            row([(label, part, colour) for label, part in parts.items()]),
            background=background,
        )


def test_parts_that_differ_only_in_colour():
    colours = {
        "red": (200, 45, 45),
        "teal": (20, 125, 125),
        "orange": (225, 120, 30),
        "black": DARK,
    }
    colours |= {"grey": GREY, "yellow": (235, 225, 50)}  # the last is as bright as the background
    model = trained({label: view(LEVER, colour) for label, colour in colours.items()})
    check(model, row([(label, LEVER, colour) for label, colour in colours.items()]))
    check(model, row([(None, LEVER, (60, 60, 230)), ("red", LEVER, (160, 36, 36))]))


def test_a_grey_scene_still_shows_a_coloured_part():
    truth = row([("red", LEVER, (90, 90, 90))])
    grey = render([truth[0][1]], (220, 180))[..., 0].copy()
    assert_all_and_nothing_else(
        trained({"red": view(LEVER, (200, 45, 45))}).detect([grey])[0], truth
    )


@pytest.mark.parametrize("part", [HOOK, plate(90, 50, circle(5, 30, 12))])
def test_parts_that_differ_only_in_handedness(part):
    parts = {"left": part, "right": part.mirrored()}
    model = trained({label: view(each) for label, each in parts.items()})
    check(model, row([(label, each, DARK) for label, each in parts.items()] * 3))


def test_other_shapes_are_not_reported(hook):
    others = HOOK.mirrored(), TEE, PLATE, WASHER, LEVER
    check(hook, row([("hook", HOOK, DARK), *((None, part, DARK) for part in others)]))


@pytest.mark.parametrize("shape", [(220, 820), (1500, 2000)])
def test_a_fixed_camera_tells_sizes_apart(shape):
    sizes = {"m8": 0.8, "m9": 0.87, "m10": 1.0, "m11": 1.08, None: 1.25}
    views = {label: view(NUT, scale=scale) for label, scale in sizes.items() if label}
    truth = [
        (label, Placed(NUT, 90 + 160 * n, 110, 17 * n, s))
        for n, (label, s) in enumerate(sizes.items())
    ]
    check(trained(views, scale_range=(0.95, 1.05)), truth, shape)


def test_the_scale_range_may_be_an_array():
    model = trained({"nut": view(NUT)}, scale_range=np.array([0.95, 1.05]))
    check(model, [("nut", Placed(NUT, 90, 110)), (None, Placed(NUT, 250, 110, 0, 0.7))])


def test_a_training_error_can_be_pickled_by_a_worker_process():
    with pytest.raises(UnusableImagesError) as refusal:
        trained({"blank": render([])})
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (str(copy), copy.causes) == (str(refusal.value), refusal.value.causes)


def test_thin_parts_even_where_they_cross_or_lie_in_a_ring():
    parts = {"ring": ring(50, 47), "nail": nail(150, 4), "pin": plate(50, 3)}
    model = trained({label: view(part) for label, part in parts.items()})
    truth = [("ring", Placed(parts["ring"], 90, 110)), ("pin", Placed(parts["pin"], 92, 108, 70))]
    truth += [("nail", Placed(parts["nail"], 280, 110, angle)) for angle in (20, 115)]
    truth += [("nail", Placed(parts["nail"], 480 + 22 * n, 110, 93)) for n in range(3)]
    truth += [("ring", Placed(parts["ring"], 660 + 45 * n, 110, 0, 0.8)) for n in range(2)]
    check(model, truth, (220, 800), pixels=0.7, sides=0.1)


def test_pieces_that_look_like_a_pin_do_not_crowd_out_whole_thin_parts():
    clip = Part.of([(0, 0), (80, 0), (80, 40), (77, 40), (77, 3), (3, 3), (3, 60), (0, 60)])
    parts = {"clip": clip, "nail": nail(150, 4), "pin": plate(50, 3), "ring": ring(50, 47)}
    model = trained({label: view(part) for label, part in parts.items()})
    truth = row([(label, part, DARK) for label, part in parts.items()] * 2, scales=(0.6, 1))
    check(model, truth, pixels=0.7, sides=0.1)


def test_parts_that_touch_and_the_gaps_between_them():
    coin = Part.of(circle(30))
    model = trained({"coin": view(coin), "washer": view(WASHER), "tee": view(TEE)})
    truth = [("coin", Placed(coin, 60 + 60 * (n % 3), 60 + 60 * (n // 3))) for n in range(9)]
    truth += [("washer", Placed(WASHER, 290 + 80 * n, 70)) for n in range(3)]
    truth += [("tee", Placed(TEE, 300, 180)), ("tee", Placed(TEE, 356, 202, 180))]
    check(model, truth, (280, 540))


def test_the_coarse_pass_gives_the_same_answers_as_the_full_pass(monkeypatch):
    parts = {"hook": HOOK, "washer": WASHER, "nut": NUT, "tee": TEE}
    model = trained({label: view(part) for label, part in parts.items()})
    rng = np.random.default_rng(0)
    placed = [
        Placed(part, 110, 110, *rng.uniform((0, 0.55), (360, 1.4)))
        for part in [*parts.values()] * 3
    ]
    scenes = [render([each], (220, 220)) for each in placed]
    with mock.patch.object(
        Cascade, "_run_pass", autospec=True, side_effect=Cascade._run_pass
    ) as passes:
        coarse = model.detect(scenes)
    assert passes.call_count <= 1.25 * len(scenes)  # an unclear match takes both passes
    monkeypatch.setattr("coilbench.models.robust.search.cascade._MAX_COARSE_WINDOWS", 0)
    for (quick, *_), (slow, *_) in zip(coarse, model.detect(scenes), strict=True):
        assert quick.label == slow.label
        assert quick.pose.distance(slow.pose) < 0.1


def test_the_coarse_pass_does_not_hide_a_small_part_in_the_hole_of_a_large_one():
    model = trained({"washer": view(WASHER), "hook": view(HOOK)})
    truth = [
        ("washer", Placed(WASHER, 150, 150, 0, 2.8)),
        ("hook", Placed(HOOK, 150, 150, 40, 0.4)),
    ]
    check(model, truth, (300, 300), pixels=0.7, sides=0.03)


def test_the_fallback_pass_passes_every_tile_of_the_coarsest_tier(monkeypatch):
    monkeypatch.setattr(matcher, "_MIN_VARIANTS_FOR_FALLBACK", 1)
    monkeypatch.setattr(matcher, "_MIN_VARIANTS_FOR_SPARSE", 1)
    model = trained({"hook": view(HOOK, scale=0.6)}, scale_range=(0.95, 1.05))
    monkeypatch.setattr(Cascade, "search", lambda *_: None)
    check(model, [("hook", Placed(HOOK, x, 110, 30, 0.6)) for x in (200, 1600)], (220, 1800))


def test_every_part_on_a_tray(hook):
    rng = np.random.default_rng(0)
    places = [(45 + 75 * (n % 14), 45 + 75 * (n // 14)) for n in range(140)]
    check(
        hook, [("hook", Placed(HOOK, *at, rng.uniform(0, 360), 0.55)) for at in places], (765, 1065)
    )


def test_parts_of_which_two_thirds_lie_inside_the_image():
    model = trained({"hook": view(HOOK), "washer": view(WASHER), "lever": view(LEVER)})
    truth = [("hook", Placed(HOOK, 30, 110, 10)), ("washer", Placed(WASHER, 170, 12))]
    truth += [("lever", Placed(LEVER, 388, 110, 0)), ("hook", Placed(HOOK, 230, 208, 5))]
    check(model, truth, (220, 400))


@pytest.mark.parametrize("margin", [0, 1, 3])
@pytest.mark.parametrize(
    "part", [HOOK, WASHER, TEE, PLATE, plate(90, 50, circle(9, 22), circle(6, -25))]
)
def test_a_part_is_learnt_from_a_tight_crop(part, margin):
    inset = slice(40 - margin, margin - 40)
    check(trained({"part": view(part)[inset, inset]}), row([("part", part, DARK)] * 2))


def test_specks_and_a_shadow_are_no_part_of_a_reference():
    speck = Part.of(circle(6))
    shadow = render([Placed(LEVER, 108, 88, colour=(180,) * 3)], (160, 200))
    shadow = np.asarray(
        Image.fromarray(shadow).resize((25, 20), Image.BOX).resize((200, 160), Image.BICUBIC)
    )
    specks = [Placed(speck, 20, 20), Placed(speck, 199, 130), Placed(speck, 150, 45)]
    photo = render([Placed(LEVER, 100, 80), *specks], (160, 200), shadow)
    check(trained({"lever": photo}), row([("lever", LEVER, DARK)] * 2))


def test_a_parts_holes_are_learnt_from_a_box():
    placed = Placed(WASHER, 200, 150)
    scene = render([placed, Placed(TEE, 380, 200)])
    boxed = (Annotation("washer", placed.pose.box().grown(1)),)
    model = HolisticRobust(empty_scenes=4).fit([scene], [boxed])
    check(model, row([("washer", WASHER, GREY)]), background=DARK)


def test_parts_learnt_from_near_and_far_are_found_at_any_size_in_twelve_megapixels(cli):
    def save(path, pixels):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, quality=92)

    save("train/hook/close.jpg", view(HOOK, scale=12))
    save("train/lever/far.jpg", render([Placed(LEVER, 900, 2000)], (3000, 4000)))
    truth = [
        ("hook", Placed(HOOK, 3300, 400, 30, 0.6)),
        ("hook", Placed(HOOK, 1100, 1900, 200, 11)),
    ]
    truth += [("lever", Placed(LEVER, 2000, 1000, 75, 0.7))]  # where four tiles meet
    truth += [("hook", Placed(HOOK, 3100, 2400, 290, 2.6))]
    save("test/hook/scene.jpg", render([placed for _, placed in truth], (3000, 4000)))
    folders = "dataset=folder", "dataset.train=train", "dataset.test=test"
    run = cli.run("model=holistic_robust", "model.empty_scenes=4", *folders)
    found = coilbench.load(run.folder).predict("test/hook/scene.jpg")
    assert_all_and_nothing_else(found, truth)
    assert [float(each["x"]) for each in run.rows] == pytest.approx(
        [f.pose.x for f in found][: len(run.rows)], abs=0.06
    )


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (render([]), "shows nothing that stands out"),
        (render([Placed(HOOK, 120, 180), Placed(TEE, 330, 180)]), "shows several things"),
        (
            np.random.default_rng(0).integers(0, 256, (200, 300), np.uint8),
            "has no plain background",
        ),
    ],
)
def test_an_unusable_training_image_is_refused_by_name_before_any_search(
    cli, monkeypatch, pixels, cause
):
    for label, image in (("good", view(HOOK)), ("bad", pixels)):
        Path("train", label).mkdir(parents=True)
        Image.fromarray(image).save(f"train/{label}/photo.png")
    monkeypatch.delattr("coilbench.models.robust.model.window_covariance")
    message = cli.refused("run", "model=holistic_robust", "dataset=folder", "dataset.train=train")
    assert "the class 'bad'" in message and f"bad/photo.png {cause}" in message
