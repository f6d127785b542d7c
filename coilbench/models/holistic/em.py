"""Training from unsegmented scenes (section 2, "Training"). The hidden variables are the poses."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.compute.parallel import thread_map
from coilbench.models.holistic import mixture
from coilbench.models.holistic.background import GREYS, Background
from coilbench.models.holistic.estimate import (
    ClassModel,
    estimate_class,
    pooled_variance,
    vectors_of,
)
from coilbench.models.holistic.references import MARGIN, Cut
from coilbench.models.holistic.search import Effort, Hypothesis, Scene, Search
from coilbench.picture import Array, Picture, Pose

_SINGLE_ROUNDS = 3  # before the first split
_LEAST_SCENES, _SCENES_PER_COMPONENT = 24, 6  # of each class, while the mixture grows
_TOLERANCE = 1e-4  # in log-likelihood per pixel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Alignment:
    """What one scene's best hypothesis tells the next estimate."""

    hypothesis: Hypothesis
    cut: Cut
    background_counts: Array
    log_likelihood: float


@dataclass
class EM:
    """Alternates the search of eq. 4 in each scene with new estimates of all the densities.

    pictures, angles : every training scene, and its angle or None
    by_class : each class's scenes, in the order in which they join the growing subsample
    estimate_background : from the counts of the pixels outside the regions
    span_range : as shares of the scene's shorter side
    """

    pictures: Sequence[Picture]
    angles: Sequence[float | None]
    by_class: Sequence[Array]
    estimate_background: Callable[[Array], Background]
    span_range: Sequence[float]
    side: int
    region: str
    variance_floor: float
    effort: Effort
    n_jobs: int | None
    rounds: list[dict[str, Any]] = field(default_factory=list)
    aligned: dict[int, Alignment] = field(default_factory=dict)

    def start(self, seeds: Sequence[Sequence[Cut]] | None) -> None:
        """Initialise from a few segmented objects of each class, or from a constant grey.

        The grey is the mean of the pixels that Otsu's threshold parts from the majority.
        """
        counts = [np.sum([_counts(self.pictures[i]) for i in c], axis=0) for c in self.by_class]
        total = np.sum(counts, axis=0)
        self.counts = total * _majority(total)
        self.background = self.estimate_background(self.counts)
        self.models = []
        for code, of_class in enumerate(counts):
            minority = of_class * ~_majority(of_class) + 1e-9
            flat = np.full((self.side, self.side), minority @ GREYS / minority.sum(), f32)
            cuts = seeds[code] if seeds else [Cut(flat, np.zeros_like(flat), 0, 1)]
            views = np.zeros(len(cuts), int)
            self.models.append(
                estimate_class(code, cuts, views, None, self.background.mean, "square")
            )
        spread = float(total @ (GREYS - total @ GREYS / total.sum()) ** 2 / total.sum())
        self.variance = pooled_variance(self.models, max(spread, self.variance_floor))

    def run(self, components: int, max_rounds: int) -> None:
        """Grow the mixtures by splitting, then iterate on all the scenes until nothing changes."""
        first_components = max(len(model.references.means) for model in self.models)
        splits = max(0, math.ceil(math.log2(components / first_components)))
        schedule = [first_components] * (_SINGLE_ROUNDS - 1)
        schedule += [min(first_components * 2**n, components) for n in range(1, splits + 1)]
        for count in schedule:
            self._round(count, max(_LEAST_SCENES, _SCENES_PER_COMPONENT * count), rescan=True)
        for number in range(max_rounds):
            self._round(components, None, rescan=number == 0 or components == 1)
            last, before = (r["log_likelihood_per_pixel"] for r in self.rounds[:-3:-1])
            if number and abs(last - before) < _TOLERANCE:
                break

    def kernel_densities(self) -> list[ClassModel]:
        """Every aligned scene as a reference."""
        return [self._estimate(code, scenes, None) for code, scenes in enumerate(self.by_class)]

    def _round(self, components: int, most_scenes: int | None, rescan: bool) -> None:
        used = [scenes[:most_scenes] for scenes in self.by_class]
        turns = None in self.angles
        searches = [
            Search(model.references, self.background.mean, self.variance, turns, self.effort)
            for model in self.models
        ]
        work = [(code, int(index)) for code, scenes in enumerate(used) for index in scenes]
        label = f"EM round {len(self.rounds) + 1}"
        found = thread_map(
            lambda w: self._align(w[1], searches[w[0]], rescan), work, self.n_jobs, label
        )
        self.aligned.update(zip((index for _, index in work), found, strict=True))
        pixels = sum(self.pictures[index].grey.size for _, index in work)
        record = {
            "round": len(self.rounds) + 1,
            "scenes": len(work),
            "references": sum(len(model.references.means) for model in self.models),
            "log_likelihood_per_pixel": sum(a.log_likelihood for a in found) / pixels,
        }
        self.rounds.append(record)
        log.info(
            "EM round %d: %d scenes, %d references, log-likelihood %.4f per pixel", *record.values()
        )

        self.counts = np.sum([alignment.background_counts for alignment in found], axis=0)
        self.background = self.estimate_background(self.counts)
        for code, scenes in enumerate(used):
            members = np.array([self.aligned[index].hypothesis.reference for index in scenes])
            vectors = vectors_of([self.aligned[index].cut for index in scenes], 0)
            self.models[code] = self._estimate(
                code, scenes, mixture.split(vectors, members, components)
            )
        self.variance = pooled_variance(self.models, self.variance_floor)

    def _estimate(self, code: int, scenes: Array, members: Array | None) -> ClassModel:
        cuts = [self.aligned[index].cut for index in scenes]
        model = estimate_class(code, cuts, scenes, members, self.background.mean, self.region)
        # Scenes show an object at many spans. Its span in training is taken as their upper end.
        spans = np.full(len(model.references.spans), np.quantile([cut.span for cut in cuts], 0.9))
        return replace(model, references=replace(model.references, spans=spans))

    def _align(self, index: int, search: Search, rescan: bool) -> Alignment:
        picture, angle = self.pictures[index], self.angles[index]
        scene = Scene(picture, self.background, self.variance)
        ends = np.multiply(self.span_range, min(picture.grey.shape))
        spans = np.tile(
            [picture.object_size * MARGIN] * 2 if picture.object_size else ends,
            (len(search.weights), 1),
        )
        options = [search.find(scene, angle, spans)] if rescan or index not in self.aligned else []
        if index in self.aligned:
            pose = self.aligned[index].hypothesis.pose
            start = int(search.scores(scene, pose).argmax()), pose
            options.append(search.improve(scene, [start], angle is None, spans))
        best = max(options, key=lambda hypothesis: hypothesis.score)

        x, y, span, turn = best.pose.tolist()
        corners = np.rint(Pose(x, y, span, span, turn).corners() - 0.5).astype(np.int32)
        inside = cv2.fillConvexPoly(np.zeros(picture.grey.shape, np.uint8), corners, 1)
        everywhere, within = _counts(picture), _counts(picture, inside)
        mean = scene.cells(best.pose, self.side)[0]
        detail = scene.mean_square(best.pose, self.side) - float(np.mean(mean**2))
        cut = Cut(mean, np.zeros_like(mean), max(detail, 0), span)
        return Alignment(
            best, cut, everywhere - within, best.score - everywhere @ self.background.costs
        )


def _counts(picture: Picture, mask: Array | None = None) -> Array:
    """(256,): the visible pixels by grey value."""
    if picture.visible is not None:
        mask = picture.visible.astype(np.uint8) * (1 if mask is None else mask)
    return cv2.calcHist([picture.grey], [0], mask, [256], [0, 256]).ravel().astype(np.int64)


def _majority(counts: Array) -> Array:
    """bool (256,): the greys on the side of Otsu's threshold that has more pixels."""
    shares = counts / max(counts.sum(), 1)
    below, moment = np.cumsum(shares), np.cumsum(shares * GREYS)
    between = (moment[-1] * below - moment) ** 2 / np.maximum(below * (1 - below), 1e-12)
    dark = between.argmax() >= GREYS
    return dark if shares[dark].sum() >= 0.5 else ~dark
