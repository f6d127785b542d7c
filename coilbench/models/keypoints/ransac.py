"""Geometric verification: fitting a similarity transform to a view's matches by RANSAC."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from coilbench.picture import Array, Pose

_MIN_SCALE, _MAX_SCALE = 0.1, 10  # a transform outside this range is degenerate


@dataclass(frozen=True)
class KeypointMatches:
    """Pairs of a training keypoint and a scene keypoint. Indexing selects some of the pairs.

    view_points, scene_points : (n, 2), the positions in the training view and in the scene
    views : (n,), the index of that training view
    """

    view_points: Array
    scene_points: Array
    views: Array

    def __getitem__(self, rows: Array) -> "KeypointMatches":
        return KeypointMatches(self.view_points[rows], self.scene_points[rows], self.views[rows])


@dataclass(frozen=True)
class SimilarityFit:
    """A similarity transform from one training view to the scene.

    transform : (2, 3)
    inliers : how many matches agree with it. Keypoints on the same pixel count once.
    residual : the inliers' mean reprojection error as a fraction of the tolerance, at most 1
    """

    view: int
    transform: Array
    inliers: int = 0
    residual: float = 0.0

    def map_points(self, points: Array) -> Array:
        """Map points (n, 2) from the view to the scene."""
        return points @ self.transform[:, :2].T + self.transform[:, 2]

    def map_pose(self, pose: Pose) -> Pose:
        """Map the object's pose from the view to the scene."""
        x, y = (self.transform @ (pose.x, pose.y, 1)).tolist()
        cos, sin = self.transform[0, :2]
        angle = pose.angle + math.degrees(math.atan2(sin, cos))
        return replace(pose.scaled(math.hypot(cos, sin)), x=x, y=y, angle=angle % 360)

    def errors(self, matches: KeypointMatches) -> Array:
        """Return (n,): each match's reprojection error, in pixels of the scene."""
        return np.linalg.norm(self.map_points(matches.view_points) - matches.scene_points, axis=1)


class RansacFitter:
    """Fits training views to one scene. It caches fits, as a search asks for many of them again.

    max_views : only this many views are tried, those with the most matches
    tolerance : the largest reprojection error of an inlier, in pixels
    """

    def __init__(self, max_views: int, tolerance: float) -> None:
        self.max_views, self.tolerance = max_views, tolerance
        self._cache: dict[tuple[int, bytes], SimilarityFit | None] = {}

    def best_fit(self, matches: KeypointMatches, min_inliers: int = 1) -> SimilarityFit | None:
        """Return the fit with the most inliers, or None if no view reaches `min_inliers`."""
        counts, best, to_beat = np.bincount(matches.views), None, min_inliers - 1
        for view in np.argsort(-counts, kind="stable")[: self.max_views].tolist():
            if counts[view] <= max(to_beat, 1):  # too few to win, or to define a transform
                break
            view_matches = matches[matches.views == view]
            if (key := (view, view_matches.scene_points.tobytes())) not in self._cache:
                self._cache[key] = self._fit(view, view_matches)
            if (fit := self._cache[key]) and fit.inliers > to_beat:
                best, to_beat = fit, fit.inliers
        return best

    def inlier_mask(self, fit: SimilarityFit, matches: KeypointMatches) -> Array:
        """Return bool (n,): the matches that belong to the fit's view and agree with it."""
        return (matches.views == fit.view) & (fit.errors(matches) <= self.tolerance)

    def _fit(self, view: int, matches: KeypointMatches) -> SimilarityFit | None:
        transform, is_inlier = cv2.estimateAffinePartial2D(
            matches.view_points, matches.scene_points, ransacReprojThreshold=self.tolerance
        )
        if transform is None or not _MIN_SCALE < math.hypot(*transform[0, :2]) < _MAX_SCALE:
            return None
        inliers, fit = matches[is_inlier.ravel() > 0], SimilarityFit(view, transform)
        ends = inliers.view_points, inliers.scene_points
        count = min(len(np.unique(np.rint(points), axis=0)) for points in ends)
        residual = min(float(fit.errors(inliers).mean()) / self.tolerance, 1)
        return replace(fit, inliers=count, residual=residual)
