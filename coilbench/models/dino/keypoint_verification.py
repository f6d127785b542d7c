"""The keypoint cue: whether a view's texture, such as print, recurs under one homography."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from coilbench.models.dino.rgba import NEUTRAL_GREY
from coilbench.models.state import State, Stored
from coilbench.picture import Array
from coilbench.vision import sift
from coilbench.vision.boxes import bounding_box, box_areas, box_centres, box_sizes
from coilbench.vision.resizing import rescale, resize

# Extraction
_VIEW_SIDE, _SCENE_SIDE = 400, 640  # the longer side, in pixels, at which SIFT runs,
_MAX_UPSCALE = 1.5  # unless the image would be enlarged by more than this
_MAX_VIEW_KEYPOINTS, _MAX_SCENE_KEYPOINTS = 600, 1500
_CONTRAST_THRESHOLD = 0.02  # half of OpenCV's default, which keeps weaker keypoints too
_VIEW_MARGIN = 16  # pixels of padding around a view, so that keypoints on its outline survive

# Matching
_TREES, _CHECKS, _NEIGHBOURS = 4, 48, 8  # of FLANN's search; see `DescriptorIndex`
_RATIO = 0.85  # of the ratio test, on distances
_BOX_RADIUS = 0.65  # a keypoint is near a box within this fraction of its sides from its centre

# Homographies
_MIN_MATCHES = 6  # with fewer, none is fitted
_RANSAC_ITERATIONS = 300
_MAX_DEPTH_RATIO = 2.5  # between the object's furthest and nearest points, which limits its tilt

# Proposing boxes
_PROPOSED_VIEWS = 6  # only this many views are tried, those with the most matches
_PROPOSAL_TOLERANCE = 6.0  # RANSAC's threshold, in pixels of the resized scene
_MIN_PROPOSAL_INLIERS = 10

# Verifying a box
_TOLERANCE = 0.03  # RANSAC's threshold, as a fraction of the square root of the box's area,
_MIN_TOLERANCE = 2.0  # and its least value in pixels
_MIN_AREA_RATIO, _MAX_AREA_RATIO = 0.15, 8  # of the warped view's box to the verified one

# Correlating fine detail
_MIN_DETAIL_INLIERS, _MIN_DETAIL_PIXELS = 8, 50  # with fewer, the correlation is not measured
_DETAIL_SIGMAS = 0.8, 4  # of the difference of Gaussians, in pixels of the thumbnail
_LOOK_ALIKE_CORRELATION = 0.17  # what a similar pack reaches; it is subtracted


class HomographyFit(NamedTuple):
    """A view's fit to a scene. The defaults mean that there is none.

    inliers : how many matches agree with the homography
    distinctive : how many of those also pass the ratio test against all other classes
    homography : (3, 3), from the view's pixels to the scene's
    """

    inliers: int = 0
    distinctive: int = 0
    homography: Array = np.eye(3)


@dataclass
class GalleryKeypoints:
    """The keypoints of all the views. `index` is None if there are too few to search.

    views : (n,), each keypoint's view, in rising order
    points, descriptors : as in `SiftFeatures`, in the pixels of that view
    """

    views: Array
    points: Array
    descriptors: Array

    state: ClassVar[State] = {
        "views": Stored(np.integer, ("keypoints",), "examples"),
        "points": Stored(np.float32, ("keypoints", 2)),
        "descriptors": Stored(np.uint8, ("keypoints", sift.DESCRIPTOR_LENGTH)),
    }

    def __post_init__(self) -> None:
        self.vectors = sift.root_sift(self.descriptors)
        searchable = len(self.vectors) >= 2 * _NEIGHBOURS
        self.index = sift.DescriptorIndex(self.vectors, _TREES, seed=0) if searchable else None

    @classmethod
    def concatenate(cls, features: Sequence[sift.SiftFeatures]) -> "GalleryKeypoints":
        """Join the `view_keypoints` of each view."""
        views = np.repeat(np.arange(len(features)), [len(each.points) for each in features])
        return cls(views, *map(np.concatenate, zip(*features, strict=True)))


def view_keypoints(view: Array) -> sift.SiftFeatures:
    """Extract the keypoints that lie on the object in an RGBA view."""
    alpha = view[..., 3] / np.float32(255)
    grey = cv2.cvtColor(view, cv2.COLOR_RGBA2GRAY) * alpha + NEUTRAL_GREY * (1 - alpha)
    padded = np.pad(grey.astype(np.uint8), _VIEW_MARGIN, constant_values=NEUTRAL_GREY)
    zoom = min(_VIEW_SIDE / max(grey.shape), _MAX_UPSCALE)
    points, descriptors = _extract(padded, zoom, _MAX_VIEW_KEYPOINTS)
    x, y = points.astype(int).T
    on_object = np.pad(alpha, _VIEW_MARGIN)[y, x] > 0.5
    return sift.SiftFeatures(points[on_object] - _VIEW_MARGIN, descriptors[on_object])


def _extract(grey: Array, zoom: float, max_keypoints: int) -> sift.SiftFeatures:
    """Run SIFT on the image rescaled by `zoom`, and return points in the original's pixels."""
    points, descriptors = sift.extract_sift(rescale(grey, zoom), _CONTRAST_THRESHOLD, max_keypoints)
    return sift.SiftFeatures(points / np.float32(zoom), descriptors)


