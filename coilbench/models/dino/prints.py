"""The keypoint cue: whether the print on a view recurs in a box, under one homography."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from coilbench.models.dino.crops import GREY
from coilbench.models.keypoints.matching import root_sift
from coilbench.models.state import State, Stored
from coilbench.picture import Array
from coilbench.vision.boxes import bounding_box, box_areas, box_sizes
from coilbench.vision.resizing import resize

_VIEW_SIDE, _SCENE_SIDE, _MOST_ENLARGED = 400, 640, 1.5
_MOST_OF_A_VIEW, _MOST_OF_A_SCENE = 600, 1500
_CONTRAST = 0.02
_MARGIN = 16
_RATIO = 0.85
_LEAST_MATCHES = 6
_TOLERANCE = 0.03  # of the box's girth
_KD_TREES, _CHECKS, _NEIGHBOURS = {"algorithm": 1, "trees": 4}, {"checks": 48}, 8
_SIGHTED_VIEWS, _LEAST_SIGHTED = 6, 10
_LEAST_OVERLAID, _USUAL_OVERLAY = 8, 0.17  # inliers; the correlation that a like pack reaches
_SIGHTING_TOLERANCE = 6.0  # pixels

STATE: State = {
    "views": Stored(np.integer, ("keypoints",), "examples"),
    "points": Stored(np.float32, ("keypoints", 2)),
    "descriptors": Stored(np.uint8, ("keypoints", 128)),
}


class Keypoints(NamedTuple):
    """points : (n, 2), in pixels
    descriptors : (n, 128)
    """

    points: Array
    descriptors: Array


class Agreement(NamedTuple):
    """inliers : the matches that agree on `warp`, a homography from the view to the scene
    telling : those of them that no other class would explain as well
    """

    inliers: int = 0
    telling: int = 0
    warp: Array = np.eye(3)


def of_view(view: Array) -> Keypoints:
    """Those on the object in an RGBA view."""
    alpha = view[..., 3] / np.float32(255)
    grey = (cv2.cvtColor(view, cv2.COLOR_RGBA2GRAY) * alpha + GREY * (1 - alpha)).astype(np.uint8)
    zoom = min(_VIEW_SIDE / max(grey.shape), _MOST_ENLARGED)
    padded = np.pad(grey, _MARGIN, constant_values=GREY)
    points, descriptors = _sift(padded, zoom, _MOST_OF_A_VIEW)
    own = np.pad(alpha, _MARGIN)[points[:, 1].astype(int), points[:, 0].astype(int)] > 0.5
    return Keypoints(points[own] - _MARGIN, descriptors[own])


def _sift(grey: Array, zoom: float, most: int) -> Keypoints:
    sized = resize(grey, round(grey.shape[1] * zoom), round(len(grey) * zoom))
    detector = cv2.SIFT_create(most, contrastThreshold=_CONTRAST)
    found, descriptors = detector.detectAndCompute(sized, None)
    if not found:
        return Keypoints(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8))
    points = cv2.KeyPoint_convert(found)
    return Keypoints(points / np.float32(zoom), descriptors.astype(np.uint8))


@dataclass
class Prints:
    """The keypoints of all the views, in the arrays of `STATE`."""

    views: Array
    points: Array
    descriptors: Array

    @classmethod
    def of(cls, each: Sequence[Keypoints]) -> "Prints":
        views = np.repeat(np.arange(len(each)), [len(found.points) for found in each])
        return cls(views, *map(np.concatenate, zip(*each, strict=True)))

    def __post_init__(self) -> None:
        self.vectors = root_sift(self.descriptors)  # which FLANN does not keep alive itself
        self.index = None
        if len(self.vectors) >= 2 * _NEIGHBOURS:
            cv2.setRNGSeed(0)
            self.index = cv2.flann.Index(self.vectors, _KD_TREES)

    def of_view(self, view: int) -> slice:
        return slice(*np.searchsorted(self.views, (view, view + 1)))


class ScenePrint:
    """A scene's keypoints, set against the known ones.

    codes : each view's class
    outlines : (views, points, 2), of the object in each view
    votes : for each of the scene's keypoints, the known one that is clearly nearer than any of
        another class, or -1
    """

    def __init__(self, pixels: Array, known: Prints, codes: Array, outlines: Array) -> None:
        self.known, self.outlines = known, outlines
        self.zoom = min(_SCENE_SIDE / max(pixels.shape[:2]), _MOST_ENLARGED)
        points, descriptors = _sift(
            cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), self.zoom, _MOST_OF_A_SCENE
        )
        self.points, self.vectors = points, root_sift(descriptors)
        self.votes = np.full(len(points), -1)
        if len(points) and known.index is not None:
            nearest, distances = known.index.knnSearch(self.vectors, _NEIGHBOURS, params=_CHECKS)
            classes = codes[known.views[nearest]]
            rival = np.where(classes == classes[:, :1], distances[:, -1:], distances).min(axis=1)
            self.votes = np.where(distances[:, 0] < _RATIO**2 * rival, nearest[:, 0], -1)
        self.voted = np.where(self.votes >= 0, codes[known.views[self.votes]], -1)

    def tally(self, box: Array, classes: int) -> Array:
        """(classes,): the votes in a box or near it."""
        return np.bincount(self.voted[self._near(box)] + 1, minlength=classes + 1)[1:]

    def sightings(self) -> list[tuple[int, Array]]:
        """A view and its box, for those of the most voted views whose votes agree."""
        views = np.where(self.votes >= 0, self.known.views[self.votes], -1)
        counts, found = np.bincount(views + 1)[1:], []
        for view in np.argsort(-counts, kind="stable")[:_SIGHTED_VIEWS]:
            own, outline = views == view, self.outlines[view]
            start = self.known.points[self.votes[own]]
            warp, agree = _homography(
                start, self.points[own], _SIGHTING_TOLERANCE / self.zoom, outline
            )
            if len(agree) >= _LEAST_SIGHTED:
                found.append((int(view), bounding_box(warped(outline, warp))))
        return found

    def agreement(self, view: int, code: int, box: Array) -> Agreement:
        """Of one view with the keypoints in a box or near it."""
        own, near, outline = (
            self.known.of_view(view),
            np.flatnonzero(self._near(box)),
            self.outlines[view],
        )
        if min(own.stop - own.start, len(near)) < _LEAST_MATCHES:
            return Agreement()
        ours, theirs = _matched(self.known.vectors[own] @ self.vectors[near].T)
        start, end = self.known.points[own][ours], self.points[near[theirs]]
        warp, agree = _homography(
            start, end, max(2.0, _TOLERANCE * float(box_areas(box)) ** 0.5), outline
        )
        if (
            not len(agree)
            or not 0.15 < box_areas(bounding_box(warped(outline, warp))) / box_areas(box) < 8
        ):
            return Agreement()
        return Agreement(len(agree), int((self.voted[near[theirs[agree]]] == code).sum()), warp)

    def _near(self, box: Array) -> Array:
        return (np.abs(self.points - (box[:2] + box[2:]) / 2) <= 0.65 * box_sizes(box)).all(axis=1)


def _homography(start: Array, end: Array, tolerance: float, outline: Array) -> tuple[Array, Array]:
    """By RANSAC, with the indices of its inliers; of those that coincide, one counts.

    It has none where it would mirror or fold the object, or tilt it too far.
    """
    nothing = np.eye(3), np.zeros(0, int)
    if len(start) < _LEAST_MATCHES:
        return nothing
    warp, agree = cv2.findHomography(start, end, cv2.USAC_FAST, tolerance, maxIters=300)
    if warp is None:
        return nothing
    depths = np.column_stack([outline, np.ones(len(outline))]) @ warp[2]
    if not (depths.min() > depths.max() / 2.5 and np.linalg.det(warp) > 0):
        return nothing
    inliers = np.flatnonzero(agree)
    for points in (start, end):
        inliers = inliers[np.unique(np.rint(points[inliers]) @ (1, 1j), return_index=True)[1]]
    return warp, inliers


def _matched(likenesses: Array) -> tuple[Array, Array]:
    """The rows and columns that choose each other, where a column's next best is clearly worse."""
    columns, rows = np.arange(likenesses.shape[1]), likenesses.argmax(axis=0)
    mutual, first = likenesses.argmax(axis=1)[rows] == columns, likenesses[rows, columns]
    likenesses[rows, columns] = 0
    clear = 1 - first < _RATIO**2 * (1 - likenesses.max(axis=0))
    return rows[mutual & clear], columns[mutual & clear]


