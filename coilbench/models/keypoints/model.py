"""The rival that a user would otherwise pick: RootSIFT keypoints, verified by RANSAC."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np

from coilbench.checks.errors import UserError, short_list
from coilbench.checks.settings import Count, Positive, UnitInterval
from coilbench.compute.parallel import evenly_spaced, thread_map
from coilbench.models.calibration import confidence_from_score
from coilbench.models.keypoints.matching import Fit, Fitter, Matches, root_sift, sift
from coilbench.models.scene.clutter import random_clutter
from coilbench.models.scene.estimator import SceneModel
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Box, Detection, Picture, Pose, rotation_matrix
from coilbench.vision.segmentation.masks import HULL_DIRECTIONS, class_masks, hull_points, mask_pose

_LEAST_CHANCE = 3.0  # inliers: any two matches fit a similarity transform, and a third often does
_KD_TREES = 1  # FLANN's number for the algorithm
_VIEW_MARGIN = 16  # pixels around a view, so that keypoints on its outline survive
_RIM = np.ones((7, 7), np.uint8)  # by which a cut-out's keypoints may lie outside it
_DECOY = -1  # in place of a class
_LEAST_RIVALS, _MOST_DECOY_SCENES = 2000, 24
_LEAST_INLIERS = 3  # of any object but the first
_MIRRORED_VIEWS, _CLUTTER_SCENES = 24, 16
_CHANCE_QUANTILE = 0.9
_MIDPOINT, _STEEPNESS = 1.5, 5.0  # of the confidence; chosen on validation scenes and real photos


class _Trees(NamedTuple):
    """FLANN's index, the vectors that it does not keep alive itself, and the class of each."""

    flann: Any
    vectors: Array
    codes: Array


