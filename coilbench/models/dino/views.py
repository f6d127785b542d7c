"""Preparing the training images: views cut out of them, and photos to compose scenes on."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import evenly_spaced, thread_map
from coilbench.models.dino.composer import NO_OBJECT, LabelledScene
from coilbench.models.dino.rgba import object_mask, rotate_on_grey, trim
from coilbench.models.dino.segmenter import ReferenceKind, TokenSegmenter
from coilbench.picture import Array, Picture
from coilbench.vision.boxes import box_areas, intersection_area
from coilbench.vision.resizing import limit_side

# Choosing views. Their number is limited, as each takes several passes of the backbone.
_VIEW_BUDGET = 200  # is divided equally among the classes, within the next two limits
_MIN_VIEWS_PER_CLASS, _MAX_VIEWS_PER_CLASS = 3, 12
_MAX_OCCLUSION = 0.3  # a boxed object is preferred if other boxes cover less of its box
_TRUNCATION_PENALTY = 0.3  # is added to the occlusion of a box that touches the image's edge

# Cutting them out
_MIN_VIEW_SIDE, _MAX_VIEW_SIDE = 8, 400  # pixels; a smaller view is dropped, a larger one reduced
_MIN_MASK_PIXELS = 16  # an annotated mask with fewer is replaced by a segmentation of its box
_CONTEXT_MARGIN = 0.3  # the background around a box, as a fraction of the square root of its area

# Photos to compose on
_MAX_ANNOTATED_PHOTOS, _MAX_BACKGROUND_PHOTOS = 24, 48
_MAX_SEGMENTED = 120  # objects in those photos; the mask of any other is the ellipse in its box

Instance = tuple[int, Annotation]
"""The index of a training image, and one of its objects."""

log = logging.getLogger(__name__)


class TrainingViews(NamedTuple):
    """The objects to learn.

    images : each as uint8 (h, w, 4) RGBA
    labels, origins : each one's class, and the index of the training image that it is from
    """

    images: list[Array]
    labels: list[str]
    origins: list[int]


class ViewExtractor:
    """Cuts objects out of training images, and segments each boxed object at most once.

    pictures, annotations : each training image, and its objects
    make_segmenter : is called only if an object lacks a mask, since it loads a second backbone
    """

    def __init__(
        self,
        pictures: Sequence[Picture],
        annotations: Sequence[Sequence[Annotation]],
        make_segmenter: Callable[[], TokenSegmenter],
        n_jobs: int | None,
    ) -> None:
        self.pictures, self.annotations, self.n_jobs = pictures, annotations, n_jobs
        self._segmenter = cache(make_segmenter)
        self._segmented: dict[int, Array] = {}  # by the id of the annotation

    def views(self, kind: ReferenceKind, rotate_upright: bool) -> TrainingViews:
        """Choose the objects to learn, and cut them out.

        kind : what the references with neither a mask nor a box show; see `HolisticDino.references`
        rotate_upright : whether to undo each object's annotated angle
        """
        instances = self._choose_instances()
        unmasked = [i for i, each in instances if not each.box and self.pictures[i].alpha is None]
        scans = self._find_scans(unmasked) if unmasked and kind == "auto" else set()

        def cut_out(instance: Instance) -> Array:
            index, annotation = instance
            picture = self.pictures[index]
            if annotation.box:
                alpha = self._box_mask(instance) * np.uint8(255)
            elif picture.alpha is not None:
                alpha = picture.alpha
            elif kind == "whole":
                alpha = np.full(picture.pixels.shape[:2], 255, np.uint8)
            else:
                alpha = self._segmenter().segment(picture.rgb, index in scans) * np.uint8(255)
            view = limit_side(trim(np.dstack([picture.rgb, alpha])), _MAX_VIEW_SIDE)
            angle = annotation.pose.angle if annotation.pose else picture.angle
            return rotate_on_grey(view, -angle) if rotate_upright and angle else view

        images = thread_map(cut_out, instances, self.n_jobs, "Segmenting")
        views = TrainingViews([], [], [])
        for (index, annotation), image in zip(instances, images, strict=True):
            if max(image.shape[:2]) >= _MIN_VIEW_SIDE and object_mask(image).any():
                views.images.append(image)
                views.labels.append(annotation.label)
                views.origins.append(index)
        if lost := [each.label for _, each in instances if each.label not in views.labels]:
            raise UserError(
                f"The class '{lost[0]}' has no view in which the object is {_MIN_VIEW_SIDE} pixels "
                "long or more.\nAdd a closer photo of it."
            )
        return views

    def photos(self, classes: Sequence[str]) -> list[LabelledScene]:
        """Return the images to compose on: those with boxes, and those with no known object.

        classes : the labels, in the order of their class ids
        """
        numbered = list(enumerate(self.annotations))
        boxed = [i for i, objects in numbered if objects and all(each.box for each in objects)]
        empty = [i for i, objects in numbered if not objects]
        indices = evenly_spaced(boxed, _MAX_ANNOTATED_PHOTOS)
        instances = [(i, each) for i in indices for each in self.annotations[i] if not each.ignored]
        to_segment = evenly_spaced(instances, _MAX_SEGMENTED)
        thread_map(self._box_mask, to_segment, self.n_jobs, "Segmenting")  # fills the cache
        indices += evenly_spaced(empty, _MAX_BACKGROUND_PHOTOS)
        return [self._labelled_photo(index, classes) for index in indices]

    def _choose_instances(self) -> list[Instance]:
        """Take evenly spaced objects of each class, and avoid occluded ones where possible."""
        by_class: dict[str, list[Instance]] = defaultdict(list)
        for index, objects in enumerate(self.annotations):
            for each in (each for each in objects if not each.ignored):
                by_class[each.label].append((index, each))
        if not by_class:
            raise UserError("The training set has no image with an object in it.")
        quota = min(max(_VIEW_BUDGET // len(by_class), _MIN_VIEWS_PER_CLASS), _MAX_VIEWS_PER_CLASS)
        chosen = []
        for instances in by_class.values():
            clear = [each for each in instances if self._occlusion(each) < _MAX_OCCLUSION]
            needed = min(quota, (len(instances) + 1) // 2)
            if len(clear) < needed:
                clear = sorted(instances, key=self._occlusion)[:needed]
            chosen += evenly_spaced(clear, quota)
        if len(chosen) < (count := sum(map(len, by_class.values()))):
            log.info("%d of the %d objects become views", len(chosen), count)
        return chosen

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
        score = self._segmenter().scan_score
        scores = thread_map(lambda i: score(self.pictures[i].rgb), indices, self.n_jobs)
        return set(np.compress(np.add(scores, np.median(scores)) > 0, indices).tolist())

    def _box_mask(self, instance: Instance, may_segment: bool = True) -> Array:
        """bool (h, w): a boxed object's given mask, else its segmentation, else an ellipse."""
        index, annotation = instance
        assert annotation.box
        picture = self.pictures[index]
        box, shape = annotation.box.scaled(picture.zoom), picture.pixels.shape[:2]
        mask = np.zeros(shape, bool)
        mask[box.slices(shape)] = True
        given = annotation.mask.drawn(shape, picture.zoom) if annotation.mask else picture.visible
        if given is not None and (given & mask).sum() >= _MIN_MASK_PIXELS:
            return given & mask
        around = box.grown(_CONTEXT_MARGIN * (box.width * box.height) ** 0.5 + 2).slices(shape)
        key = id(annotation)
        if may_segment and key not in self._segmented:
            self._segmented[key] = self._segmenter().segment_box(picture.rgb[around], mask[around])
        if key in self._segmented:
            mask[around] = self._segmented[key]
            return mask
        ellipse = (box.pose().x, box.pose().y), (box.width, box.height), 0
        return cv2.ellipse(np.zeros(shape, np.uint8), ellipse, 1, cv2.FILLED).view(bool)

    def _labelled_photo(self, index: int, classes: Sequence[str]) -> LabelledScene:
        """Smaller objects are taken to be in front. An ignored object counts as wholly occluded."""
        picture = self.pictures[index]
        objects = sorted(self.annotations[index], key=lambda each: -box_areas(np.array(each.box)))
        instance_map = np.full(picture.pixels.shape[:2], NO_OBJECT, np.int16)
        for number, each in enumerate(objects):
            instance_map[self._box_mask((index, each), may_segment=False)] = number
        boxes = np.reshape([each.box for each in objects], (-1, 4)) * picture.zoom
        class_ids = [0 if each.ignored else classes.index(each.label) for each in objects]
        visibility = np.array([not each.ignored for each in objects], float)
        return LabelledScene(picture.rgb, instance_map, boxes, np.array(class_ids, int), visibility)
