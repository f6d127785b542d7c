"""A rival for one part at any angle and size: OpenCV's generalised Hough transform (Guil 1999)."""

from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Pose

_FALL, _LEAST_SHARE = 0.75, 0.02


@dataclass(frozen=True)
class Hough:
    """Its thresholds are vote counts, so they are set as shares of the template's votes for itself.
    They start high, where it is quick, and fall until it finds the one part that is there.

    template : uint8 (h, w), with the part's box in the middle
    scales : the least and the greatest
    reduction : of both images; its time grows with the square of the edge points, or faster
    levels : of its table of features
    canny : the higher threshold of its edges
    """

    template: Array
    scales: tuple[float, float]
    reduction: float
    levels: int
    canny: int

    def find(self, scene: Array, own_votes: Array) -> Pose | None:
        """The centre and the angle of the fit with most votes."""
        share = 1.0
        while share > _LEAST_SHARE:
            places, votes = self._detect(scene, self.scales, share * own_votes)
            if places is not None:
                x, y, _, clockwise = places[0][votes[0][:, 0].argmax()].tolist()
                return Pose(x * self.reduction, y * self.reduction, 0, 0, -clockwise % 360)
            share *= _FALL
        return None

    def own_votes(self) -> Array:
        """(3,): for the position, the scale and the angle."""
        votes = self._detect(self.template, (0.99, 1.01), np.full(3, 20))[1]
        return votes[0].max(axis=0)

    def _detect(
        self, scene: Array, scales: tuple[float, float], least: Array
    ) -> tuple[Array, Array]:
        hough = cv2.createGeneralizedHoughGuil()
        hough.setCannyLowThresh(self.canny // 2)
        hough.setCannyHighThresh(self.canny)
        hough.setLevels(self.levels)
        hough.setAngleEpsilon(360 / self.levels)
        hough.setAngleStep(360 / self.levels)
        hough.setMinScale(scales[0])
        hough.setMaxScale(scales[1])
        hough.setScaleStep(0.05)
        hough.setDp(2)
        hough.setMinDist(10)
        position, scale, angle = np.maximum(least * (0.1, 0.3, 1), 1).astype(int).tolist()
        hough.setPosThresh(position)
        hough.setScaleThresh(scale)
        hough.setAngleThresh(angle)
        hough.setTemplate(self._reduced(self.template))
        return hough.detect(self._reduced(scene))

    def _reduced(self, grey: Array) -> Array:
        factor = 1 / self.reduction
        return cv2.resize(grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
