"""Fit the scorer of `holistic_dino`, and its default threshold, on the collections of real photos.

`make scorer` runs this. It searches every collection once with the present scorer, and fits the
weights to the hypotheses of that search by maximum likelihood. It also fits them once without each
collection, and scores that collection with those weights. results/scorer.md gets both figures.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from quarters import tabletop_quarters
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from coilbench.backbones.weights import SMALL, find_checkpoint
from coilbench.compute.parallel import one_thread_libraries, thread_map
from coilbench.datasets.base import Data, Sample
from coilbench.datasets.real_photos import RealPhotos
from coilbench.evaluation.matching import ground_truth_iou
from coilbench.evaluation.objectives import objective_for
from coilbench.evaluation.outcome import Outcome
from coilbench.inference.decision import Decision
from coilbench.io.files import user_folder
from coilbench.models.dino import weights
from coilbench.models.dino.model import HolisticDino
from coilbench.models.dino.scorer import HypothesisFeatures, Scorer
from coilbench.models.dino.shortlist import MAX_CLASSES
from coilbench.models.dino.verification import ClassHypothesis, scored
from coilbench.picture import Array, Box, Detection
from coilbench.reports.markup import markdown_table

RESULTS = Path(__file__).parents[1] / "results" / "scorer.md"
PREAMBLE = """# The scorer of holistic_dino, with the tested collection left out of its fit

From `make scorer`. A score is AP50, or on cartons and books the share of images that are answered
rightly; all figures are in %. "Left out" means that neither the weights nor the threshold were
fitted on that collection's photos. The design, and so the choice of features, was made on all of
them. The boxes of cereals are model-labelled. A collection of 100 scenes or more is searched on
every second one. A quarter of tabletop has only every fourth class taught, and every fourth scene.

