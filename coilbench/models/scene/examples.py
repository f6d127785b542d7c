"""Turning annotated training images into single-object references and background images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import LazyMap, evenly_spaced, thread_map
from coilbench.picture import Picture
from coilbench.vision.segmentation.masks import mask_in_box

MAX_BOXED_PER_CLASS = 64
"""How many of a class's boxed objects are learnt. Each one is a reference to search for."""

MAX_BACKGROUNDS = 48

_CONTEXT_MARGIN = 20  # pixels of the scene around a box, from which GrabCut models the background
MIN_MASK_PIXELS = 16  # an annotated mask with fewer is replaced by a segmentation of its box
_ENOUGH_OBJECT_PIXELS = 300  # along an object's longer side; more show little more detail
_MAGNIFIED_OBJECT_PIXELS = 1.3 * _ENOUGH_OBJECT_PIXELS


@dataclass(frozen=True)
class Examples:
    """A training set with one object in each picture.

    pictures, labels : one for each object
    origins : the index of the training image that each object comes from
    originals : each object's training image at the model's `finest_side`, decoded when indexed
    backgrounds : the training images without an object, at the same resolution
    """

    pictures: list[Picture]
    labels: list[Any]
    origins: list[int]
    originals: Sequence[Picture]
    backgrounds: Sequence[Picture]

    @classmethod
    def of(
        cls,
        pictures: Sequence[Picture],
        annotations: Sequence[Sequence[Annotation]],
        originals: Sequence[Picture],
        n_jobs: int | None,
    ) -> "Examples":
        """An image with only a label is one example, and each boxed object is cut out as one.

        pictures, annotations : each training image, and its objects
        originals : the same images at the highest resolution that the model wants
        """
        whole: list[tuple[int, Annotation]] = []
        boxed: dict[str, list[tuple[int, Annotation]]] = defaultdict(list)
        for index, objects in enumerate(annotations):
            for each in (each for each in objects if not each.ignored):
                (boxed[each.label] if each.box else whole).append((index, each))
        used = whole + [
            item for items in boxed.values() for item in evenly_spaced(items, MAX_BOXED_PER_CLASS)
        ]
        if not used:
            raise UserError("The training set has no image with an object in it.")

        def example(item: tuple[int, Annotation]) -> Picture:
            (index, each), picture = item, pictures[item[0]]
            if each.box and (side := side_for_detail(picture, each.box.pose().size * picture.zoom)):
                picture = originals[index].shrunk(side)
            return _cut_out(picture, each)

        origins = [index for index, _ in used]
        empty = [index for index, objects in enumerate(annotations) if not objects]
        return cls(
            thread_map(example, used, n_jobs),
            [each.label for _, each in used],
            origins,
            LazyMap(originals.__getitem__, origins),
            LazyMap(originals.__getitem__, evenly_spaced(empty, MAX_BACKGROUNDS)),
        )


def side_for_detail(picture: Picture, object_size: float) -> int | None:
    """The longer side at which the original image shows an object in enough detail.

    Returns None if `picture`, in which the object is `object_size` pixels long, is good enough or
    already has the original's resolution.
    """
    if picture.zoom >= 1 or object_size >= _ENOUGH_OBJECT_PIXELS:
        return None
    return round(_MAGNIFIED_OBJECT_PIXELS * max(picture.grey.shape) / max(object_size, 1))


def _cut_out(picture: Picture, each: Annotation) -> Picture:
    """A boxed object with its mask as alpha. Without an annotated mask, its box is segmented."""
    if each.box is None:
        return picture
    box, shape = each.box.scaled(picture.zoom), picture.grey.shape
    around = box.grown(_CONTEXT_MARGIN).slices(shape)
    crop, inside = picture.part(*around), np.zeros(shape, bool)
    inside[box.slices(shape)] = True
    mask = (each.mask.drawn(shape, picture.zoom) & inside)[around] if each.mask else None
    if mask is None or mask.sum() < MIN_MASK_PIXELS:
        mask = mask_in_box(crop, inside[around])
    pose = each.pose or each.box.pose()
    pixels = cv2.copyMakeBorder(crop.pixels, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    cut_out = Picture(pixels, np.pad(mask, 1) * np.uint8(255), picture.zoom, boxed=True)
    return replace(cut_out, angle=pose.angle, object_size=pose.size * picture.zoom)
