"""A baseline for one part at any pose: OpenCV's generalised Hough transform (Guil 1999)."""

from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.picture import Array, Pose

_THRESHOLD_DECAY, _MIN_THRESHOLD = 0.75, 0.02  # thresholds are relative to `self_votes`


@dataclass(frozen=True)
class Hough:
    """Finds the one instance of a template that an image is known to hold.

    OpenCV's thresholds are vote counts, so they are set relative to the votes that the template
    gets in itself. They start high, where the search is fast, and fall until it finds something.

    template : uint8 (h, w), with the part's bounding box centred
    scales : the smallest and the largest scale to search
    reduction : the factor by which both images are shrunk. The time grows at least with the square
        of the number of edge points.
    levels : the size of the feature table, which also sets the step between angles
    canny : the upper threshold of the Canny edge detector
    """

    template: Array
    scales: tuple[float, float]
    reduction: float
    levels: int
    canny: int

    def find(self, scene: Array, self_votes: Array) -> Pose | None:
        """The centre and angle with most votes in a grey image, or None. The sides are left 0."""
        threshold = 1.0
        while threshold > _MIN_THRESHOLD:
            positions, votes = self._detect(scene, self.scales, threshold * self_votes)
            if positions is not None:
                x, y, _, clockwise = positions[0][votes[0][:, 0].argmax()].tolist()
                return Pose(x * self.reduction, y * self.reduction, 0, 0, -clockwise % 360)
            threshold *= _THRESHOLD_DECAY
        return None

    def self_votes(self) -> Array:
        """(3,): the votes for position, scale and angle when the template is sought in itself."""
        votes = self._detect(self.template, (0.99, 1.01), np.full(3, 20))[1]
        return votes[0].max(axis=0)

    def _detect(
        self, scene: Array, scales: tuple[float, float], min_votes: Array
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
        position, scale, angle = np.maximum(min_votes * (0.1, 0.3, 1), 1).astype(int).tolist()
        hough.setPosThresh(position)
        hough.setScaleThresh(scale)
        hough.setAngleThresh(angle)
        hough.setTemplate(self._reduced(self.template))
        return hough.detect(self._reduced(scene))

    def _reduced(self, grey: Array) -> Array:
        factor = 1 / self.reduction
        return cv2.resize(grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
