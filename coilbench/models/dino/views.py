"""From training images to views, each an object cut out, and to photos for composing on."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import evenly_spaced, thread_map
from coilbench.models.dino.composer import NOBODY, Scene
from coilbench.models.dino.distractors import trimmed
from coilbench.models.dino.outlines import ReferenceKind, TokenSegmenter
from coilbench.models.dino.templates import turned
from coilbench.picture import Array, Picture
from coilbench.vision.boxes import box_areas, intersection_area
from coilbench.vision.resizing import limit_side

MOST_VIEWS, MOST_OF_A_CLASS, LEAST_OF_A_CLASS = 200, 12, 3
"""Views beyond these are left out, as each takes time to describe."""

_MOST_SCENES, _MOST_BACKGROUNDS = 24, 48
_MOST_OUTLINED = 120  # of the boxed objects that are not views; the others count as ellipses
_VIEW_SIDE = 400
_LEAST_SIDE = 8  # pixels, of a view's longer one
_MARGIN = 0.3  # of a box's girth, which shows what is not the object

Item = tuple[int, Annotation]
"""An object, with the index of its image."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Views:
    """layers : each as uint8 RGBA, upright
    labels, origins : each one's class, and the index of its image
    """

    layers: list[Array]
    labels: list[str]
    origins: list[int]


