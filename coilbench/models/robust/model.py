"""The robust holistic model as an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UnusableImagesError, UserError, short_list
from coilbench.compute.parallel import thread_map
from coilbench.models.calibration import confidence_from_score
from coilbench.models.robust.candidates import Candidates
from coilbench.models.robust.finder import Finder, Scene
from coilbench.models.robust.learn import Learner
from coilbench.models.robust.looks import grounds_for
from coilbench.models.robust.outline import HULL_POINTS, POINTS, Outline, stacked
from coilbench.models.robust.references import FRAME, Reference
from coilbench.models.robust.scan_level import window_covariance
from coilbench.models.robust.search import Search
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.teaching import Lesson
from coilbench.models.robust.training_scene import TrainingScene
from coilbench.models.scene.clutter import random_clutter
from coilbench.models.scene.estimator import Scale, SceneModel, check_ranges
from coilbench.models.scene.examples import Examples
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Detection, Picture

_CLUTTER_SCENES = 24
_RIVALS = 32  # scenes of other classes, which show what is only clutter
_MOST_SCENES = 400  # of one class; more add time and memory, and little else
_MIDPOINT, _STEEPNESS = 1.3, 9.0  # of the confidence; chosen on validation scenes
_BACKGROUND_QUANTILE, _BACKGROUND_MARGIN = 0.9, 1.1
_REMEDY = (
    "Add a photo of it alone on a plain ground of another shade, with some room around it; or a "
    "cut-out, or a scene with its box; or more scenes that show it large and from the same side."
)


@dataclass(eq=False, repr=False, kw_only=True)
class HolisticRobust(Settings, SceneModel):
    """Finds any number of known rigid objects, at any place, size and angle, with exact poses.

    Training images may be views on a plain background, tight crops, cut-outs with transparency, or
    cluttered scenes with one object each or with boxes. The usual threshold is a score of
    `threshold`, by default `threshold_margin` × `chance_`.

    scale_range : the smallest and largest object, relative to its size in training, in the pixels
        of the original images; None for any size

    girths_ : the references', in the original training images
    outlines_, hulls_, lengths_, grains_ : the fields of each one's `Outline`
    owners_, grounds_ : each look's reference, and its `Reference.ground`
    chance_ : the best score that the references reach in generated clutter and in backgrounds,
        with the angle given and with the angle searched
    """

    scale_range: Sequence[Scale] | None = None

    counts_objects = True
    sees_colour = True
    prediction_settings = ("rotation", "threshold")
    stored_as = "coilbench/holistic-robust"
    state: ClassVar[State] = {
        **SceneModel.state,
        "codes": Stored(np.integer, ("references",), "classes", grouped=True),
        "colours": Stored(np.uint8, ("references", FRAME, FRAME, 3)),
        "masks": Stored(np.uint8, ("references", FRAME, FRAME)),
        "girths": Stored(np.floating, ("references",)),
        "views": Stored(np.integer, ("references",), "examples"),
        "outlines": Stored(np.float32, ("references", POINTS, 5)),
        "hulls": Stored(np.float32, ("references", HULL_POINTS, 2)),
        "lengths": Stored(np.floating, ("references",)),
        "grains": Stored(np.floating, ("references",)),
        "owners": Stored(np.integer, ("looks",), "references", grouped=True),
        "grounds": Stored(np.integer, ("looks",)),
        "spreads": Stored(np.floating, (2, "looks")),
        "covariance": Stored(np.floating, ("window", "window")),
        "chance": Stored(np.floating, (2,)),
        "learning": Stored(list),
    }

    def finest_side(self) -> int:
        return self.largest_side

    def usual_confidence(self) -> float:
        turns = self.rotation == "search"
        return self._confidence(self._threshold(turns), turns)

    def chosen(self) -> dict[str, Any]:
        return {
            "references": len(self.codes_),
            "threshold": self._threshold(self.rotation == "search"),
        }

    def details(self) -> dict[str, Any]:
        return {"rounds": self.learning_}

    def exhibits(self) -> list[Any]:
        pairs = zip(self.codes_, self._references(), strict=True)
        return [(str(self.classes_[code]), reference.shown()) for code, reference in pairs]

    def fit(
        self, X: Sequence[Any], y: Any, originals: Sequence[Picture] = (), **fit_params: Any
    ) -> Self:
        """As `SceneModel.fit`. Small objects are cut from `originals`; see `finest_side`."""
        return super().fit(X, y, originals=originals, **fit_params)

    def _fit(
        self,
        pictures: list[Picture],
        annotations: list[Sequence[Annotation]],
        originals: Sequence[Picture] = (),
    ) -> None:
        examples = Examples.of(pictures, annotations, originals or pictures, self.n_jobs)
        self._learn_references(examples, self._register(examples))
        if examples.backgrounds:
            self._learn_backgrounds(examples.backgrounds)

    def _learn_references(self, examples: Examples, codes: Array) -> None:
        pictures = examples.pictures
        check_ranges(self, "scale_range", "train_size_range")
        if len(self.contrast_sigmas) != 3:
            raise UserError(
                "model.contrast_sigmas must be three numbers: inner, outer and pooling."
            )
        lessons = self._lessons(examples, codes)
        self._refuse([lesson for lesson in lessons if not lesson.learnable])
        rng = np.random.default_rng(self.random_state)
        scenes = [random_clutter(rng) for _ in range(max(_CLUTTER_SCENES, self.empty_scenes))]
        self.covariance_ = window_covariance(scenes, self)

        def learn(code: int) -> tuple[list[Reference], dict[str, Any]]:
            learner = partial(self._learner, code, pictures, np.flatnonzero(codes != code))
            found, record = lessons[code].references(learner, self)
            self._refuse([] if found else [lessons[code]], "no object recurs in its images")
            return found, record

        learnt = thread_map(learn, range(len(lessons)), self.n_jobs, "Learning classes")
        self.learning_ = [record for _, record in learnt]
        self.codes_ = np.repeat(np.arange(len(learnt)), [len(found) for found, _ in learnt])
        self._keep([reference for found, _ in learnt for reference in found])
        self._calibrate(scenes, rng)

    def _lessons(self, examples: Examples, codes: Array) -> list[Lesson]:
        members = self._by_class(codes)

        def lesson(code: int) -> Lesson:
            own = {index: examples.pictures[index] for index in members[code].tolist()}
            found = Lesson.of(
                str(self.classes_[code]),
                own,
                examples.originals,
                partial(self._angle, training=True),
            )
            if not found.from_scenes:
                self._note_unused(code, len(found.views), len(own))
            return found

        return thread_map(lesson, range(len(self.classes_)), self.n_jobs, "Outlining")

    def _refuse(self, lessons: list[Lesson], reason: str = "") -> None:
        if lessons:
            summary = (
                f"Could not learn the class {short_list(repr(each.label) for each in lessons)}"
            )
            causes = {int(self.origins_[i]): why for x in lessons for i, why in x.scenes.items()}
            raise UnusableImagesError(summary + f", as {reason}" * bool(reason), causes, _REMEDY)

    def _keep(self, references: list[Reference]) -> None:
        self.colours_ = np.array([reference.shown().rgb for reference in references])
        self.masks_ = np.array([reference.mask for reference in references])
        self.girths_ = np.array([reference.girth for reference in references])
        self.views_ = np.array([reference.view for reference in references])
        parts = stacked(reference.outline for reference in references)
        self.outlines_, self.hulls_, self.lengths_, self.grains_ = parts
        grounds = thread_map(
            lambda r: grounds_for(r, self, len(references)), references, self.n_jobs
        )
        self.owners_ = np.repeat(np.arange(len(references)), list(map(len, grounds)))
        self.grounds_ = np.concatenate(grounds)

    def _calibrate(self, scenes: list[Array], rng: np.random.Generator) -> None:
        self._engine = self._finder()
        self._engine.search.calibrate(scenes, rng, self.n_jobs)
        self.spreads_ = self._engine.search.spreads
        empty = [Picture(scene, zoom=self.zoom_) for scene in scenes[: self.empty_scenes]]
        scores = self._best_scores(empty)
        self.chance_ = scores.mean(axis=1) + 2 * scores.std(axis=1)

    def _learn_backgrounds(self, backgrounds: Sequence[Picture]) -> None:
        """Lift the threshold above nearly all of their scores; a few may hide an object."""
        high = np.quantile(self._best_scores(backgrounds), _BACKGROUND_QUANTILE, axis=1)
        self.chance_ = np.maximum(self.chance_, high * _BACKGROUND_MARGIN / _MIDPOINT)

    def _learner(
        self, code: int, pictures: list[Picture], others: Array, own: Sequence[int]
    ) -> Learner:
        rng = np.random.default_rng([self.random_state, code])

        def scenes(indices: Any, most: int) -> list[TrainingScene]:
            return [
                TrainingScene(pictures[i], self._angle(pictures[i], training=True), i, self)
                for i in rng.permutation(indices)[:most].tolist()
            ]

        return Learner(
            scenes(own, _MOST_SCENES), scenes(others, _RIVALS), self.covariance_, self, rng
        )

    def _best_scores(self, empty: Sequence[Picture]) -> Array:
        """(2, n): the best score in each picture, with objects upright and at any angle."""

        def best(index: int) -> list[float]:
            finest = empty[index].shrunk(self.largest_side)
            scenes = (
                Scene(finest, angle, self.scale_range, None, self.zoom_) for angle in (0.0, None)
            )
            return [self._engine.objects(scene).scores[0] for scene in scenes]

        return np.transpose(
            thread_map(best, range(len(empty)), self.n_jobs, "Setting the threshold")
        )

    def _confidence(self, score: float, turns: bool) -> float:
        if self.threshold is not None:  # one score must then be one confidence in every image
            turns = self.rotation == "search"
        return confidence_from_score(score, _MIDPOINT * float(self.chance_[int(turns)]), _STEEPNESS)

    def _threshold(self, turns: bool) -> float:
        if self.threshold is not None:
            return self.threshold
        return self.threshold_margin * float(self.chance_[int(turns)])

    def _references(self) -> list[Reference]:
        traced = zip(self.outlines_, self.hulls_, self.lengths_, self.grains_, strict=True)
        parts = self.colours_, self.masks_, self.girths_.tolist(), self.views_.tolist(), traced
        return [
            Reference(pixels, mask, girth, view, traced=Outline(*its))
            for pixels, mask, girth, view, its in zip(*parts, strict=True)
        ]

    def _finder(self) -> Finder:
        references, pairs = self._references(), zip(self.owners_, self.grounds_, strict=True)
        looks = [replace(references[owner], ground=int(ground)) for owner, ground in pairs]
        search = Search(looks, self.codes_[self.owners_], self.covariance_, self, self.n_jobs)
        return Finder(search)

    def _prepare(self) -> Finder:
        finder = self._finder()
        finder.search.spreads = self.spreads_
        return finder

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        finder: Finder = self._engine
        finest, angle = picture.shrunk(self.largest_side), self._angle(picture)
        chance = float(self.chance_[int(angle is None)])
        scene = Scene(finest, angle, self.scale_range, chance, self.zoom_)
        found, objects = finder.objects(scene), []
        detections = partial(self._detections, picture.zoom / finest.zoom, angle is None)
        for row, each in enumerate(detections(found)):
            rivals = []
            if top > 1 and len(self.classes_) > 1:
                others = finder.rivals(scene, found[row : row + 1])[: top - 1]
                rivals = detections(replace(others, scores=np.minimum(others.scores, each.score)))
            objects.append(replace(each, rivals=tuple(rivals)))
        return objects

    def _detections(self, zoom: float, turns: bool, found: Candidates) -> list[Detection]:
        looks, codes = self._engine.search.references, self._engine.search.codes
        rows = zip(found.indices, found.poses * zoom, found.scores.tolist(), strict=True)
        return [
            Detection(
                str(self.classes_[codes[index]]),
                score,
                looks[index].box(pose),
                looks[index].view,
                self._confidence(score, turns),
                looks[index].upright_box(pose),
            )
            for index, pose, score in rows
        ]