"""
COLLECTIONS = "kitchen", "linemod", "tabletop", "cereals", "screws", "cartons", "books"

_FORCED_CHOICE = "cartons"  # each of its photos shows a known object
_MANY_SCENES = 100  # a collection with this many is searched on every second one
_SIZE_POWER = 0.3  # a task weighs in the fit as its number of crops to this power
_CLASS_RIDGE, _OBJECT_RIDGE = 2e-5, 1e-4  # on the weights of the standardised features
# These get no object weight. The first has no bound, and an exact copy of a reference has far more
# of it than any photo in the fit, so the negative weight that it would get would reject that copy.
# The second only compares classes: in a gallery of one class, it is always 0.
_CLASS_ONLY = "aligned_information", "linear_score"
_THRESHOLDS = np.arange(0.15, 0.61, 0.05).round(2)


@dataclass
class Task:
    """A model, and its hypotheses on test images.

    collection : the one whose photos these are
    shapes, crops : for each sample, its picture's shape, and the hypotheses of each crop
    """

    name: str
    collection: str
    model: HolisticDino
    samples: Sequence[Sample]
    shapes: Sequence[tuple[int, ...]]
    crops: Sequence[list[list[ClassHypothesis]]]

    @classmethod
    def search(cls, name: str, collection: str, data: Data, source: str) -> "Task":
        """Teach a model the training images, and search the test images at their own size."""
        pictures = [each.image.read(HolisticDino.scene_side) for each in data.train]
        model = HolisticDino(source=source).fit(pictures, [each.label for each in data.train])
        pictures = [each.image.read() for each in data.test]
        with one_thread_libraries():
            crops = [
                model.hypotheses(pictures[0]),
                *thread_map(model.hypotheses, pictures[1:], None),
            ]
        return cls(
            name, collection, model, data.test, [each.pixels.shape for each in pictures], crops
        )

    @cached_property
    def examples(self) -> tuple[Array, Array]:
        """One example for each crop, with a row for each of its classes.

        Returns the features (crops, classes, features), and the labels (crops, classes): 1 for
        right, 0 for wrong, and -1 for padding.
        """
        labelled = [
            (crop, right)
            for sample, shape, crops in zip(self.samples, self.shapes, self.crops, strict=True)
            for crop in (crops[:1] if sample.label else crops)  # later ones may show further copies
            if (right := self._right(sample, shape, crop)) is not None
        ]
        labels = np.full((len(labelled), MAX_CLASSES), -1)
        features = np.zeros((*labels.shape, len(HypothesisFeatures._fields)))
        for row, (crop, right) in enumerate(labelled):
            features[row, : len(crop)] = [each.features for each in crop]
            labels[row, : len(crop)] = right
        return features, labels

    def _right(
        self, sample: Sample, shape: tuple[int, ...], crop: list[ClassHypothesis]
    ) -> Array | None:
        """bool (hypotheses,): which of a crop's hypotheses are right; None if that is unknown."""
        names = self.model.classes_[[each.class_id for each in crop]]
        if sample.label:
            return names == sample.label if sample.label in names else None
        found = [Detection("", box=Box(*each.box).clipped((shape[1], shape[0]))) for each in crop]
        overlaps = ground_truth_iou(found, sample.annotations) >= 0.5
        if (overlaps & np.array([each.ignored for each in sample.annotations], bool)).any():
            return None
        labels = np.array([each.label for each in sample.annotations], str)
        return (overlaps & (names[:, None] == labels)).any(axis=1)

    def candidates(self, scorer: Scorer) -> list[list[Detection]]:
        """The candidates of each sample, once its hypotheses are scored anew."""
        rescored = ([scored(crop, scorer) for crop in crops] for crops in self.crops)
        found = map(self.model.candidates, rescored, self.shapes)
        return [
            [replace(each, box=each.box and each.box.clipped((w, h))) for each in candidates]
            for candidates, (h, w, *_) in zip(found, self.shapes, strict=True)
        ]

    def figures(self, candidates: list[list[Detection]], threshold: float) -> dict[str, float]:
        """The score, and the precision and the recall of the answers, in %."""
        decision = Decision(threshold, int(self.collection == _FORCED_CHOICE))
        objective, outcomes = objective_for(self.samples), []
        for sample, found in zip(self.samples, candidates, strict=True):
            answers = decision.answers(found)
            outcomes.append(Outcome(sample, found, answers, objective.pairs(sample, answers)))
        figures = objective.figures(outcomes)
        score = figures.get("ap50", 100 - figures["error_percent"])
        return {
            "score": score,
            **{name: figures.get(name) or np.nan for name in ("precision", "recall")},
        }

    def f1_scores(self, candidates: list[list[Detection]]) -> Array:
        """(thresholds,): the F1 of the answers at each threshold."""
        objective, scores = objective_for(self.samples), []
        for decision in map(Decision, _THRESHOLDS.tolist()):
            answers = map(decision.answers, candidates)
            pairs = [pair for each in map(objective.pairs, self.samples, answers) for pair in each]
            right = sum(bool(true and found and true.label == found.label) for true, found in pairs)
            scores.append(2 * right / sum(bool(true) + bool(found) for true, found in pairs))
        return np.array(scores)


def search_all(data_dir: Path, source: str) -> Iterator[Task]:
    """Search each collection, and each quarter of tabletop, whose other objects are look-alikes."""
    for name in COLLECTIONS:
        data = RealPhotos(name).load(data_dir, 0)
        step = 1 if len(data.test) < _MANY_SCENES else 2
        yield Task.search(name, name, replace(data, test=data.test[::step]), source)
    for number, data in enumerate(tabletop_quarters(data_dir, 0), 1):
        part = replace(data, test=data.test[number - 1 :: 4])
        yield Task.search(f"tabletop, quarter {number}", "tabletop", part, source)


