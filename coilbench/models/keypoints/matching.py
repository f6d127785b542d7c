"""RootSIFT keypoints, and the similarity transform on which their matches agree."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from coilbench.picture import Array, Pose

_SCALES = (0.1, 10)  # a transform beyond these has collapsed


@dataclass(frozen=True)
class Matches:
    """Pairs of keypoints.

    trained, seen : (n, 2), in a training view and in the scene
    views : (n,), that view
    """

    trained: Array
    seen: Array
    views: Array

    def __getitem__(self, rows: Array) -> "Matches":
        return Matches(self.trained[rows], self.seen[rows], self.views[rows])


@dataclass(frozen=True)
class Fit:
    """A training view laid on the scene.

    transform : (2, 3)
    inliers : the matches that agree with it; points that coincide count once
    slack : their mean distance from where it puts them, as a share of the tolerance
    """

    view: int
    transform: Array
    inliers: int = 0
    slack: float = 0.0

    def moved(self, points: Array) -> Array:
        return points @ self.transform[:, :2].T + self.transform[:, 2]

    def pose(self, box: Pose) -> Pose:
        """Of the view's box."""
        x, y = (self.transform @ (box.x, box.y, 1)).tolist()
        cos, sin = self.transform[0, :2]
        angle = box.angle + math.degrees(math.atan2(sin, cos))
        return replace(box.scaled(math.hypot(cos, sin)), x=x, y=y, angle=angle % 360)


def sift(grey: Array, contrast_threshold: float) -> tuple[Array, Array]:
    """Points (n, 2) and uint8 descriptors (n, 128)."""
    detector = cv2.SIFT_create(contrastThreshold=contrast_threshold)
    keypoints, descriptors = detector.detectAndCompute(grey, None)
    if not keypoints:
        return np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8)
    return cv2.KeyPoint_convert(keypoints) + 0.25, descriptors.astype(np.uint8)


def root_sift(descriptors: Array) -> Array:
    """RootSIFT: Euclidean distances between these are Hellinger distances."""
    values = descriptors.astype(np.float32)
    return np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))


class Fitter:
    """Fits views to one scene's matches by RANSAC, each set of matches only once.

    views : those with most matches, which alone are tried
    """

    def __init__(self, views: int, tolerance: float) -> None:
        self.views, self.tolerance = views, tolerance
        self._fits: dict[tuple[int, bytes], Fit | None] = {}

    def best(self, matches: Matches, least: int = 1) -> Fit | None:
        """The fit with most inliers, if it has the `least`."""
        votes, best, most = np.bincount(matches.views), None, least - 1
        for view in np.argsort(-votes, kind="stable")[: self.views].tolist():
            if votes[view] <= max(most, 1):
                break
            own = matches[matches.views == view]
            if (key := (view, own.seen.tobytes())) not in self._fits:
                self._fits[key] = self._fit(view, own)
            if (fit := self._fits[key]) and fit.inliers > most:
                best, most = fit, fit.inliers
        return best

    def agreeing(self, fit: Fit, matches: Matches) -> Array:
        """bool (n,): the matches of the fit's view that lie where it puts them."""
        offsets = np.linalg.norm(fit.moved(matches.trained) - matches.seen, axis=1)
        return (matches.views == fit.view) & (offsets <= self.tolerance)

    def _fit(self, view: int, own: Matches) -> Fit | None:
        transform, inliers = cv2.estimateAffinePartial2D(
            own.trained, own.seen, ransacReprojThreshold=self.tolerance
        )
        if transform is None or not _SCALES[0] < math.hypot(*transform[0, :2]) < _SCALES[1]:
            return None
        kept, fit = own[inliers.ravel() > 0], Fit(view, transform)
        count = min(len(np.unique(np.rint(each), axis=0)) for each in (kept.trained, kept.seen))
        offset = np.linalg.norm(fit.moved(kept.trained) - kept.seen, axis=1).mean()
        return replace(fit, inliers=count, slack=min(float(offset) / self.tolerance, 1))
