"""The rival that a user would otherwise pick: RootSIFT keypoints, verified by RANSAC."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from coilbench.errors import UserError, some
from coilbench.models.scene.estimator import SceneModel
from coilbench.parallel import thread_map
from coilbench.picture import Array, Detection, Picture, Pose
from coilbench.segment import box_of, class_masks
from coilbench.settings import Count, Positive, Share

_KD_TREES = 1  # FLANN's number for the algorithm
_VIEW_MARGIN = 16  # pixels around a view, so that keypoints on its outline survive
_SCALES = (0.1, 10)  # a transform beyond these has collapsed


@dataclass(eq=False, repr=False, kw_only=True)
class Keypoints(SceneModel):
    """The training view that most matches agree with wins. The score is their number.

    Each scene keypoint votes for those of its `neighbours` whose squared distance is under
    `ratio` × that of the nearest other class. The `views` with most votes are fitted with a
    similarity transform. The angle is never used, so `rotation` changes nothing.

    points_, descriptors_, owners_ : (n, 2), uint8 (n, 128) and (n,), each keypoint's training image
    boxes_ : (images, 5), the object's x, y, width, height and angle in each
    """

    contrast_threshold: Positive = 0.02
    trees: Count = 4
    checks: Count = 96
    neighbours: Count = 12
    ratio: Share = 0.75
    views: Count = 30
    tolerance: Positive = 4.0

    prediction_settings = ("rotation",)

    def chosen(self) -> dict[str, Any]:
        return {"keypoints": len(self.owners_)}

    def check_state(self) -> None:
        counts = {len(self.points_), len(self.descriptors_), len(self.owners_)}
        if len(counts) > 1 or not len(self.boxes_) == len(self.codes_) > self.owners_.max():
            raise ValueError("its arrays are from another run")

    def _learn(self, pictures: list[Picture], codes: Array) -> None:
        masks: dict[int, Array | None] = {}
        for indices in self._by_class(codes):
            masks.update(zip(indices, class_masks([pictures[i] for i in indices]), strict=True))

        def describe(index: int) -> tuple[Array, Array, tuple[float, ...]]:
            picture, mask = pictures[index], masks[index]
            angle = self._angle(picture, training=True) or 0.0
            height, width = picture.grey.shape
            box = (
                Pose(width / 2, height / 2, width, height, angle)
                if mask is None
                else box_of(mask, angle)
            )
            margin = 0 if mask is None else _VIEW_MARGIN
            shade = 0 if mask is None or mask.all() else np.median(picture.grey[~mask])
            points, descriptors = self._sift(np.pad(picture.grey, margin, constant_values=shade))
            return points - margin, descriptors, (box.x, box.y, box.width, box.height, box.angle)

        found = thread_map(describe, range(len(pictures)), self.n_jobs, "Keypoints")
        points, descriptors, boxes = zip(*found, strict=True)
        self.points_, self.descriptors_ = np.concatenate(points), np.concatenate(descriptors)
        self.owners_ = np.repeat(np.arange(len(pictures)), [len(each) for each in points])
        self.boxes_, self.codes_ = np.array(boxes), codes
        if bare := set(range(len(self.classes_))) - set(codes[self.owners_]):
            names = some(repr(str(self.classes_[code])) for code in sorted(bare))
            raise UserError(
                f"The class {names} has no keypoints: its images are too plain. Try another model."
            )
        self._engine = self._prepare()

    def _sift(self, grey: Array) -> tuple[Array, Array]:
        sift = cv2.SIFT_create(contrastThreshold=self.contrast_threshold)
        keypoints, descriptors = sift.detectAndCompute(grey, None)
        if not keypoints:
            return np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8)
        return cv2.KeyPoint_convert(keypoints) + 0.25, descriptors.astype(np.uint8)

    def _prepare(self) -> Any:
        cv2.setRNGSeed(self.random_state % 2**31)
        roots = _roots(self.descriptors_)
        return cv2.flann.Index(roots, {"algorithm": _KD_TREES, "trees": self.trees}), roots

    def _find(self, picture: Picture, least: int, most: int | None) -> list[Detection]:
        points, descriptors = self._sift(picture.grey)
        best: tuple[int, int, Array | None] = (0, 0, None)
        if len(points):
            queries, matches = self._matches(descriptors)
            owners = self.owners_[matches]
            votes = np.bincount(owners, minlength=len(self.boxes_))
            best = (0, int(votes.argmax()), None)
            for view in np.argsort(-votes, kind="stable")[: self.views]:
                if votes[view] <= max(best[0], 1):
                    break
                pairs = self.points_[matches[owners == view]], points[queries[owners == view]]
                count, transform = self._consensus(*pairs)
                if count > best[0]:
                    best = count, int(view), transform
        count, view, fitted = best
        if fitted is None and not least:
            return []
        box = Pose(*self.boxes_[view].tolist())
        if fitted is not None:
            x, y = (fitted @ (box.x, box.y, 1)).tolist()
            angle = box.angle + math.degrees(math.atan2(fitted[0, 1], fitted[0, 0]))
            box = replace(box.scaled(math.hypot(*fitted[0, :2])), x=x, y=y, angle=angle % 360)
        return [Detection(str(self.classes_[self.codes_[view]]), count, box, view)]

    def _matches(self, descriptors: Array) -> tuple[Array, Array]:
        """The indices of scene keypoints, and of the training keypoints that they match."""
        count = min(self.neighbours, len(self.owners_))
        nearest, distances = self._engine[0].knnSearch(
            _roots(descriptors), count, params={"checks": self.checks}
        )
        classes = self.codes_[self.owners_[nearest]]
        same = classes == classes[:, :1]
        rival = np.where(same, np.inf, distances).min(axis=1, keepdims=True)
        queries, ranks = np.nonzero(same & (distances < self.ratio * rival))
        return queries, nearest[queries, ranks]

    def _consensus(self, source: Array, target: Array) -> tuple[int, Array | None]:
        """The similarity transform with most inliers; points that coincide count once."""
        transform, inliers = cv2.estimateAffinePartial2D(
            source, target, ransacReprojThreshold=self.tolerance
        )
        if transform is None or not _SCALES[0] < math.hypot(*transform[0, :2]) < _SCALES[1]:
            return 0, None
        kept = inliers.ravel() > 0
        return min(
            len(set(map(tuple, np.rint(each[kept]).tolist()))) for each in (source, target)
        ), transform


def _roots(descriptors: Array) -> Array:
    """RootSIFT: Euclidean distances between these are Hellinger distances."""
    values = descriptors.astype(np.float32)
    return np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))