def fit_weights(tasks: Sequence[Task]) -> Scorer:
    """Fit the class weights on the crops that show a known class, and then the others on all."""
    features, labels = map(np.concatenate, zip(*(task.examples for task in tasks), strict=True))
    counts = np.array([len(task.examples[1]) for task in tasks])
    by_task = counts**_SIZE_POWER
    importance = np.repeat(by_task / by_task.sum() / counts, counts)
    means, deviations = features[labels >= 0].mean(axis=0), features[labels >= 0].std(axis=0) + 1e-9
    features, is_object = (features - means) / deviations, (labels == 1).any(axis=1)
    of_class = _softmax_regression(features[is_object], labels[is_object], importance[is_object])
    shares = softmax(np.where(labels >= 0, features @ of_class, -np.inf), axis=1)
    regression = LogisticRegression(C=1 / (2 * _OBJECT_RIDGE), tol=1e-7)
    is_used = ~np.isin(HypothesisFeatures._fields, _CLASS_ONLY)
    regression.fit((shares[..., None] * features).sum(axis=1) * is_used, is_object, importance)
    of_object = regression.coef_[0] / deviations
    bias = round(float(regression.intercept_[0] - of_object @ means), 3)
    class_weights, object_weights = (
        HypothesisFeatures(*each.round(3).tolist()) for each in (of_class / deviations, of_object)
    )
    return Scorer(class_weights, object_weights, bias, threshold=0)


def _softmax_regression(features: Array, labels: Array, importance: Array) -> Array:
    """The weights that make the right classes of each crop most likely; see `Task.examples`."""

    def loss(parameters: Array) -> tuple[float, Array]:
        logits = features @ parameters
        every, right = (np.where(labels >= least, logits, -np.inf) for least in (0, 1))
        value = importance @ (logsumexp(every, axis=1) - logsumexp(right, axis=1))
        slopes = importance[:, None] * (softmax(every, axis=1) - softmax(right, axis=1))
        penalty = _CLASS_RIDGE * parameters
        return value + penalty @ parameters, np.tensordot(slopes, features, 2) + 2 * penalty

    return minimize(loss, np.zeros(features.shape[2]), jac=True, method="L-BFGS-B").x


def fit_scorer(tasks: Sequence[Task]) -> Scorer:
    """Fit the weights, and then choose the threshold with the highest mean F1."""
    scorer = fit_weights(tasks)
    judged = [task for task in tasks if task.collection != _FORCED_CHOICE]
    scores = np.mean([task.f1_scores(task.candidates(scorer)) for task in judged], axis=0)
    return scorer._replace(threshold=float(_THRESHOLDS[scores.argmax()]))


def left_out_table(tasks: Sequence[Task], scorer: Scorer) -> str:
    """Score each task with `scorer`, and with one that is fitted without its collection."""
    without = {name: fit_scorer([t for t in tasks if t.collection != name]) for name in COLLECTIONS}
    rows = []
    for task in tasks:
        other = without[task.collection]
        fitted, left_out = (
            task.figures(task.candidates(each), each.threshold) for each in (scorer, other)
        )
        cells = {"Score, fitted on all": fitted["score"]}
        cells |= {f"{name.title()}, left out": value for name, value in left_out.items()}
        texts = {title: "" if np.isnan(value) else f"{value:.1f}" for title, value in cells.items()}
        rows.append(
            {"Collection": task.name, **texts, "Threshold, left out": f"{other.threshold:g}"}
        )
    return markdown_table(pd.DataFrame(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", default=SMALL, help="the backbone, as in model.source")
    source = parser.parse_args().source
    tasks = list(search_all(user_folder("data"), source))
    scorer, folder = (
        fit_scorer(tasks),
        weights.weights_folder(find_checkpoint(source, "SOURCE").digest),
    )
    scorer.write(folder / weights.SCORER)
    print(table := left_out_table(tasks, scorer))
    if folder == weights.SHIPPED:
        RESULTS.write_text(f"{PREAMBLE}{table}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