def warped(points: Array, warp: Array) -> Array:
    return cv2.perspectiveTransform(points[None].astype(float), warp)[0]


def overlay(picture: Array, outline: Array, agreement: Agreement, pixels: Array) -> float:
    """The correlation of a view's fine detail with the scene's under the warp, less the usual.

    picture : the view as RGBA, at any size
    outline : of the object, in the pixels of the view's keypoints
    """
    if agreement.inliers < _LEAST_OVERLAID:
        return 0.0
    size = np.array(picture.shape[1::-1])
    steps = outline.max(axis=0) / size / 2  # twice as fine, and then reduced, against aliasing
    warp = agreement.warp @ np.vstack(
        [np.column_stack([np.diag(steps), steps / 2 - 0.5]), (0, 0, 1)]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    seen = cv2.warpPerspective(
        cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), warp, 2 * size, flags=flags
    )
    seen = resize(seen, *size)
    both = cv2.erode(np.minimum(picture[..., 3], seen[..., 3]), None, borderValue=0) > 250
    if both.sum() < 50:
        return 0.0
    first, second = (_detail(each)[both] for each in (picture, seen))
    (own, common), (_, other) = np.cov(first, second) + 1
    return float(common / np.sqrt(own * other) - _USUAL_OVERLAY)


def _detail(layers: Array) -> Array:
    grey = cv2.cvtColor(layers, cv2.COLOR_RGBA2GRAY).astype(np.float32)
    return cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 4)
