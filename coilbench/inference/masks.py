"""Instance masks: refining a detector's rough silhouette of an object with the image's colours."""

from dataclasses import replace

import cv2
import numpy as np

from coilbench.picture import LIKELY_ALPHA, Array, Box, Detection, Picture, Silhouette
from coilbench.vision.resizing import resize
from coilbench.vision.rle import encode_rle
from coilbench.vision.segmentation.grabcut import grabcut_from_prior
from coilbench.vision.segmentation.regions import rounded_box

_MARGIN = 0.12  # the background around a box, as a share of the root of its area
_WORKING_AREA = 80**2  # pixels; an object's surroundings are resized to this
_ROUNDED_BOX = np.pad(rounded_box(np.ones((30, 30), bool)) * np.uint8(LIKELY_ALPHA), 1)
_OCCLUDED_ERROR = 45  # grey levels, between the image and the object's expected appearance
_MIN_OCCLUDER = np.ones((5, 5), np.uint8)  # working pixels; a thinner difference is misalignment


def with_mask(detection: Detection, picture: Picture) -> Detection:
    """Return a detection with the `segmentation` of its visible pixels, which lie in its box.

    detection : in the pixels of the original image, of which `picture` may be a reduced copy
    """
    assert detection.box and detection.pose
    box, shape = detection.box, picture.extent[::-1]
    around = box.grown(_MARGIN * (box.width * box.height) ** 0.5 + 2).scaled(picture.zoom)
    rows, columns = around.slices(picture.pixels.shape)
    window = Box.from_slices(rows, columns).scaled(1 / picture.zoom)
    zoom = (_WORKING_AREA / (window.width * window.height)) ** 0.5
    size = max(round(window.width * zoom), 4), max(round(window.height * zoom), 4)
    pixels = resize(picture.rgb[rows, columns], *size)

    silhouette = detection.silhouette or Silhouette.in_pose(_ROUNDED_BOX, detection.pose)
    prior = place(silhouette.alpha, silhouette.transform, window, size) / np.float32(255)
    if silhouette.appearance is not None:
        expected = place(silhouette.appearance, silhouette.transform, window, size)
        prior *= ~_occluded(pixels, expected, prior > 0.5)
    whole_box = Silhouette.in_pose(np.full((64, 64), 255, np.uint8), box.pose())
    prior *= place(whole_box.alpha, whole_box.transform, window, size) > 0
    small = grabcut_from_prior(pixels, prior)

    mask, inside = np.zeros(shape, bool, order="F"), box.slices(shape)
    to_image = Silhouette.in_pose(small * np.uint8(255), window.pose())
    target = Box.from_slices(*inside)
    mask[inside] = place(*to_image[:2], target, (int(target.width), int(target.height))) > 127
    return replace(detection, segmentation=encode_rle(mask))


def place(values: Array, transform: Array, window: Box, size: tuple[int, int]) -> Array:
    """Resample an array into a window of the image. It is 0 where the array does not reach.

    transform : (2, 3), which maps (x, y, 1) in the array to the image
    size : the result's width and height
    """
    scales = np.divide(size, (window.width, window.height))
    axes = transform[:, :2] * scales[:, None]
    # OpenCV puts the centres of pixels at whole numbers.
    shift = (transform[:, 2] - window[:2]) * scales + axes @ (0.5, 0.5) - 0.5
    return cv2.warpAffine(values, np.column_stack([axes, shift]), size)


def _occluded(pixels: Array, expected: Array, inside: Array) -> Array:
    """bool (h, w): where an RGB image differs from the expected object by more than its light."""
    if not inside.any():
        return inside
    seen = np.atleast_3d(pixels if expected.ndim == 3 else Picture(pixels).grey).astype(np.float32)
    expected = np.atleast_3d(expected) + np.float32(1)
    gains = np.median(seen[inside] / expected[inside], axis=0)
    differs = (np.abs(seen - gains * expected).max(axis=2) > _OCCLUDED_ERROR) & inside
    return cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_OPEN, _MIN_OCCLUDER).view(bool)
