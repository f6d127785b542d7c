"""The holistic paper's baseline: a kernel density on images centred on their centre of gravity."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import cv2
import numpy as np
from scipy.special import logsumexp

from coilbench.checks.settings import Between, Positive
from coilbench.compute.parallel import thread_map
from coilbench.models.base import ranked_detection
from coilbench.models.calibration import STORED_NEARNESS, Nearness
from coilbench.models.scene.estimator import SceneModel
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Detection, Picture, Pose, rotation_matrix
from coilbench.vision.warping import warp_window


@dataclass(eq=False, repr=False, kw_only=True)
class KernelDensity(SceneModel):
    """Gaussian kernels around the derotated, centred training images. There is no scale search.

    The window is as large as the training images and has `side` × `side` cells. The kernels'
    variance is that of a training image about its nearest neighbour in the class. The score is
    the log of the class's density, up to a constant.
    """

    side: Annotated[int, Between(4, 128)] = 32
    angles: Annotated[int, Between(2, 360)] = 36
    variance_floor: Positive = 1.0

    prediction_settings = ("rotation",)
    stored_as = "coilbench/kernel-density"
    state: ClassVar[State] = {
        **SceneModel.state,
        "window": Stored(float),
        "variance": Stored(float),
        "prototypes": Stored(np.float32, ("examples", "cells")),
        "codes": Stored(np.integer, ("examples",), "classes"),
        "nearness": STORED_NEARNESS,
    }

    def chosen(self) -> dict[str, Any]:
        return {"window": self.window_, "variance": self.variance_}

    def calibrate(self) -> None:
        """Learn the confidence from the prototypes."""

        def measure(views: Array) -> Array:
            return _squared_distances(self.prototypes_, self.prototypes_[views])[:, None]

        self.nearness_ = vars(Nearness.learn(measure, self.codes_, None, self.n_jobs))

    def _learn(self, pictures: list[Picture], codes: Array) -> None:
        self.window_ = float(np.median([min(picture.grey.shape) for picture in pictures]))

        def vector(picture: Picture) -> Array:
            return self._vector(picture, _centre(picture), self._angle(picture, training=True) or 0)

        self.prototypes_ = np.array(thread_map(vector, pictures, self.n_jobs))
        self.codes_ = codes
        nearest = []
        for indices in self._by_class(codes):
            distances = _squared_distances(self.prototypes_[indices], self.prototypes_[indices])
            nearest += np.sort(distances, axis=1)[:, 1:2].ravel().tolist()
        self.variance_ = max(float(np.mean(nearest or 0)) / self.side**2, self.variance_floor)
        self.calibrate()

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        centre, known = _centre(picture), self._angle(picture)
        angles = np.arange(self.angles) * 360 / self.angles if known is None else [known]
        vectors = np.array([self._vector(picture, centre, angle) for angle in angles])
        distances = _squared_distances(vectors, self.prototypes_)
        terms = -distances / (2 * self.variance_)
        by_class = self._by_class(self.codes_)
        scores = np.array([logsumexp(terms[:, c], axis=1) - np.log(len(c)) for c in by_class])
        code, turn_index = np.unravel_index(scores.argmax(), scores.shape)
        view = by_class[code][terms[turn_index, by_class[code]].argmax()]
        pose = Pose(*centre, self.window_, self.window_, float(angles[turn_index]))
        best = scores.max(axis=1)
        ranked = np.argsort(-best, kind="stable")[:top]
        nearest = distances.min(axis=0)[:, None, None]
        (confidences,) = Nearness(**self.nearness_).confidences(nearest, self.codes_, ranked[None])
        labels = self.classes_[ranked]
        return [ranked_detection(labels, best[ranked], confidences, pose=pose, view=int(view))]

    def _vector(self, picture: Picture, centre: tuple[float, float], angle: float) -> Array:
        axes = rotation_matrix(angle) * self.window_ / self.side
        return warp_window(_shown(picture), centre, axes, self.side, fill=0).ravel()


def _shown(picture: Picture) -> Array:
    """The greys, black where they are hidden."""
    return picture.grey if picture.visible is None else picture.grey * (picture.alpha != 0)


def _centre(picture: Picture) -> tuple[float, float]:
    """The centre of gravity of the grey values, or the middle of a black picture."""
    moments = cv2.moments(_shown(picture))
    if not moments["m00"]:
        return picture.grey.shape[1] / 2, picture.grey.shape[0] / 2
    return moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5


def _squared_distances(first: Array, second: Array) -> Array:
    squares = [np.einsum("ij,ij->i", vectors, vectors) for vectors in (first, second)]
    return np.maximum(squares[0][:, None] + squares[1] - 2 * first @ second.T, 0).astype(float)
