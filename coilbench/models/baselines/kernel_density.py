"""The holistic paper's baseline: a kernel density on images centred on their centre of gravity."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import cv2
import numpy as np
from scipy.special import logsumexp

from coilbench.checks.settings import Between, Positive
from coilbench.compute.parallel import thread_map
from coilbench.models.base import ranked_detection
from coilbench.models.calibration import CALIBRATION, DistanceCalibration
from coilbench.models.scene.estimator import SceneModel
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Detection, Picture, Pose, rotation_matrix
from coilbench.vision.warping import warp_window


@dataclass(eq=False, repr=False, kw_only=True)
class KernelDensity(SceneModel):
    """Puts a Gaussian kernel on each training image, after centring and derotating it.

    It searches neither position nor scale. Each image is reduced to one square window around its
    centre of gravity, as wide as the training images' median shorter side. The kernels' variance is
    the mean squared difference between a training window and the nearest other one of its class.
    The score is the log of the class's density, up to a constant.

    side : the window is resampled to `side` × `side` pixels
    angles : the number of angles to try where the rotation is unknown
    variance_floor : the minimum variance, in squared grey levels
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
        "codes": Stored(np.integer, ("examples",), "classes", attribute="class_ids_"),
        **CALIBRATION,
    }

    def chosen(self) -> dict[str, Any]:
        return {"window": self.window_, "variance": self.variance_}

    def calibrate(self) -> None:
        """Fit the confidence on the prototypes."""

        def distances(views: Array) -> Array:
            return _squared_distances(self.prototypes_, self.prototypes_[views])[:, None]

        class_ids = self.class_ids_
        self.calibration_ = DistanceCalibration.fit_state(distances, class_ids, None, self.n_jobs)

    def _learn(self, pictures: list[Picture], class_ids: Array) -> None:
        self.window_ = float(np.median([min(picture.grey.shape) for picture in pictures]))

        def prototype(picture: Picture) -> Array:
            return self._windows(picture, [self._angle(picture, training=True) or 0])[1][0]

        self.prototypes_ = np.array(thread_map(prototype, pictures, self.n_jobs))
        self.class_ids_ = class_ids
        nearest = []
        for indices in self._by_class(class_ids):
            distances = _squared_distances(self.prototypes_[indices], self.prototypes_[indices])
            nearest += np.sort(distances, axis=1)[:, 1:2].ravel().tolist()
        self.variance_ = max(float(np.mean(nearest or 0)) / self.side**2, self.variance_floor)
        self.calibrate()

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        known = self._angle(picture)
        angles = np.arange(self.angles) * 360 / self.angles if known is None else [known]
        centre, windows = self._windows(picture, angles)
        distances = _squared_distances(windows, self.prototypes_)  # (angles, prototypes)
        log_kernels = -distances / (2 * self.variance_)
        by_class = self._by_class(self.class_ids_)
        scores = np.array([logsumexp(log_kernels[:, c], axis=1) - np.log(len(c)) for c in by_class])

        winner, angle_index = np.unravel_index(scores.argmax(), scores.shape)
        view = by_class[winner][log_kernels[angle_index, by_class[winner]].argmax()]
        pose = Pose(*centre, self.window_, self.window_, float(angles[angle_index]))
        best = scores.max(axis=1)
        ranked = np.argsort(-best, kind="stable")[:top]
        nearest = distances.min(axis=0)[:, None, None]
        calibration = DistanceCalibration(**self.calibration_)
        (confidences,) = calibration.confidences(nearest, self.class_ids_, ranked[None])
        labels = self.classes_[ranked]
        return [ranked_detection(labels, best[ranked], confidences, pose=pose, view=int(view))]

    def _windows(self, picture: Picture, angles: Any) -> tuple[tuple[float, float], Array]:
        """The centre of gravity, and the window around it at each angle (angles, side²).

        Transparent pixels count as black.
        """
        grey = picture.grey if picture.alpha is None else picture.grey * (picture.alpha != 0)
        centre = _centre_of_gravity(grey)
        all_axes = (rotation_matrix(angle) * self.window_ / self.side for angle in angles)
        windows = [warp_window(grey, centre, axes, self.side, fill=0).ravel() for axes in all_axes]
        return centre, np.array(windows)


def _centre_of_gravity(grey: Array) -> tuple[float, float]:
    """The centroid (x, y) of the grey values, or the middle of a black image."""
    moments = cv2.moments(grey)
    if not moments["m00"]:
        return grey.shape[1] / 2, grey.shape[0] / 2
    return moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5


def _squared_distances(first: Array, second: Array) -> Array:
    squares = [np.einsum("ij,ij->i", vectors, vectors) for vectors in (first, second)]
    return np.maximum(squares[0][:, None] + squares[1] - 2 * first @ second.T, 0).astype(float)