class Cutter:
    """truths : each picture's objects
    segmenter : makes one, if one is needed
    """

    def __init__(
        self,
        pictures: Sequence[Picture],
        truths: Sequence[Sequence[Annotation]],
        segmenter: Callable[[], TokenSegmenter],
        n_jobs: int | None,
    ) -> None:
        self.pictures, self.truths, self.n_jobs = pictures, truths, n_jobs
        self.segmenter = cache(segmenter)
        self._masks: dict[int, Array] = {}

    def views(self, kind: ReferenceKind, turn_upright: bool) -> Views:
        """kind : of the references that have neither a mask nor a box"""
        items = self._chosen()
        bare = [i for i, each in items if not each.box and self.pictures[i].alpha is None]
        flat = dict.fromkeys(bare, False) if kind != "auto" else self._flat(bare)

        def view(item: Item) -> Array:
            picture, each = self.pictures[item[0]], item[1]
            if each.box:
                alpha = self._mask(item) * np.uint8(255)
            elif picture.alpha is not None:
                alpha = picture.alpha
            elif kind == "whole":
                alpha = np.full(picture.pixels.shape[:2], 255, np.uint8)
            else:
                alpha = self.segmenter().segment(picture.rgb, flat[item[0]]) * np.uint8(255)
            layers = limit_side(trimmed(np.dstack([picture.rgb, alpha])), _VIEW_SIDE)
            angle = each.pose.angle if each.pose else picture.angle
            return turned(layers, -angle) if turn_upright and angle else layers

        layers = thread_map(view, items, self.n_jobs, "Outlining")
        usable = [max(v.shape[:2]) >= _LEAST_SIDE and (v[..., 3] > 127).any() for v in layers]
        labels = [each.label for (_, each), ok in zip(items, usable, strict=True) if ok]
        if lost := [each.label for _, each in items if each.label not in labels]:
            raise UserError(
                f"The class '{lost[0]}' has no view in which the object is {_LEAST_SIDE} pixels "
                "long or more.\nAdd a closer photo of it."
            )
        kept = np.flatnonzero(usable)
        return Views([layers[i] for i in kept], labels, [items[i][0] for i in kept])

    def photos(self, classes: Sequence[str]) -> list[Scene]:
        """The annotated scenes, and the images of nothing known."""
        boxed = [i for i, of in enumerate(self.truths) if of and all(each.box for each in of)]
        empty = [i for i, of in enumerate(self.truths) if not of]
        indices = evenly_spaced(boxed, _MOST_SCENES)
        items = [(i, each) for i in indices for each in self.truths[i] if not each.ignored]
        thread_map(self._mask, evenly_spaced(items, _MOST_OUTLINED), self.n_jobs, "Outlining")
        indices += evenly_spaced(empty, _MOST_BACKGROUNDS)
        return [self._photo(index, list(classes)) for index in indices]

    def _chosen(self) -> list[Item]:
        """Of a class's boxed objects, those that other boxes and the image's edges cover least."""
        by_class: dict[str, list[Item]] = defaultdict(list)
        for index, objects in enumerate(self.truths):
            for each in (each for each in objects if not each.ignored):
                by_class[each.label].append((index, each))
        if not by_class:
            raise UserError("The training set has no image with an object in it.")
        most = min(max(MOST_VIEWS // len(by_class), LEAST_OF_A_CLASS), MOST_OF_A_CLASS)
        chosen = []
        for items in by_class.values():
            clear = [item for item in items if self._covered(item) < 0.3]
            if len(clear) < min(most, (len(items) + 1) // 2):
                clear = sorted(items, key=self._covered)[: min(most, (len(items) + 1) // 2)]
            chosen += evenly_spaced(clear, most)
        if len(chosen) < (count := sum(map(len, by_class.values()))):
            log.info("%d of the %d objects become views", len(chosen), count)
        return chosen

    def _covered(self, item: Item) -> float:
        index, each = item
        if not each.box:
            return 0
        box, extent = np.array(each.box), self.pictures[index].extent
        others = [other.box for other in self.truths[index] if other.box and other is not each]
        cut_off = (box[:2] < 1).any() or (box[2:] > np.subtract(extent, 1)).any()
        common = intersection_area(box[None], np.reshape(others, (-1, 4))).sum()
        return float(common / (box_areas(box) + 1e-9) + 0.3 * cut_off)

    def _flat(self, indices: list[int]) -> dict[int, bool]:
        """References tend to be of one kind, so the others tip a doubtful one."""
        if not indices:
            return {}
        segmenter = self.segmenter()
        own = thread_map(lambda i: segmenter.scan_score(self.pictures[i].rgb), indices, self.n_jobs)
        return dict(zip(indices, (np.add(own, np.median(own)) > 0).tolist(), strict=True))

    def _mask(self, item: Item, outlined: bool = True) -> Array:
        """bool (h, w): a boxed object, by its own mask or else by what stands out in its box."""
        picture, each = self.pictures[item[0]], item[1]
        assert each.box
        box, shape = each.box.scaled(picture.zoom), picture.pixels.shape[:2]
        mask = np.zeros(shape, bool)
        mask[box.slices(shape)] = True
        given = each.mask.drawn(shape, picture.zoom) if each.mask else picture.visible
        if given is not None and (given & mask).sum() >= _LEAST_SIDE**2 / 4:
            return given & mask
        around = box.grown(_MARGIN * (box.width * box.height) ** 0.5 + 2).slices(shape)
        if outlined and id(each) not in self._masks:
            self._masks[id(each)] = self.segmenter().segment_box(picture.rgb[around], mask[around])
        if id(each) in self._masks:
            mask[around] = self._masks[id(each)]
            return mask
        ellipse = (box.pose().x, box.pose().y), (box.width, box.height), 0
        return cv2.ellipse(np.zeros(shape, np.uint8), ellipse, 1, cv2.FILLED).view(bool)

    def _photo(self, index: int, classes: list[str]) -> Scene:
        """Smaller objects are taken to lie in front. An ignored one counts as wholly hidden."""
        picture = self.pictures[index]
        objects = sorted(self.truths[index], key=lambda each: -box_areas(np.array(each.box)))
        owners = np.full(picture.pixels.shape[:2], NOBODY, np.int16)
        for number, each in enumerate(objects):
            owners[self._mask((index, each), outlined=False)] = number
        boxes = np.reshape([each.box for each in objects], (-1, 4)) * picture.zoom
        codes = np.array(
            [0 if each.ignored else classes.index(each.label) for each in objects], int
        )
        shown = np.array([not each.ignored for each in objects], float)
        return Scene(picture.rgb, owners, boxes, codes, shown)
