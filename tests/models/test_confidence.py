"""Confidence calibration, and what detectors learn from boxes and background images."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from coilbench.annotation import Annotation, Polygons
from coilbench.models.baselines.nearest import Nearest
from coilbench.models.baselines.sklearn_wrapper import SklearnWrapper
from coilbench.models.baselines.svm import SVM
from coilbench.models.calibration import cap_confidences, confidence_from_score, fit_logistic
from coilbench.models.keypoints.model import Keypoints
from coilbench.models.robust.model import HolisticRobust
from coilbench.models.scene.examples import MAX_BOXED_PER_CLASS, Examples
from coilbench.models.usgmrf import USGMRF
from coilbench.models.usgmrf.sgmrf import SGMRF
from coilbench.picture import Box, Picture


def clusters(views, noise, seed):
    """Histograms around the same twelve centres."""
    y = np.repeat(np.arange(12), views)
    centres = np.random.default_rng(0).random((12, 16))
    X = centres[y] * np.random.default_rng(seed).lognormal(0, noise, (len(y), 16))
    return X / X.sum(axis=1, keepdims=True), y


@pytest.mark.parametrize("views", [1, 8])
@pytest.mark.parametrize("model", [Nearest(), SGMRF(), USGMRF([8, 8]), SVM()], ids=repr)
def test_unknown_classes_get_low_confidences(model, views):
    (X, y), (queries, y_true) = clusters(views, 0.1, 1), clusters(20, 0.1, 2)
    found = [each[0] for each in model.fit(X[y < 6], y[y < 6]).detect(queries, 3)]
    confidences = np.array([each.confidence for each in found])
    assert roc_auc_score(y_true < 6, confidences) > 0.99
    assert np.mean((confidences >= 0.5) == (y_true < 6)) > 0.9
    for each in found:
        ranked = [each, *each.rivals]
        assert len({one.label for one in ranked}) == 3
        assert sum(one.confidence for one in ranked) <= 1 + 1e-9
        assert [one.score for one in ranked] == sorted((one.score for one in ranked), reverse=True)


@pytest.mark.parametrize("model", [Nearest(), SklearnWrapper(LogisticRegression())], ids=repr)
def test_random_labels_give_low_confidences(model):
    X, y = np.random.default_rng(0).random((300, 16)), np.arange(300) % 6
    confidences = [each[0].confidence for each in model.fit(X[:240], y[:240]).detect(X[240:])]
    assert np.mean(confidences) < 0.25


def test_an_underconfident_classifier_is_calibrated_to_its_accuracy():
    (X, y), (queries, y_true) = clusters(20, 0.5, 1), clusters(20, 0.5, 2)
    model = SklearnWrapper(LogisticRegression(C=30)).fit(X, y)
    found = [each[0] for each in model.detect(queries)]
    accuracy = np.mean(model.predict(queries) == y_true.astype(str))
    assert np.mean([each.score for each in found]) < accuracy - 0.3
    assert np.mean([each.confidence for each in found]) == pytest.approx(accuracy, abs=0.1)


def test_with_many_samples_the_prior_does_not_matter():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20_000, 2))
    correct = rng.logistic(size=20_000) < features @ (1, 2) - 0.5
    reference = LogisticRegression(C=1e9, tol=1e-8).fit(features, correct)
    expected = [*reference.intercept_, *reference.coef_[0]]
    assert fit_logistic(features, correct, (1, 5, 4)) == pytest.approx(expected, abs=0.01)


@given(st.lists(st.floats(0, 1), min_size=1))
def test_capped_confidences_never_rise_and_sum_to_at_most_one(values):
    capped = cap_confidences(np.array(values))
    assert capped[0] == values[0] and (np.diff(capped) <= 0).all() and capped.sum() <= 1 + 1e-9


def test_even_very_high_scores_stay_in_order_at_six_digits():
    confidences = [
        float(f"{confidence_from_score(score, 2, 9):.6g}") for score in (0, 1, 2, 4, 60, 64)
    ]
    assert confidences == sorted(set(confidences)) and confidences[2] == 0.5


def test_a_boxed_object_is_cut_out_by_its_polygon_or_by_segmentation(stage):
    objects = [("red_tower", 0, 130, 100, 1, 40)]
    mask, (scene, _) = stage.scene(objects, 0)[0] > 10, stage.scene(objects, 30)
    box = Box.around(np.argwhere(mask)[:, ::-1] + 0.5).grown(0.5).scaled(2)
    triangle = Polygons((box.pose().corners()[:3].astype("f4"),))
    given = [
        Annotation("a", box),
        Annotation("a", box, mask=triangle),
        Annotation("b", box, ignored=True),
    ]
    pictures = [Picture(scene, zoom=0.5)] * 2
    examples = Examples.of(pictures, [(), given], pictures, 1)
    areas = [picture.visible.sum() for picture in examples.pictures]
    assert areas == pytest.approx([mask.sum(), box.width * box.height / 8], rel=0.1)
    assert (examples.labels, examples.origins, len(examples.backgrounds)) == (["a"] * 2, [1, 1], 1)
    many = Examples.of([Picture(scene)], [given[1:2] * 99], [Picture(scene)], 1)
    assert len(many.pictures) == MAX_BOXED_PER_CLASS


@pytest.mark.parametrize(
    "model", [HolisticRobust(empty_scenes=2, rotation="none"), Keypoints()], ids=repr
)
def test_background_images_suppress_a_false_positive_that_they_show(stage, model):
    def lookalike(seed):
        scene = stage.scene([("red_tower", 0, 130, 100, 1, 0)], None, seed=seed)[0]
        scene[:100] = scene[:100, ::-1]
        return scene

    views, labels = stage.views()
    real = stage.scene([("red_tower", 0, 130, 100, 1, 0)], None)[0]
    assert all(stage.answers(model.fit(views, labels), [lookalike(9), real]))
    model.fit(views + [lookalike(seed) for seed in range(3)], labels + [()] * 3)
    assert list(map(len, stage.answers(model, [lookalike(9), real]))) == [0, 1]


@pytest.mark.parametrize("classes", [1, 3])
def test_keypoints_finds_several_objects_or_none(stage, classes):
    objects = [("red_tower", 0, 80, 90, 1.1, 10), ("red_tower", 0, 400, 100, 1.2, 200)]
    objects += [("blue_tent", 0, 240, 100, 1.3, 80)] * (classes > 1)
    scene, poses = stage.scene(objects, None, (200, 490))
    model = Keypoints().fit(*(each[:classes] for each in stage.views()))
    found, *empty = stage.answers(
        model, [scene, *(stage.scene([], None, seed=n)[0] for n in range(3))]
    )
    assert (len(found), empty) == (len(objects), [[]] * 3)
    for (label, *_), pose in zip(objects, poses, strict=True):
        stage.assert_found(min(found, key=lambda f: f.pose.distance(pose)), label, pose)