class KeypointVerifier:
    """Matches the keypoints of one RGB scene with the gallery's, and fits homographies to them.

    known : the gallery's keypoints, which must have an index
    class_ids, hulls : of each view, as in `Gallery`

    For each scene keypoint, `nearest` is the index of the nearest known keypoint. `matched_views`
    and `matched_classes` are that one's view and class, or -1 if it fails the ratio test.
    """

    def __init__(
        self, pixels: Array, known: GalleryKeypoints, class_ids: Array, hulls: Array
    ) -> None:
        assert known.index
        self.known, self.class_ids, self.hulls = known, class_ids, hulls
        self.zoom = min(_SCENE_SIDE / max(pixels.shape[:2]), _MAX_UPSCALE)
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        self.points, descriptors = _extract(grey, self.zoom, _MAX_SCENE_KEYPOINTS)
        self.vectors = sift.root_sift(descriptors)
        neighbours, squared = known.index.search(self.vectors, _NEIGHBOURS, _CHECKS)
        views, self.nearest = known.views[neighbours], neighbours[:, 0]
        # If all the neighbours are of one class, any other class is at least as far as the last.
        other = np.minimum(sift.other_class_distances(squared, class_ids[views]), squared[:, -1])
        passes = squared[:, 0] < _RATIO**2 * other
        self.matched_views = np.where(passes, views[:, 0], -1)
        self.matched_classes = np.where(passes, class_ids[views[:, 0]], -1)

    def match_counts(self, box: Array, classes: int) -> Array:
        """Return (classes,): how many keypoints in or near a box match each class."""
        return np.bincount(self.matched_classes[self._near(box)] + 1, minlength=classes + 1)[1:]

    def proposals(self) -> list[tuple[int, Array]]:
        """Find views by their keypoints alone. Returns each one's index and its box (4,)."""
        counts, found = np.bincount(self.matched_views + 1)[1:], []
        for view in np.argsort(-counts, kind="stable")[:_PROPOSED_VIEWS].tolist():
            matched, hull = self.matched_views == view, self.hulls[view]
            source, target = self.known.points[self.nearest[matched]], self.points[matched]
            tolerance = _PROPOSAL_TOLERANCE / self.zoom
            homography, inliers = _fit_homography(source, target, tolerance, hull)
            if len(inliers) >= _MIN_PROPOSAL_INLIERS:
                found.append((view, bounding_box(warp_points(hull, homography))))
        return found

    def fit_view(self, view: int, box: Array) -> HomographyFit:
        """Match one view afresh with the keypoints in or near a box, and fit a homography."""
        in_view = slice(*np.searchsorted(self.known.views, (view, view + 1)))
        points, vectors = self.known.points[in_view], self.known.vectors[in_view]
        near, hull, area = np.flatnonzero(self._near(box)), self.hulls[view], box_areas(box)
        if min(len(points), len(near)) < _MIN_MATCHES:
            return HomographyFit()
        known_ids, scene_ids = sift.mutual_matches(vectors, self.vectors[near], _RATIO)
        scene_ids = near[scene_ids]
        source, target = points[known_ids], self.points[scene_ids]
        tolerance = max(_MIN_TOLERANCE, _TOLERANCE * float(area) ** 0.5)
        homography, inliers = _fit_homography(source, target, tolerance, hull)
        if not len(inliers):
            return HomographyFit()
        area_ratio = box_areas(bounding_box(warp_points(hull, homography))) / area
        if not _MIN_AREA_RATIO < area_ratio < _MAX_AREA_RATIO:
            return HomographyFit()
        distinctive = self.matched_classes[scene_ids[inliers]] == self.class_ids[view]
        return HomographyFit(len(inliers), int(distinctive.sum()), homography)

    def _near(self, box: Array) -> Array:
        return (np.abs(self.points - box_centres(box)) <= _BOX_RADIUS * box_sizes(box)).all(axis=1)


