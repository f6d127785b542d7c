"""The robust holistic model as an estimator."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coilbench.errors import UserError, some
from coilbench.models.robust.clutter import SHAPE, clutter
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.learn import Learner
from coilbench.models.robust.references import Reference
from coilbench.models.robust.scan_level import window_covariance
from coilbench.models.robust.search import Search
from coilbench.models.robust.settings import Settings
from coilbench.models.robust.templates import distinct
from coilbench.models.robust.training_scene import TrainingScene
from coilbench.models.scene.estimator import ScaleSearchModel
from coilbench.parallel import thread_map
from coilbench.picture import Array, Detection, Picture
from coilbench.segment import class_masks

_CLUTTER_SCENES = 24
_RIVALS = 32  # scenes of other classes, which show what is only clutter
_MOST_SCENES = 400  # of one class; more add time and memory, and little else

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False, kw_only=True)
class HolisticRobust(Settings, ScaleSearchModel):
    """Finds any number of known objects in clutter, at any place, size and angle.

    Training images may be views on a plain background, cut-outs with transparency, or cluttered
    scenes with one object each. An object is reported where its score reaches `threshold`, by
    default `threshold_margin` × the best score that the references reach in generated clutter.

    greys_, masks_ : uint8 (references, 120, 120)
    sizes_ : (references,), their girths in the training images
    thresholds_ : with the angle given, and with the angle searched
    """

    counts_objects = True
    prediction_settings = ("rotation", "threshold")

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
        self.sizes_ = np.array([reference.girth for reference in references])
        self.views_ = np.array([reference.view for reference in references])

        self._engine = Search(references, self.codes_, self.covariance_, self, self.n_jobs)
        self._engine.calibrate(scenes, rng, self.n_jobs)
        self.spreads_ = self._engine.spreads
        self.thresholds_ = [self._empty_level(scenes[: self.empty_scenes], a) for a in (0.0, None)]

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

    def _empty_level(self, scenes: list[Array], angle: float | None) -> float:
        """A high value of the best score in a scene of clutter: the mean plus two deviations."""
        girths = self._girths(self.scale_range, SHAPE)

        def best(grey: Array) -> float:
            return self._engine.candidates(SceneFeatures(grey, self), angle, girths).scores.max(
                initial=0
            )

        scores = thread_map(best, scenes, self.n_jobs, "Setting the threshold")
        return float(np.mean(scores) + 2 * np.std(scores))

    def _threshold(self, turns: bool) -> float:
        if self.threshold is not None:
            return self.threshold
        return self.threshold_margin * self.thresholds_[turns]

    def _girths(self, scales: Any, shape: tuple[int, ...]) -> Array:
        largest = max(shape)
        return np.clip(np.outer(self.sizes_, scales), min(self.least_size, largest), largest)

    def _references(self) -> list[Reference]:
        parts = self.greys_, self.masks_, self.sizes_.tolist(), self.views_.tolist()
        return [Reference(*each) for each in zip(*parts, strict=True)]

    def _prepare(self) -> Search:
        search = Search(self._references(), self.codes_, self.covariance_, self, self.n_jobs)
        search.spreads = self.spreads_
        return search

    def _find(self, picture: Picture, least: int, most: int | None) -> list[Detection]:
        search: Search = self._engine
        scene, angle = SceneFeatures(picture.grey, self), self._angle(picture)
        found = search.candidates(scene, angle, self._girths(self._scales(picture), scene.shape))
        objects = []
        for best in search.explain(scene, found, self._threshold(angle is None), least, most):
            reference = search.references[best.indices[0]]
            label = str(self.classes_[self.codes_[best.indices[0]]])
            box = reference.box(best.poses[0])
            objects.append(Detection(label, float(best.scores[0]), box, reference.view))
        return objects
