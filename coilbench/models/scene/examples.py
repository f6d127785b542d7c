"""Annotated training images, taken apart into single objects and backgrounds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from coilbench.annotation import Annotation
from coilbench.errors import UserError
from coilbench.parallel import evenly, thread_map
from coilbench.picture import Picture
from coilbench.segment import mask_in_box

MOST_BOXED = 64
"""Of one class's boxed objects, those that are learnt: each is a reference to search for."""

MOST_BACKGROUNDS = 48

_MARGIN = 20  # pixels of the scene around a box, which show what is not the object
_LEAST_PIXELS = 16  # of a mask that is still an outline


@dataclass(frozen=True)
class Examples:
    """pictures, labels, origins : one for each object, with the index of its training image"""

    pictures: list[Picture]
    labels: list[Any]
    origins: list[int]
    backgrounds: list[Picture]

    @classmethod
    def of(
        cls, pictures: Sequence[Picture], truths: Sequence[Sequence[Annotation]], n_jobs: int | None
    ) -> "Examples":
        """A label stands for its whole image, and a boxed object is cut out."""
        whole: list[tuple[int, Annotation]] = []
        boxed: dict[str, list[tuple[int, Annotation]]] = defaultdict(list)
        empty: list[Picture] = []
        for index, objects in enumerate(truths):
            empty += [] if objects else [pictures[index]]
            for each in (each for each in objects if not each.ignored):
                (boxed[each.label] if each.box else whole).append((index, each))
        used = whole + [item for items in boxed.values() for item in evenly(items, MOST_BOXED)]
        if not used:
            raise UserError("The training set has no image with an object in it.")
        return cls(
            thread_map(lambda item: _alone(pictures[item[0]], item[1]), used, n_jobs),
            [each.label for _, each in used],
            [index for index, _ in used],
            evenly(empty, MOST_BACKGROUNDS),
        )


def _alone(picture: Picture, each: Annotation) -> Picture:
    """A boxed object as a cut-out, by its mask or else by what stands out in its box."""
    if each.box is None:
        return picture
    picture = picture.sharp_for(each.box.pose().size * picture.zoom)
    box, shape = each.box.scaled(picture.zoom), picture.grey.shape
    around = box.grown(_MARGIN).slices(shape)
    part, inside = picture.part(*around), np.zeros(shape, bool)
    inside[box.slices(shape)] = True
    mask = (each.mask.drawn(shape, picture.zoom) & inside)[around] if each.mask else None
    if mask is None or mask.sum() < _LEAST_PIXELS:
        mask = mask_in_box(part, inside[around])
    pose = each.pose or each.box.pose()
    pixels = cv2.copyMakeBorder(part.pixels, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    cut_out = Picture(pixels, np.pad(mask, 1) * np.uint8(255), picture.zoom, boxed=True)
    return replace(cut_out, angle=pose.angle, object_size=pose.size * picture.zoom)
