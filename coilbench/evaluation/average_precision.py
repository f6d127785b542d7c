"""COCO's matching of boxes, and its average precision."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coilbench.annotation import Annotation
from coilbench.evaluation.outcome import Outcome, percent
from coilbench.picture import Array, Detection

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)

# COCO counts only the 100 most confident candidates of a class in an image. That would cut off true
# objects in a dense scene, so the cap grows with the number of objects.
_COCO_MAX_CANDIDATES, _MAX_CANDIDATES_PER_OBJECT = 100, 10


def overlaps(found: Sequence[Detection], truth: Sequence[Annotation]) -> Array:
    """(found, truth): the intersection over the union, or over the found box for an ignored one."""
    ours = np.reshape([each.box or (0, 0, 0, 0) for each in found], (-1, 1, 4)).astype(float)
    theirs = np.reshape([each.box or (0, 0, 0, 0) for each in truth], (1, -1, 4)).astype(float)
    low, high = (
        np.maximum(ours[..., :2], theirs[..., :2]),
        np.minimum(ours[..., 2:], theirs[..., 2:]),
    )
    shared = np.maximum(high - low, 0).prod(axis=-1)
    own, other = ((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (ours, theirs))
    whole = np.where([each.ignored for each in truth], own, own + other - shared)
    return shared / np.maximum(whole, 1e-12)


def matches(found: Sequence[Detection], truth: Sequence[Annotation], least: Array) -> Array:
    """(least overlaps, found): the index of the object that each finds, or -1.

    In turn, each takes the free object of its class that it overlaps most, or else an ignored one.
    An ignored region without a class takes candidates of any class.
    """
    result = np.full((len(least), len(found)), -1)
    ignored = np.array([each.ignored for each in truth], bool)
    labels = np.array([each.label for each in truth])
    any_class = np.array([each.ignored and not each.label for each in truth], bool)
    free = np.ones((len(least), len(truth)), bool)
    for index, overlap in enumerate(overlaps(found, truth) if truth else ()):
        fitting = free & (any_class | (labels == found[index].label)) & (overlap >= least[:, None])
        merit = np.where(fitting, np.where(ignored, 0, overlap), -1)
        best = len(truth) - 1 - merit[:, ::-1].argmax(axis=1)  # a tie goes to the last, as in COCO
        rows = np.flatnonzero(fitting.any(axis=1))
        result[rows, index] = best[rows]
        free[rows, best[rows]] = ignored[best[rows]]
    return result


@dataclass
class Tally:
    """One class's objects and candidates, over all images.

    object_images, candidate_images : for each object and each candidate, the index of its image
    verdicts : for each candidate, (OVERLAPS,) with 1 for a hit, 0 for a false alarm, -1 if ignored
    answers, hits : those that the decision reported and that count, and the right ones among them
    """

    answers: int = 0
    hits: int = 0
    object_images: list[int] = field(default_factory=list)
    candidate_images: list[int] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    verdicts: list[Array] = field(default_factory=list)

    @property
    def objects(self) -> int:
        return len(self.object_images)

    def curves(self) -> Array:
        """(OVERLAPS, RECALLS): the best precision at each recall or beyond."""
        order = np.argsort(-np.array(self.confidences), kind="stable")
        curves = []
        for verdicts in np.reshape(self.verdicts, (-1, len(OVERLAPS)))[order].T:
            hits = np.cumsum(verdicts[verdicts >= 0])
            precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)
            envelope = np.maximum.accumulate(precisions[::-1])[::-1]
            curves.append(envelope[np.searchsorted(hits / self.objects, RECALLS)])
        return np.array(curves)


def tallies(outcomes: Iterable[Outcome]) -> dict[str, Tally]:
    """By class."""
    found: dict[str, Tally] = defaultdict(Tally)
    for image, outcome in enumerate(outcomes):
        truth = outcome.sample.annotations
        objects = Counter(each.label for each in truth if not each.ignored)
        for label in dict.fromkeys(each.label for each in truth if each.label):
            found[label].object_images += [image] * objects[label]
        verdict_of = np.array([*(-1 if each.ignored else 1 for each in truth), 0])
        verdicts = verdict_of[matches(outcome.candidates, truth, OVERLAPS)].T
        counted = Counter[str]()
        for rank, (candidate, verdict) in enumerate(zip(outcome.candidates, verdicts, strict=True)):
            label, tally = candidate.label, found[candidate.label]
            counted[label] += 1
            cap = max(_COCO_MAX_CANDIDATES, _MAX_CANDIDATES_PER_OBJECT * objects[label])
            if counted[label] <= cap:
                tally.candidate_images.append(image)
                tally.confidences.append(candidate.confidence)
                tally.verdicts.append(verdict)
            if rank < len(outcome.answers):
                tally.answers += int(verdict[0] >= 0)
                tally.hits += int(verdict[0] > 0)
    return found


def box_figures(by_class: Iterable[Tally]) -> dict[str, Any]:
    """In percent. The averages are over the classes that have objects, and the rest is pooled."""
    by_class = list(by_class)
    curves = np.array([tally.curves() for tally in by_class if tally.objects])
    hits, objects = sum(t.hits for t in by_class), sum(t.objects for t in by_class)
    answers = sum(tally.answers for tally in by_class)
    return {
        "ap50": 100 * float(curves[:, 0].mean()) if objects else None,
        "ap": 100 * float(curves.mean()) if objects else None,
        "precision": percent(hits, answers),
        "recall": percent(hits, objects),
        "n_objects": objects,
        "n_found": hits,
        "n_invented": answers - hits,
    }