@dataclass(eq=False, repr=False, kw_only=True)
class Keypoints(SceneModel):
    """The training view that most matches agree with wins. The score is their number.

    Each scene keypoint votes for those of its `neighbours` whose squared distance is under
    `ratio` × that of the nearest other class. The `views` with most votes are fitted with a
    similarity transform. The keypoints in the winner's box then leave, and the next object is
    sought among the rest. The angle is never used, so `rotation` changes nothing.

    owners_ : each keypoint's view
    boxes_ : the object's x, y, width, height and angle in each view
    chance_ : the inliers that other classes reach in mirrored views, and that any reaches in
        generated clutter and in backgrounds
    """

    contrast_threshold: Positive = 0.02
    trees: Count = 4
    checks: Count = 96
    neighbours: Count = 12
    ratio: UnitInterval = 0.75
    views: Count = 30
    tolerance: Positive = 4.0

    counts_objects = True
    prediction_settings = ("rotation",)
    stored_as = "coilbench/keypoints"
    state: ClassVar[State] = {
        **SceneModel.state,
        "codes": Stored(np.integer, ("examples",), "classes"),
        "boxes": Stored(np.floating, ("examples", 5)),
        "outlines": Stored(np.floating, ("examples", HULL_DIRECTIONS, 2)),
        "points": Stored(np.float32, ("keypoints", 2)),
        "descriptors": Stored(np.uint8, ("keypoints", 128)),
        "owners": Stored(np.integer, ("keypoints",), "examples"),
        "decoys": Stored(np.uint8, ("decoys", 128)),
        "chance": Stored(float),
    }

    def usual_confidence(self) -> float:
        return 0.5

    def chosen(self) -> dict[str, Any]:
        return {"keypoints": len(self.owners_)}

    def _learn(self, pictures: list[Picture], codes: Array) -> None:
        masks: dict[int, Array | None] = {}
        for indices in self._by_class(codes):
            masks.update(zip(indices, class_masks([pictures[i] for i in indices]), strict=True))
        found = thread_map(
            lambda index: self._described(pictures[index], masks[index]),
            range(len(pictures)),
            self.n_jobs,
            "Keypoints",
        )
        points, descriptors, boxes, outlines = zip(*found, strict=True)
        self.points_, self.descriptors_ = np.concatenate(points), np.concatenate(descriptors)
        self.owners_ = np.repeat(np.arange(len(pictures)), [len(each) for each in points])
        self.boxes_ = np.array(list(map(astuple, boxes)), float)
        self.outlines_, self.codes_ = np.array(outlines), codes
        if bare := set(range(len(self.classes_))) - set(codes[self.owners_]):
            names = short_list(repr(str(self.classes_[code])) for code in sorted(bare))
            raise UserError(
                f"The class {names} has no keypoints: its images are too plain. Try another model."
            )
        rng = np.random.default_rng(self.random_state)
        self.decoys_ = self._decoys(rng)
        self._engine, self.chance_ = self._prepare(), _LEAST_CHANCE
        views = evenly_spaced(range(len(pictures)), _MIRRORED_VIEWS)
        self._raise_chance([(np.fliplr(pictures[i].grey).copy(), codes[i]) for i in views])
        self._raise_chance([(random_clutter(rng), -1) for _ in range(_CLUTTER_SCENES)])

    def _learn_backgrounds(self, backgrounds: Sequence[Picture]) -> None:
        self._raise_chance([(picture.grey, -1) for picture in backgrounds])

    def _decoys(self, rng: np.random.Generator) -> Array:
        """Descriptors of clutter, where the other classes have too few for the ratio test."""
        rivals = len(self.owners_) - np.bincount(self.codes_[self.owners_]).max()
        found = np.zeros((0, 128), np.uint8)
        for _ in range(_MOST_DECOY_SCENES):
            if rivals + len(found) < _LEAST_RIVALS:
                found = np.vstack([found, sift(random_clutter(rng), self.contrast_threshold)[1]])
        return found

    def _raise_chance(self, scenes: list[tuple[Array, int]]) -> None:
        """From scenes that hold nothing known, but for the class given with each."""

        def inliers(scene: tuple[Array, int]) -> int:
            matches = self._matches(scene[0])
            fit = self._fitter().best(matches[self.codes_[matches.views] != scene[1]])
            return fit.inliers if fit else 0

        counts = thread_map(inliers, scenes, self.n_jobs)
        self.chance_ = max(self.chance_, float(np.quantile(counts, _CHANCE_QUANTILE)))

    def _described(self, picture: Picture, mask: Array | None) -> tuple[Array, Array, Pose, Array]:
        """A view's points and descriptors, and its object's box and outline."""
        angle, grey = self._angle(picture, training=True) or 0.0, picture.grey
        if mask is None:
            box = replace(Box(0, 0, grey.shape[1], grey.shape[0]).pose(), angle=angle)
            return *sift(grey, self.contrast_threshold), box, hull_points(np.ones(grey.shape, bool))
        shade = 0 if mask.all() else np.median(grey[~mask])
        padded = np.pad(grey, _VIEW_MARGIN, constant_values=shade)
        points, descriptors = sift(padded, self.contrast_threshold)
        if picture.visible is not None:
            near = cv2.dilate(np.pad(mask, _VIEW_MARGIN).astype(np.uint8), _RIM)
            kept = near[tuple(points.astype(int).T[::-1])] > 0
            points, descriptors = points[kept], descriptors[kept]
        return points - _VIEW_MARGIN, descriptors, mask_pose(mask, angle), hull_points(mask)

    def _prepare(self) -> Any:
        cv2.setRNGSeed(self.random_state % 2**31)
        vectors = root_sift(np.vstack([self.descriptors_, self.decoys_]))
        index = cv2.flann.Index(vectors, {"algorithm": _KD_TREES, "trees": self.trees})
        codes = np.append(self.codes_[self.owners_], np.full(len(self.decoys_), _DECOY))
        return _Trees(index, vectors, codes)

    def _fitter(self) -> Fitter:
        return Fitter(self.views, self.tolerance)

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        matches, fitter = self._matches(picture.grey), self._fitter()
        fit: Fit | None = fitter.best(matches) or self._unmoved(matches)
        objects: list[Detection] = []
        while fit:
            found = self._detection(fit, objects[-1].confidence if objects else 1)
            taken = _inside(matches.seen, found) | fitter.agreeing(fit, matches)
            objects.append(replace(found, rivals=self._rivals(found, matches[taken], fitter, top)))
            matches = matches[~taken]
            fit = fitter.best(matches, _LEAST_INLIERS) if taken.any() else None
        return objects

    def _matches(self, grey: Array) -> Matches:
        points, descriptors = sift(grey, self.contrast_threshold)
        if not len(points):
            return Matches(points, points, np.zeros(0, int))
        count = min(self.neighbours, len(self._engine.codes))
        nearest, distances = self._engine.flann.knnSearch(
            root_sift(descriptors), count, params={"checks": self.checks}
        )
        classes = self._engine.codes[nearest]
        same = classes == classes[:, :1]
        rival = np.where(same, np.inf, distances).min(axis=1, keepdims=True)
        queries, ranks = np.nonzero(same & (classes != _DECOY) & (distances < self.ratio * rival))
        trained = nearest[queries, ranks]
        return Matches(self.points_[trained], points[queries], self.owners_[trained])

    def _unmoved(self, matches: Matches) -> Fit:
        """For a forced choice where nothing fits: the view with most votes, as it was."""
        return Fit(int(np.bincount(matches.views, minlength=1).argmax()), np.eye(2, 3))

    def _detection(self, fit: Fit, surest: float) -> Detection:
        """Among fits with as many inliers, the tighter is the surer."""
        confidence = confidence_from_score(
            fit.inliers - fit.slack / 2, _MIDPOINT * self.chance_, _STEEPNESS
        )
        return Detection(
            str(self.classes_[self.codes_[fit.view]]),
            fit.inliers,
            fit.pose(Pose(*self.boxes_[fit.view].tolist())),
            fit.view,
            min(confidence, surest),
            Box.around(fit.moved(self.outlines_[fit.view])),
        )

    def _rivals(
        self, found: Detection, matches: Matches, fitter: Fitter, top: int
    ) -> tuple[Detection, ...]:
        """The best other classes among the matches at an object's place."""
        if top <= 1:
            return ()
        codes, rivals = self.codes_[matches.views], []
        for code in np.argsort(-np.bincount(codes, minlength=len(self.classes_)), kind="stable"):
            label = str(self.classes_[code])
            if label != found.label:
                fit = fitter.best(matches[codes == code])
                blank = replace(found, label=label, score=0, view=None, confidence=0.0)
                rivals.append(self._detection(fit, found.confidence) if fit else blank)
        return tuple(sorted(rivals, key=lambda rival: -rival.confidence)[: top - 1])


def _inside(points: Array, found: Detection) -> Array:
    """bool (n,): the points in an object's own box."""
    assert found.pose
    offsets = (points - (found.pose.x, found.pose.y)) @ rotation_matrix(found.pose.angle)
    across, down = np.abs(offsets).T
    return (across <= found.pose.width / 2) & (down <= found.pose.height / 2)
