from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile
from coilbench.evaluation.faults import faults_of
from coilbench.evaluation.objectives import ByBox, ByLabel, objective_for
from coilbench.evaluation.outcome import Outcome
from coilbench.inference.decision import Decision
from coilbench.picture import Box, Detection


def outcome(objective, truth, candidates, threshold=0.5):
    sample = Sample("", "", ImageFile(Path()), annotations=tuple(truth))
    answers = Decision(threshold).answers(candidates)
    return Outcome(sample, candidates, answers, objective.pairs(sample, answers))


def at(left):
    return Box(left, 0, left + 100, 40)


@given(st.integers(0, 10**6), st.sampled_from([8, 8, 400]))
def test_the_box_figures_are_pycocotools(coco_reference, seed, most):
    """Coarse boxes and confidences make many ties, and 400 candidates pass COCO's cap."""
    rng = np.random.default_rng(seed)

    def box():
        low = rng.integers(0, 4, 2) * 5.0
        return Box(*low, *(low + rng.integers(3, 7, 2) * 5))

    def record(image, each, **rest):
        edges = [*each.box[:2], each.box.width, each.box.height]
        return {"image_id": image, "category_id": int(each.label), "bbox": edges, **rest}

    outcomes, objects, results = [], [], []
    for image in range(5):
        truth = [
            Annotation(str(rng.integers(3)), box(), ignored=bool(n and rng.random() < 0.3))
            for n in range(rng.integers(0 if image else 1, 6))
        ]
        confidences = np.sort(rng.integers(0, 11, rng.integers(0 if image else 1, most)))[::-1] / 10
        found = [Detection(str(rng.integers(4)), confidence=c, box=box()) for c in confidences]
        outcomes.append(outcome(ByBox(), truth, found, 0.75))
        objects += [record(image, each, iscrowd=int(each.ignored), area=1) for each in truth]
        results += [record(image, each, score=each.confidence) for each in found]
    content = {
        "images": [{"id": n} for n in range(5)],
        "categories": [{"id": n} for n in range(4)],
        "annotations": [{"id": n, **each} for n, each in enumerate(objects, 1)],
    }
    ours, theirs = ByBox().figures(outcomes), coco_reference(content, results)
    assert [ours["ap"], ours["ap50"]] == pytest.approx(100 * theirs.stats[:2])
    for label, figures in ours["classes"].items():
        curves = 100 * theirs.eval["precision"][:, :, int(label), 0, -1]
        averages = [curves[0].mean(), curves.mean()] if figures["n_objects"] else [None, None]
        assert [figures["ap50"], figures["ap"]] == pytest.approx(averages)

    images = [each for each in theirs.evalImgs if each and each["aRng"] == [0, 1e10]]
    counted = [~e["dtIgnore"][0].astype(bool) & (np.array(e["dtScores"]) >= 0.75) for e in images]
    hits = sum((e["dtMatches"][0][c] > 0).sum() for e, c in zip(images, counted, strict=True))
    answers, wanted = sum(map(np.sum, counted)), sum(not each["iscrowd"] for each in objects)
    assert ours["precision"] == pytest.approx(100 * hits / answers if answers else None)
    assert ours["recall"] == pytest.approx(100 * hits / wanted)
    assert sum(len(each.right) for each in outcomes) == hits


def test_each_fault_is_named_with_its_cause():
    truth = [Annotation("a", at(left)) for left in range(0, 1200, 200)]
    candidates = [
        *(Detection("a", box=at(left)) for left in (0, 5, 260, 2000)),
        Detection("b", box=at(400)),
        Detection("a", confidence=0.2, box=at(600)),
        Detection("b", confidence=0.2, box=at(800)),
    ]
    assert [(f.kind, f.cause) for f in faults_of(outcome(ByBox(), truth, candidates))] == [
        ("false alarm", "a second answer for one object"),
        ("false alarm", "badly placed"),
        ("false alarm", "on the background"),
        ("confusion", "taken for another class"),
        ("miss", "badly placed"),
        ("miss", "found, but not surely enough"),
        ("miss", "seen faintly as another class"),
        ("miss", "no candidate there"),
    ]


@pytest.mark.parametrize(
    ("truth", "found", "wrong"),
    [
        *[("a", "a", False), ("a", "ab", False), ("ab", "ba", False), ("", "", False)],
        *[("a", "ba", True), ("a", "", True), ("", "a", True), ("ab", "aa", True)],
    ],
)
def test_labels_alone_are_held_against_the_surest_answers(truth, found, wrong):
    assert outcome(ByLabel(), map(Annotation, truth), list(map(Detection, found))).wrong == wrong


def test_the_truths_kind_picks_the_objective():
    image = ImageFile(Path())
    named, empty = Sample("named", "a", image), Sample("empty", "", image)
    boxed = Sample("boxed", "", image, annotations=(Annotation("a", at(0)),))
    assert objective_for([named, empty]).name == "classification"
    assert objective_for([empty, boxed]).name == "detection"
    with pytest.raises(UserError, match="named has a label alone"):
        objective_for([boxed, named])


def test_a_dense_scene_is_not_cut_off_at_a_hundred_candidates():
    truth = [Annotation("a", at(200 * n)) for n in range(150)]
    found = [Detection("a", box=each.box) for each in truth]
    assert ByBox().figures([outcome(ByBox(), truth, found)])["ap50"] == 100
    with_false = [Detection("a", box=at(-500))] * 50 + found
    assert ByBox().figures([outcome(ByBox(), truth, with_false)])["ap50"] == pytest.approx(75)


def test_a_region_without_a_class_is_ignored_for_every_class():
    truth = [Annotation("a", at(0)), Annotation("", Box(500, 0, 900, 90), ignored=True)]
    found = [Detection(label, box=at(left)) for label, left in (("a", 510), ("b", 700), ("a", 0))]
    scene = outcome(ByBox(), truth, found)
    figures = ByBox().figures([scene])
    assert (figures["ap50"], figures["precision"], scene.wrong) == (100, 100, False)
    assert list(figures["classes"]) == ["a", "b"]


@given(st.lists(st.floats(0, 1)), st.floats(0, 1), st.integers(0, 3), st.integers(3, 5))
def test_a_decision_takes_candidates_in_turn(confidences, threshold, least, most):
    candidates = [Detection("a", confidence=c) for c in sorted(confidences, reverse=True)]
    slow = [
        c for n, c in enumerate(candidates) if n < most and (c.confidence >= threshold or n < least)
    ]
    assert Decision(threshold, least, most).answers(candidates) == slow


def test_what_is_asked_wins_over_what_contradicts_it():
    assert Decision(min_objects=2).over(Decision(0.3, 1, 1)) == Decision(0.3, 2, None)
    assert Decision(0, max_objects=1).over(Decision(0.3, 2)) == Decision(0, 1, 1)
