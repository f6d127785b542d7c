"""Extracting SIFT keypoints, and matching their descriptors as RootSIFT."""

from typing import NamedTuple

import cv2
import numpy as np

from coilbench.picture import Array

DESCRIPTOR_LENGTH = 128

_FLANN_KD_TREES = 1  # FLANN's number for its forest of randomised k-d trees


class SiftFeatures(NamedTuple):
    """The keypoints of one image.

    points : float32 (n, 2), x and y in pixels
    descriptors : uint8 (n, 128)
    """

    points: Array
    descriptors: Array


def extract_sift(grey: Array, contrast_threshold: float, max_keypoints: int = 0) -> SiftFeatures:
    """Detect and describe the keypoints of a uint8 (h, w) image, in OpenCV's coordinates.

    contrast_threshold : keypoints with less contrast are dropped. OpenCV's default is 0.04.
    max_keypoints : keep only about this many of the strongest; 0 keeps all
    """
    detector = cv2.SIFT_create(max_keypoints, contrastThreshold=contrast_threshold)
    keypoints, descriptors = detector.detectAndCompute(grey, None)
    if not keypoints:
        return SiftFeatures(np.zeros((0, 2), "f4"), np.zeros((0, DESCRIPTOR_LENGTH), "u1"))
    return SiftFeatures(cv2.KeyPoint_convert(keypoints), descriptors.astype(np.uint8))


def root_sift(descriptors: Array) -> Array:
    """Convert SIFT descriptors (n, 128) to RootSIFT: float32 vectors of unit length.

    Euclidean distance between these is proportional to Hellinger distance between the descriptors.
    """
    values = descriptors.astype(np.float32)
    return np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))


class DescriptorIndex:
    """Approximate nearest-neighbour search among RootSIFT vectors (n, 128), with FLANN.

    trees : how many randomised k-d trees to build
    seed : from which they are built, so that the same vectors always give the same answers
    """

    def __init__(self, vectors: Array, trees: int, seed: int) -> None:
        self._vectors = vectors  # FLANN points into this array, and does not keep it alive
        cv2.setRNGSeed(seed)
        self._flann = cv2.flann.Index(vectors, {"algorithm": _FLANN_KD_TREES, "trees": trees})

    def search(self, queries: Array, count: int, checks: int) -> tuple[Array, Array]:
        """Find `count` neighbours of each RootSIFT query (m, 128), visiting `checks` leaves.

        Returns their indices and their squared distances, each (m, count), nearest first. If the
        index holds fewer than `count` vectors, it returns them all.
        """
        count = min(count, len(self._vectors))
        if not len(queries):
            return np.zeros((0, count), np.int32), np.zeros((0, count), np.float32)
        return self._flann.knnSearch(queries, count, params={"checks": checks})


def other_class_distances(distances: Array, class_ids: Array) -> Array:
    """Find the denominator of a ratio test between classes.

    Lowe's test compares the nearest neighbour with the second nearest, which fails when both are
    the same point in two views of one object. Comparing with the nearest other class avoids that.

    distances, class_ids : (m, count), of each query's neighbours, nearest first

    Returns (m,): the distance to the first neighbour whose class is not the nearest one's, or inf.
    """
    return np.where(class_ids == class_ids[:, :1], np.inf, distances).min(axis=1)


def mutual_matches(references: Array, queries: Array, ratio: float) -> tuple[Array, Array]:
    """Match two sets of RootSIFT vectors exhaustively.

    A pair matches if each is the other's nearest neighbour, and if their distance is less than
    `ratio` times that from the query to its second nearest reference.

    Returns the pairs as indices into `references` and into `queries`.
    """
    similarities = references @ queries.T  # a squared distance is 2 - 2 × this
    nearest, each_query = similarities.argmax(axis=0), np.arange(len(queries))
    mutual = similarities.argmax(axis=1)[nearest] == each_query
    best = similarities[nearest, each_query]
    similarities[nearest, each_query] = 0
    matched = mutual & (1 - best < ratio**2 * (1 - similarities.max(axis=0)))
    return nearest[matched], each_query[matched]
