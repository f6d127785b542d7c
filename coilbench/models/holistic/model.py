"""The holistic model as an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from coilbench.checks.errors import UserError
from coilbench.checks.settings import Between, Count, Positive, UnitInterval
from coilbench.compute.parallel import Memo, thread_map
from coilbench.models.base import ranked_detection
from coilbench.models.calibration import STORED_NEARNESS, Nearness
from coilbench.models.holistic import mixture
from coilbench.models.holistic.background import Background, Kind, border_counts
from coilbench.models.holistic.em import EM
from coilbench.models.holistic.estimate import (
    ClassModel,
    estimate_class,
    joined,
    pooled_variance,
    vectors_of,
)
from coilbench.models.holistic.references import Cut, References, Unlikeness
from coilbench.models.holistic.search import Effort, Hypothesis, Scene, Search
from coilbench.models.scene.estimator import Scale, SceneModel, check_ranges
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Detection, Picture
from coilbench.vision.segmentation.masks import class_masks

_SHADE_STEP = 16  # references are prepared for backgrounds this many greys apart
_TRAINING_CANDIDATES = 3
_MOST_SEEDS = 4
_LEAST_SPAN = 16  # pixels; a smaller region holds too little to tell objects apart


@dataclass(eq=False, repr=False, kw_only=True)
class Holistic(SceneModel):
    """Bayes' rule over class, reference, position, scale and angle (eq. 3 and 4).

    Every pixel is explained, by the object's density inside its region and by the background's
    outside. The score is the log of the likelihood ratio against the background alone.

    scale_range : the smallest and largest object, relative to its size in training
    training : "views" cuts each object from its plain background, "em" needs no segmentation,
        and "auto" takes views where every class has them
    density : "kernel" keeps every training image, "mixture" up to `mixture_size` means a class,
        and "auto" is a kernel density of views or a mixture of scenes
    region : the "square" or the "rectangle" around the object, or the rectangle "inscribed" in it,
        which holds none of the training images' background
    init, train_scale, train_size_range, max_rounds : for EM; see `em.EM`
    background_from : estimate the background from the "training" images, or from the border of
        the "scene" at hand
    variance_floor, background_floor : the least σ₁² and σ₀², in greys²
    side : a reference's, in cells
    coarse_side, components, scale_step, angles : of the scan of the reduced scene
    beam : skip windows whose bound is below this share of the best coarse score
    candidates : coarse hypotheses to refine
    """

    scale_range: Sequence[Scale] = (0.3, 2.0)
    training: Literal["auto", "views", "em"] = "auto"
    density: Literal["auto", "kernel", "mixture"] = "auto"
    mixture_size: Count = 64
    region: Literal["square", "rectangle", "inscribed"] = "square"
    init: Literal["constant", "segmented"] = "constant"
    train_scale: Literal["search", "known"] = "search"
    train_size_range: Sequence[Annotated[float, Between(0.05, 1.5)]] = (0.35, 0.9)
    max_rounds: Count = 8
    background: Kind = "gaussian"
    background_bins: Annotated[int, Between(1, 256)] = 32
    background_from: Literal["training", "scene"] = "training"
    variance_floor: Positive = 100.0
    background_floor: Positive = 400.0
    side: Annotated[int, Between(4, 128)] = 32
    coarse_side: Annotated[int, Between(4, 128)] = 12
    components: Count | None = 32
    scale_step: Annotated[float, Between(1.01, 2)] = 1.12
    angles: Annotated[int, Between(2, 360)] = 24
    beam: UnitInterval = 0.8
    candidates: Count = 96

    prediction_settings = ("rotation", "scale_range", "background_from")
    stored_as = "coilbench/holistic"
    state: ClassVar[State] = {
        **SceneModel.state,
        "references": Stored(
            {
                **dict.fromkeys(
                    ("means", "clear", "regions"), Stored(np.floating, ("n", "r", "r"))
                ),
                **dict.fromkeys(("spans", "log_priors"), Stored(np.floating, ("n",))),
                "boxes": Stored(np.floating, ("n", 4)),
                "codes": Stored(np.integer, ("n",), "classes", grouped=True),
                "views": Stored(np.integer, ("n",), "examples"),
            }
        ),
        "variance": Stored(float),
        "background_counts": Stored(np.integer, (256,)),
        "initial_mean": Stored(np.floating, ("r", "r")),
        "rounds": Stored(list),
        "nearness": STORED_NEARNESS,
    }

    def given(self, training: bool) -> tuple[str, ...]:
        return super().given(training) + ("size",) * (training and self.train_scale == "known")

    def chosen(self) -> dict[str, Any]:
        background = self._background(self.background_counts_)
        return {
            "training": "em" if self.rounds_ else "views",
            "references": len(self.references_["means"]),
            "object_variance": self.variance_,
            "background_mean": background.mean,
            "background_variance": background.variance,
            **(
                {"log_likelihoods": [r["log_likelihood_per_pixel"] for r in self.rounds_]}
                if self.rounds_
                else {}
            ),
        }

    def details(self) -> dict[str, Any]:
        return {"rounds": self.rounds_, "initial_mean": np.rint(self.initial_mean_).tolist()}

    def exhibits(self) -> list[Any]:
        references = References(**self.references_)
        means = references.on(self._background(self.background_counts_).mean)
        pictures = [Picture(np.clip(np.rint(mean), 0, 255).astype(np.uint8)) for mean in means]
        return [(str(self.classes_[k]), p) for k, p in zip(references.codes, pictures, strict=True)]

    def calibrate(self) -> None:
        """Learn the confidence from the references."""
        unlikeness, codes = self._unlikeness(), self.references_["codes"]
        nearness = Nearness.learn(
            lambda views: unlikeness.to(unlikeness.greys[views]), codes, None, self.n_jobs
        )
        self.nearness_ = vars(nearness)

    def _unlikeness(self) -> Unlikeness:
        shade = self._background(self.background_counts_).mean
        return Unlikeness(References(**self.references_), shade)

    def _scales(self, picture: Picture) -> tuple[float, float]:
        """`scale_range`, widened where this image was reduced otherwise than the training images.

        It then holds both in the original pixels and in the reduced ones, so that a camera of
        another resolution changes nothing.
        """
        ratio = picture.zoom / self.zoom_
        return self.scale_range[0] * min(ratio, 1), self.scale_range[1] * max(ratio, 1)

    def _learn(self, pictures: list[Picture], codes: Array) -> None:
        check_ranges(self, "scale_range", "train_size_range")
        by_class = self._by_class(codes)
        masks: dict[int, Array] = {}
        if self.training != "em" or self.init == "segmented":
            found = thread_map(
                lambda c: class_masks([pictures[i] for i in c]), by_class, self.n_jobs
            )
            for indices, of_class in zip(by_class, found, strict=True):
                masks |= {i: m for i, m in zip(indices, of_class, strict=True) if m is not None}
        views = [np.array([i for i in indices if i in masks], int) for indices in by_class]
        mostly_views = all(2 * len(v) > len(c) for v, c in zip(views, by_class, strict=True))
        if self.training == "views" or (self.training == "auto" and mostly_views):
            models = self._from_views(pictures, masks, views)
            for code, indices in enumerate(by_class):
                self._note_unused(code, len(views[code]), len(indices))
        else:
            models = self._from_scenes(pictures, masks, views, by_class)
        self.references_ = vars(joined(models))
        self.calibrate()

    def _cuts(
        self, pictures: list[Picture], masks: dict[int, Array], views: list[Array]
    ) -> list[list[Cut]]:
        for label, indices in zip(self.classes_, views, strict=True):
            if not len(indices):
                raise UserError(
                    f"The class '{label}' has no segmented object: no image with transparency, or "
                    "with one object on a plain background.\nAdd one, or use model.training=em "
                    "with model.init=constant."
                )

        def cut(index: int) -> Cut:
            angle = self._angle(pictures[index], training=True) or 0.0
            return Cut.of_view(pictures[index], masks[index], angle, self.side)

        return [thread_map(cut, indices.tolist(), self.n_jobs) for indices in views]

    def _from_views(
        self, pictures: list[Picture], masks: dict[int, Array], views: list[Array]
    ) -> list[ClassModel]:
        self.background_counts_ = np.zeros(256, int)
        for index, mask in masks.items():
            if pictures[index].visible is None:
                self.background_counts_ += np.bincount(pictures[index].grey[~mask], minlength=256)
        self.background_counts_[0] += not self.background_counts_.any()  # cut-outs alone: black
        shade, models = self._background(self.background_counts_).mean, []
        for code, cuts in enumerate(self._cuts(pictures, masks, views)):
            members = None
            if self.density == "mixture":
                members, vectors = np.zeros(len(cuts), int), vectors_of(cuts, shade)
                for _ in range((self.mixture_size - 1).bit_length()):
                    members = mixture.split(vectors, members, self.mixture_size)
            models.append(estimate_class(code, cuts, views[code], members, shade, self.region))
        self.variance_ = pooled_variance(models, self.variance_floor)
        self.rounds_: list[dict[str, Any]] = []
        self.initial_mean_ = models[0].references.on(shade)[0]
        return models

    def _from_scenes(
        self,
        pictures: list[Picture],
        masks: dict[int, Array],
        views: list[Array],
        by_class: list[Array],
    ) -> list[ClassModel]:
        seeds = None
        if self.init == "segmented":
            count = min(_MOST_SEEDS, self.mixture_size)
            cutouts = [
                np.array([i for i in v if pictures[i].alpha is not None], int) for v in views
            ]
            few = [c if len(c) else v for c, v in zip(cutouts, views, strict=True)]
            seeds = self._cuts(
                pictures, masks, [v[:: max(1, len(v) // count)][:count] for v in few]
            )
            scenes = [np.setdiff1d(c, v) for c, v in zip(by_class, cutouts, strict=True)]
            by_class = [s if len(s) else c for s, c in zip(scenes, by_class, strict=True)]
        rng = np.random.default_rng(self.random_state)
        em = EM(
            pictures,
            angles=[self._angle(picture, training=True) for picture in pictures],
            by_class=[rng.permutation(indices) for indices in by_class],
            estimate_background=self._background,
            span_range=self.train_size_range,
            side=self.side,
            region=self.region,
            variance_floor=self.variance_floor,
            effort=replace(
                self._effort(), candidates=_TRAINING_CANDIDATES, scale_step=self.scale_step**1.5
            ),
            n_jobs=self.n_jobs,
        )
        em.start(seeds)
        self.initial_mean_ = em.models[0].references.on(em.background.mean)[0]
        em.run(self.mixture_size, self.max_rounds)
        self.background_counts_, self.variance_, self.rounds_ = em.counts, em.variance, em.rounds
        return em.kernel_densities() if self.density == "kernel" else em.models

    def _background(self, counts: Array) -> Background:
        return Background.estimate(
            counts, self.background, self.background_floor, self.background_bins
        )

    def _effort(self) -> Effort:
        coarse = min(self.coarse_side, self.side)
        return Effort(
            coarse, self.components, self.scale_step, self.angles, self.beam, self.candidates
        )

    def _prepare(self) -> Any:
        references = References(**self.references_)
        searches = Memo(
            lambda shade, turns: Search(references, shade, self.variance_, turns, self._effort())
        )
        return searches, self._unlikeness()

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        own = self.background_from == "scene"
        counts = border_counts(picture.grey, picture.visible) if own else self.background_counts_
        background, angle = self._background(counts), self._angle(picture)
        shade = (
            min(round(background.mean / _SHADE_STEP) * _SHADE_STEP, 255) if own else background.mean
        )
        search: Search = self._engine[0](shade, angle is None)
        references = search.references
        # A scene that is too small for the range still gets an answer, from the spans that fit.
        largest = 1.5 * max(picture.grey.shape)
        spans = np.outer(references.spans, self._scales(picture))
        spans = np.clip(spans, min(_LEAST_SPAN, largest), largest)
        scene = Scene(picture, background, self.variance_)
        return [self._detection(search, scene, search.find(scene, angle, spans), top)]

    def _detection(self, search: Search, scene: Scene, best: Hypothesis, top: int) -> Detection:
        """The best hypothesis, with the other classes by their best references at its pose."""
        references, index = search.references, best.reference
        scores = np.full(len(self.classes_), -np.inf)
        np.maximum.at(
            scores, references.codes, np.minimum(search.scores(scene, best.pose), best.score)
        )
        others = np.argsort(-scores, kind="stable")
        ranked = np.r_[references.codes[index], others[others != references.codes[index]]][:top]
        scores[ranked[0]] = best.score
        distances = self._engine[1].to(scene.cells(best.pose, search.side)[0].reshape(1, -1))
        nearness = Nearness(**self.nearness_)
        return ranked_detection(
            self.classes_[ranked],
            scores[ranked],
            nearness.confidences(distances, references.codes, ranked[None])[0],
            pose=references.box(index, best.pose),
            box=references.upright_box(index, best.pose),
            view=int(references.views[index]),
        )