def _fit_homography(
    source: Array, target: Array, tolerance: float, hull: Array
) -> tuple[Array, Array]:
    """Return a homography by RANSAC, and the indices of its inliers, one for each pixel.

    There are no inliers if it would mirror or fold the object's `hull`, or tilt it too far.
    """
    no_fit = np.eye(3), np.zeros(0, int)
    if len(source) < _MIN_MATCHES:
        return no_fit
    homography, is_inlier = cv2.findHomography(
        source, target, cv2.USAC_FAST, tolerance, maxIters=_RANSAC_ITERATIONS
    )
    if homography is None:
        return no_fit
    depths = np.column_stack([hull, np.ones(len(hull))]) @ homography[2]
    if not (depths.min() > depths.max() / _MAX_DEPTH_RATIO and np.linalg.det(homography) > 0):
        return no_fit
    inliers = np.flatnonzero(is_inlier)
    for points in (source, target):
        inliers = inliers[np.unique(np.rint(points[inliers]) @ (1, 1j), return_index=True)[1]]
    return homography, inliers


def warp_points(points: Array, homography: Array) -> Array:
    """Map points (n, 2) through a homography (3, 3)."""
    return cv2.perspectiveTransform(points[None].astype(float), homography)[0]


def detail_correlation(thumbnail: Array, hull: Array, fit: HomographyFit, pixels: Array) -> float:
    """Warp the scene back onto a view, and correlate the fine detail of the two.

    thumbnail : the view as RGBA, at any size
    hull : (points, 2), of the object in the view's own pixels, from which `fit` maps
    pixels : the RGB scene

    Returns the correlation less that of a look-alike, or 0 if it cannot be measured.
    """
    if fit.inliers < _MIN_DETAIL_INLIERS:
        return 0.0
    size = np.array(thumbnail.shape[1::-1])
    step = hull.max(axis=0) / size / 2  # sample at twice the size and reduce, against aliasing
    to_view = np.vstack([np.column_stack([np.diag(step), step / 2 - 0.5]), (0, 0, 1)])
    scene, flags = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(scene, fit.homography @ to_view, 2 * size, flags=flags)
    warped = resize(warped, *size)
    opaque = cv2.erode(np.minimum(thumbnail[..., 3], warped[..., 3]), None, borderValue=0) > 250
    if opaque.sum() < _MIN_DETAIL_PIXELS:
        return 0.0
    covariance = np.cov(_band_pass(thumbnail)[opaque], _band_pass(warped)[opaque]) + 1
    correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    return float(correlation - _LOOK_ALIKE_CORRELATION)


def _band_pass(rgba: Array) -> Array:
    grey = cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY).astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in _DETAIL_SIGMAS)
    return fine - coarse
