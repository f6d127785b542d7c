"""Scoring against the ground truth: matching, average precision and error analysis."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile
from coilbench.evaluation.error_analysis import error_cases
from coilbench.evaluation.objectives import (
    ClassificationObjective,
    DetectionObjective,
    objective_for,
)
from coilbench.evaluation.outcome import Outcome
from coilbench.inference.decision import Decision
from coilbench.picture import Box, Detection


def outcome(objective, ground_truth, candidates, threshold=0.5):
    sample = Sample("", "", ImageFile(Path()), annotations=tuple(ground_truth))
    answers = Decision(threshold).answers(candidates)
    return Outcome(sample, candidates, answers, objective.pairs(sample, answers))


def at(left):
    return Box(left, 0, left + 100, 40)


@given(st.integers(0, 10**6), st.sampled_from([8, 8, 400]))
def test_the_box_figures_equal_those_of_pycocotools(coco_reference, seed, max_candidates):
    """Coarse boxes and confidences make many ties, and 400 candidates exceed COCO's cap."""
    rng = np.random.default_rng(seed)

    def box():
        low = rng.integers(0, 4, 2) * 5.0
        return Box(*low, *(low + rng.integers(3, 7, 2) * 5))

    def record(image, each, **rest):
        edges = [*each.box[:2], each.box.width, each.box.height]
        return {"image_id": image, "category_id": int(each.label), "bbox": edges, **rest}

    outcomes, objects, results = [], [], []
    for image in range(5):
        ground_truth = [
            Annotation(str(rng.integers(3)), box(), ignored=bool(n and rng.random() < 0.3))
            for n in range(rng.integers(0 if image else 1, 6))
        ]
        confidences = (
            np.sort(rng.integers(0, 11, rng.integers(0 if image else 1, max_candidates)))[::-1] / 10
        )
        detections = [Detection(str(rng.integers(4)), confidence=c, box=box()) for c in confidences]
        outcomes.append(outcome(DetectionObjective(), ground_truth, detections, 0.75))
        objects += [record(image, each, iscrowd=int(each.ignored), area=1) for each in ground_truth]
        results += [record(image, each, score=each.confidence) for each in detections]
    content = {
        "images": [{"id": n} for n in range(5)],
        "categories": [{"id": n} for n in range(4)],
        "annotations": [{"id": n, **each} for n, each in enumerate(objects, 1)],
    }
    ours, theirs = DetectionObjective().figures(outcomes), coco_reference(content, results)
    assert [ours["ap"], ours["ap50"]] == pytest.approx(100 * theirs.stats[:2])
    for label, figures in ours["classes"].items():
        curves = 100 * theirs.eval["precision"][:, :, int(label), 0, -1]
        averages = [curves[0].mean(), curves.mean()] if figures["n_objects"] else [None, None]
        assert [figures["ap50"], figures["ap"]] == pytest.approx(averages)

    images = [each for each in theirs.evalImgs if each and each["aRng"] == [0, 1e10]]
    counted = [~e["dtIgnore"][0].astype(bool) & (np.array(e["dtScores"]) >= 0.75) for e in images]
    true_positives = sum(
        (e["dtMatches"][0][c] > 0).sum() for e, c in zip(images, counted, strict=True)
    )
    answers, object_count = sum(map(np.sum, counted)), sum(not each["iscrowd"] for each in objects)
    assert ours["precision"] == pytest.approx(100 * true_positives / answers if answers else None)
    assert ours["recall"] == pytest.approx(100 * true_positives / object_count)
    assert sum(len(each.true_positives) for each in outcomes) == true_positives


def test_each_error_has_its_kind_and_cause():
    ground_truth = [Annotation("a", at(left)) for left in range(0, 1200, 200)]
    candidates = [
        *(Detection("a", box=at(left)) for left in (0, 5, 260, 2000)),
        Detection("b", box=at(400)),
        Detection("a", confidence=0.2, box=at(600)),
        Detection("b", confidence=0.2, box=at(800)),
    ]
    assert [
        (e.kind, e.cause)
        for e in error_cases(outcome(DetectionObjective(), ground_truth, candidates))
    ] == [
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
    ("ground_truth", "detections", "wrong"),
    [
        *[("a", "a", False), ("a", "ab", False), ("ab", "ba", False), ("", "", False)],
        *[("a", "ba", True), ("a", "", True), ("", "a", True), ("ab", "aa", True)],
    ],
)
def test_labels_are_compared_with_the_most_confident_answers(ground_truth, detections, wrong):
    assert (
        outcome(
            ClassificationObjective(),
            map(Annotation, ground_truth),
            list(map(Detection, detections)),
        ).wrong
        == wrong
    )


def test_the_ground_truth_decides_the_objective():
    image = ImageFile(Path())
    named, empty = Sample("named", "a", image), Sample("empty", "", image)
    boxed = Sample("boxed", "", image, annotations=(Annotation("a", at(0)),))
    assert objective_for([named, empty]).name == "classification"
    assert objective_for([empty, boxed]).name == "detection"
    with pytest.raises(UserError, match="named has a label alone"):
        objective_for([boxed, named])


def test_a_dense_scene_is_not_cut_off_at_a_hundred_candidates():
    ground_truth = [Annotation("a", at(200 * n)) for n in range(150)]
    detections = [Detection("a", box=each.box) for each in ground_truth]
    assert (
        DetectionObjective().figures([outcome(DetectionObjective(), ground_truth, detections)])[
            "ap50"
        ]
        == 100
    )
    with_false_positives = [Detection("a", box=at(-500))] * 50 + detections
    assert DetectionObjective().figures(
        [outcome(DetectionObjective(), ground_truth, with_false_positives)]
    )["ap50"] == pytest.approx(75)


def test_a_region_without_a_class_is_ignored_for_every_class():
    ground_truth = [Annotation("a", at(0)), Annotation("", Box(500, 0, 900, 90), ignored=True)]
    detections = [
        Detection(label, box=at(left)) for label, left in (("a", 510), ("b", 700), ("a", 0))
    ]
    scene = outcome(DetectionObjective(), ground_truth, detections)
    figures = DetectionObjective().figures([scene])
    assert (figures["ap50"], figures["precision"], scene.wrong) == (100, 100, False)
    assert list(figures["classes"]) == ["a", "b"]
