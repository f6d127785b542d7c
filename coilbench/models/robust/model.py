"""The robust holistic model as an estimator."""

import logging
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from coilbench.errors import UserError, some
from coilbench.models.calibration import relative
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.learn import Learner
from coilbench.models.robust.references import FRAME, Reference
from coilbench.models.robust.scan_level import window_covariance
from coilbench.models.robust.search import Candidates, Search
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import distinct
from coilbench.models.robust.training_scene import TrainingScene
from coilbench.models.scene.clutter import clutter
from coilbench.models.scene.estimator import ScaleSearchModel
from coilbench.models.state import State, Stored
from coilbench.parallel import thread_map
from coilbench.picture import Array, Detection, Picture
from coilbench.segment import class_masks

_CLUTTER_SCENES = 24
_RIVALS = 32  # scenes of other classes, which show what is only clutter
_MOST_SCENES = 400  # of one class; more add time and memory, and little else
_MIDPOINT, _STEEPNESS = 1.3, 9.0  # of the confidence; chosen on validation scenes
_BACKGROUND_QUANTILE, _BACKGROUND_MARGIN = 0.9, 1.1

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False, kw_only=True)
class HolisticRobust(Settings, ScaleSearchModel):
    """Finds any number of known objects in clutter, at any place, size and angle.

    Training images may be views on a plain background, cut-outs with transparency, or cluttered
    scenes with one object each or with boxes. The usual threshold is a score of `threshold`, by
    default `threshold_margin` × `chance_`.

    girths_ : the references', in the training images
    chance_ : the best score that the references reach in generated clutter and in backgrounds,
        with the angle given and with the angle searched
    """

    counts_objects = True
    prediction_settings = ("rotation", "threshold")
    stored_as = "coilbench/holistic-robust"
    state: ClassVar[State] = {
        **ScaleSearchModel.state,
        "codes": Stored(np.integer, ("references",), "classes", grouped=True),
        "greys": Stored(np.uint8, ("references", FRAME, FRAME)),
        "masks": Stored(np.uint8, ("references", FRAME, FRAME)),
        "girths": Stored(np.floating, ("references",)),
        "views": Stored(np.integer, ("references",), "examples"),
        "spreads": Stored(np.floating, (2, "references")),
        "covariance": Stored(np.floating, ("window", "window")),
        "chance": Stored(np.floating, (2,)),
        "learning": Stored(list),
    }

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

    def _learn(self, pictures: list[Picture], codes: Array) -> None:
        if len(self.contrast_sigmas) != 3:
            raise UserError(
                "model.contrast_sigmas must be three numbers: inner, outer and pooling."
            )
        rng = np.random.default_rng(self.random_state)
        scenes = [clutter(rng) for _ in range(max(_CLUTTER_SCENES, self.empty_scenes))]
        self.covariance_ = window_covariance(scenes, self)
        learnt = thread_map(
            lambda code: self._learn_class(code, pictures, codes),
            range(len(self.classes_)),
            self.n_jobs,
            "Learning classes",
        )
        self.learning_ = [record for _, record in learnt]
        if failed := [repr(record["class"]) for found, record in learnt if not found]:
            raise UserError(
                f"Could not learn the class {some(failed)}: no object recurs in its images, and "
                "none stands out from a plain background.\nAdd a view of it on a plain background "
                "or as a cut-out, or more scenes that show it large and from the same side."
            )
        references = [reference for found, _ in learnt for reference in found]
        self.codes_ = np.repeat(np.arange(len(learnt)), [len(found) for found, _ in learnt])
        self.greys_ = np.array([reference.grey for reference in references])
        self.masks_ = np.array([reference.mask for reference in references])
        self.girths_ = np.array([reference.girth for reference in references])
        self.views_ = np.array([reference.view for reference in references])

        self._engine = Search(references, self.codes_, self.covariance_, self, self.n_jobs)
        self._engine.calibrate(scenes, rng, self.n_jobs)
        self.spreads_ = self._engine.spreads
        scores = self._best_scores(
            [Picture(s, zoom=self.zoom_) for s in scenes[: self.empty_scenes]]
        )
        self.chance_ = scores.mean(axis=1) + 2 * scores.std(axis=1)

    def _learn_backgrounds(self, backgrounds: list[Picture]) -> None:
        """Lift the threshold above nearly all of their scores; a few may hide an object."""
        high = np.quantile(self._best_scores(backgrounds), _BACKGROUND_QUANTILE, axis=1)
        self.chance_ = np.maximum(self.chance_, high * _BACKGROUND_MARGIN / _MIDPOINT)

    def _learn_class(
        self, code: int, pictures: list[Picture], codes: Array
    ) -> tuple[list[Reference], dict[str, Any]]:
        """A class's references, and a row for the report."""
        own = np.flatnonzero(codes == code).tolist()
        masks = dict(zip(own, class_masks([pictures[index] for index in own]), strict=True))
        views = [
            Reference.of_view(pictures[i], mask, self._angle(pictures[i], training=True) or 0, i)
            for i, mask in masks.items()
            if mask is not None
        ]
        references, percent = distinct(views, self), None
        if len(views) >= len(own) / 2:
            self._note_unused(code, len(views), len(own))
        else:
            scenes = [index for index, mask in masks.items() if mask is None]
            learner = self._learner(code, pictures, scenes, np.flatnonzero(codes != code))
            found, percent = learner.learn(references), 100 * learner.located()
            if found and learner.convinced():
                # Scenes show an object at many girths. Their upper end counts as its girth.
                girth = float(np.quantile([reference.girth for reference in found], 0.9))
                references += [replace(reference, girth=girth) for reference in found]
            message = "%s: %d references, found in %.0f %% of its scenes"
            log.info(message, self.classes_[code], len(references), percent)
        return references, {
            "class": str(self.classes_[code]),
            "images": len(own),
            "plain_views": len(views),
            "references": len(references),
            "percent_of_scenes_located": percent,
        }

    def _learner(
        self, code: int, pictures: list[Picture], own: list[int], others: Array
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

    def _best_scores(self, empty: list[Picture]) -> Array:
        """(2, n): the best score in each picture, with objects upright and at any angle."""

        def best(picture: Picture) -> list[float]:
            scene, girths = SceneFeatures(picture.grey, self), self._girths(picture)
            found = (self._engine.candidates(scene, angle, girths) for angle in (0.0, None))
            return [each.scores.max(initial=0) for each in found]

        return np.transpose(thread_map(best, empty, self.n_jobs, "Setting the threshold"))

    def _confidence(self, score: float, turns: bool) -> float:
        if self.threshold is not None:  # one score must then be one confidence in every image
            turns = self.rotation == "search"
        return relative(score, _MIDPOINT * float(self.chance_[int(turns)]), _STEEPNESS)

    def _threshold(self, turns: bool) -> float:
        if self.threshold is not None:
            return self.threshold
        return self.threshold_margin * float(self.chance_[int(turns)])

    def _girths(self, picture: Picture) -> Array:
        """(references, 2): the least and the greatest to search for."""
        largest, girths = max(picture.grey.shape), np.outer(self.girths_, self._scales(picture))
        return np.clip(girths, min(self.least_size, largest), largest)

    def _references(self) -> list[Reference]:
        parts = self.greys_, self.masks_, self.girths_.tolist(), self.views_.tolist()
        return [Reference(*each) for each in zip(*parts, strict=True)]

    def _prepare(self) -> Search:
        search = Search(self._references(), self.codes_, self.covariance_, self, self.n_jobs)
        search.spreads = self.spreads_
        return search

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        search: Search = self._engine
        scene, angle = SceneFeatures(picture.grey, self), self._angle(picture)
        girths, objects = self._girths(picture), []
        for best in search.explain(scene, search.candidates(scene, angle, girths)):
            others = search.rivals(scene, angle, girths, best)[: top - 1] if top > 1 else []
            found, *rivals = (
                self._detection(h, best.scores[0], angle is None) for h in [best, *others]
            )
            objects.append(replace(found, rivals=tuple(rivals)))
        return objects

    def _detection(self, hypothesis: Candidates, highest: float, turns: bool) -> Detection:
        index, pose = hypothesis.indices[0], hypothesis.poses[0]
        reference, score = self._engine.references[index], float(min(hypothesis.scores[0], highest))
        return Detection(
            str(self.classes_[self.codes_[index]]),
            score,
            reference.box(pose),
            reference.view,
            self._confidence(score, turns),
            reference.upright_box(pose),
        )
