"""Choosing the objects of the training images that become views, and cutting them out."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import Memo, evenly_spaced, thread_map
from coilbench.models.dino.gallery import View
from coilbench.models.dino.rgba import object_mask, rotate_on_grey, trim
from coilbench.models.dino.segmenter import ReferenceKind
from coilbench.models.scene.examples import MIN_MASK_PIXELS
from coilbench.picture import Array, Picture
from coilbench.vision.boxes import box_areas, intersection_area
from coilbench.vision.resizing import limit_side

MIN_VIEW_SIDE, MAX_VIEW_SIDE = 8, 400
"""In pixels. A smaller view is dropped, and a larger one is reduced."""

_MAX_VIEWS_PER_CLASS = 12  # as each view takes many passes of the backbone
_MAX_OCCLUSION = 0.3  # a boxed object is preferred if other boxes cover less of its box
_TRUNCATION_PENALTY = 0.3  # is added to the occlusion of a box that touches the image's edge
_CONTEXT_MARGIN = 0.3  # the background around a box, as a fraction of the square root of its area

Instance = tuple[int, Annotation]
"""The index of a training image, and one of its objects."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ViewExtractor:
    """Cuts objects out of training images.

    pictures, annotations : each training image, and its objects
    segmenter : returns a `TokenSegmenter`. It is only called if an object lacks a mask, since it
        loads more layers of the backbone.
    kind : what the images with neither a mask nor a box show; see `HolisticDino.references`
    rotate_upright : whether to undo each object's annotated angle
    """

    pictures: Sequence[Picture]
    annotations: Sequence[Sequence[Annotation]]
    segmenter: Memo
    kind: ReferenceKind
    rotate_upright: bool
    n_jobs: int | None

    def known_objects(self) -> list[Instance]:
        """Take evenly spaced objects of each class, and avoid occluded ones where possible."""
        by_class: dict[str, list[Instance]] = defaultdict(list)
        for index, objects in enumerate(self.annotations):
            for each in (each for each in objects if not each.ignored):
                by_class[each.label].append((index, each))
        if not by_class:
            raise UserError("The training set has no image with an object in it.")
        chosen = []
        for instances in by_class.values():
            clear = [each for each in instances if self._occlusion(each) < _MAX_OCCLUSION]
            needed = min(_MAX_VIEWS_PER_CLASS, (len(instances) + 1) // 2)
            if len(clear) < needed:
                clear = sorted(instances, key=self._occlusion)[:needed]
            references = [
                each for each in clear if not each[1].box
            ]  # these go before boxed objects
            references = evenly_spaced(references, _MAX_VIEWS_PER_CLASS)
            boxed = [each for each in clear if each[1].box]
            chosen += references + evenly_spaced(boxed, _MAX_VIEWS_PER_CLASS - len(references) // 2)
        if len(chosen) < (count := sum(map(len, by_class.values()))):
            log.info("%d of the %d objects become views", len(chosen), count)
        return chosen

    def negatives(self) -> list[Instance]:
        """The objects that must never be reported."""
        numbered = enumerate(self.annotations)
        return [(index, each) for index, objects in numbered for each in objects if each.negative]

    def cut_out(self, instances: Sequence[Instance]) -> list[tuple[Instance, View]]:
        """Return each object with its view, and leave out those that are too small."""
        unmasked = [i for i, each in instances if not each.box and self.pictures[i].alpha is None]
        scans = self._find_scans(unmasked) if unmasked and self.kind == "auto" else set()

        def view_of(instance: Instance) -> View | None:
            image = self._image(instance, instance[0] in scans)
            is_usable = max(image.shape[:2]) >= MIN_VIEW_SIDE and object_mask(image).any()
            return View.of(image) if is_usable else None

        views = thread_map(view_of, instances, self.n_jobs, "Segmenting")
        return [(each, view) for each, view in zip(instances, views, strict=True) if view]

    def _image(self, instance: Instance, is_scan: bool) -> Array:
        index, annotation = instance
        picture = self.pictures[index]
        if annotation.box:
            alpha = self._box_mask(instance) * np.uint8(255)
        elif picture.alpha is not None:
            alpha = picture.alpha
        elif self.kind == "whole":
            alpha = np.full(picture.pixels.shape[:2], 255, np.uint8)
        else:
            alpha = self.segmenter().segment(picture.rgb, is_scan) * np.uint8(255)
        image = trim(limit_side(trim(np.dstack([picture.rgb, alpha])), MAX_VIEW_SIDE))
        angle = annotation.pose.angle if annotation.pose else picture.angle
        return rotate_on_grey(image, -angle) if self.rotate_upright and angle else image

    def _occlusion(self, instance: Instance) -> float:
        """The fraction of an object's box that other boxes cover, plus any truncation penalty."""
        index, annotation = instance
        if not annotation.box:
            return 0
        box, size = np.array(annotation.box), self.pictures[index].extent
        others = [o.box for o in self.annotations[index] if o.box and o is not annotation]
        truncated = (box[:2] < 1).any() or (box[2:] > np.subtract(size, 1)).any()
        covered = intersection_area(box[None], np.reshape(others, (-1, 4))).sum()
        return float(covered / (box_areas(box) + 1e-9) + _TRUNCATION_PENALTY * truncated)

    def _find_scans(self, indices: list[int]) -> set[int]:
        """Return those of the images that are flat scans or designs, and not photos.

        A user's references tend to be of one kind, so their median score decides doubtful cases.
        """
        score = self.segmenter().scan_score
        scores = thread_map(lambda i: score(self.pictures[i].rgb), indices, self.n_jobs)
        return set(np.compress(np.add(scores, np.median(scores)) > 0, indices).tolist())

    def _box_mask(self, instance: Instance) -> Array:
        """bool (h, w): a boxed object's given mask, or else its segmentation."""
        index, annotation = instance
        assert annotation.box
        picture = self.pictures[index]
        box, shape = annotation.box.scaled(picture.zoom), picture.pixels.shape[:2]
        mask = np.zeros(shape, bool)
        mask[box.slices(shape)] = True
        given = annotation.mask.drawn(shape, picture.zoom) if annotation.mask else picture.visible
        if given is not None and (given & mask).sum() >= MIN_MASK_PIXELS:
            return given & mask
        around = box.grown(_CONTEXT_MARGIN * (box.width * box.height) ** 0.5 + 2).slices(shape)
        mask[around] = self.segmenter().segment_box(picture.rgb[around], mask[around])
        return mask
