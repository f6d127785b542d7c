"""Choosing the objects of the training images that become views, and cutting them out."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import Memo, evenly_spaced, thread_map
from coilbench.models.dino.boxed_objects import BoxedMask, BoxedObjects, Instance
from coilbench.models.dino.encoder import TokenEncoder
from coilbench.models.dino.gallery import View
from coilbench.models.dino.rgba import object_mask, rotate_on_grey, trim
from coilbench.models.dino.segmenter import ReferenceKind
from coilbench.picture import Array, Picture
from coilbench.vision.resizing import limit_side

MIN_VIEW_SIDE, MAX_VIEW_SIDE = 8, 400
"""In pixels. A smaller view is dropped, and a larger one is reduced."""

_MAX_VIEWS_PER_CLASS = 12  # as each view takes many passes of the backbone
_MIN_VISIBILITY = 0.7  # a boxed object is preferred if other boxes leave more of its box free

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ViewExtractor:
    """Cuts objects out of training images. An object that is too small gets no view.

    pictures, annotations : each training image, and its objects
    segmenter : returns a `TokenSegmenter`. It is only called if an object lacks a mask, since it
        loads more layers of the backbone.
    kind : what the images with neither a mask nor a box show; see `HolisticDino.references`
    rotate_upright : whether to undo each object's annotated angle
    scan_scores : those of the references that the model has seen so far; more are appended
    """

    pictures: Sequence[Picture]
    annotations: Sequence[Sequence[Annotation]]
    segmenter: Memo
    encoder: TokenEncoder
    kind: ReferenceKind
    rotate_upright: bool
    n_jobs: int | None
    scan_scores: list[float]

    def known_objects(self, taught: Collection[str]) -> list[tuple[Instance, View]]:
        """Cut out evenly spaced objects of each class, and avoid occluded ones where possible.

        taught : the classes that have views already, and so need no poor one
        """
        by_class: dict[str, list[Instance]] = defaultdict(list)
        for index, objects in enumerate(self.annotations):
            for each in (each for each in objects if not each.ignored):
                by_class[each.label].append((index, each))
        references, boxed = [], {}
        for label, instances in by_class.items():
            own = evenly_spaced([e for e in instances if not e[1].box], _MAX_VIEWS_PER_CLASS)
            references += own
            if candidates := list(filter(self._has_usable_box, instances)):
                boxed[label] = self._most_visible(candidates, _MAX_VIEWS_PER_CLASS - len(own) // 2)
        cut = self.references(references)
        with_views = {*taught, *(annotation.label for (_, annotation), _ in cut)}
        masks = self._boxed.best_masks(boxed, with_views)
        cut += self._views([(each, self._masked(each, mask)) for each, mask in masks])
        with_views |= {annotation.label for (_, annotation), _ in cut}
        if lost := sorted(set(by_class) - with_views):
            raise UserError(
                f"The class '{lost[0]}' has no view in which the object is {MIN_VIEW_SIDE} pixels "
                "long or more.\nAdd a closer photo of it."
            )
        if len(cut) < (count := sum(map(len, by_class.values()))):
            log.info("%d of the %d objects become views", len(cut), count)
        return cut

    def negatives(self) -> list[View]:
        """Cut out the objects that must never be reported."""
        numbered = enumerate(self.annotations)
        instances = [(index, e) for index, objects in numbered for e in objects if e.negative]
        return [view for _, view in self.references(instances)]

    def boxes(self, instances: Sequence[Instance]) -> list[View]:
        """Cut out boxed objects that have nothing to do with each other."""
        masks = thread_map(self._boxed.segment, instances, self.n_jobs, "Segmenting")
        images = [self._masked(e, m.completed()) for e, m in zip(instances, masks, strict=True)]
        return [view for _, view in self._views(list(zip(instances, images, strict=True)))]

    def references(self, instances: Sequence[Instance]) -> list[tuple[Instance, View]]:
        """Cut out objects that have no box, as each is the subject of its image."""
        unmasked = [index for index, _ in instances if self.pictures[index].alpha is None]
        scans = self._find_scans(unmasked) if unmasked and self.kind == "auto" else set()

        def image_of(instance: Instance) -> tuple[Instance, Array]:
            picture = self.pictures[instance[0]]
            if picture.alpha is not None:
                alpha = picture.alpha
            elif self.kind == "whole":
                alpha = np.full(picture.pixels.shape[:2], 255, np.uint8)
            else:
                alpha = self.segmenter().segment(picture.rgb, instance[0] in scans) * np.uint8(255)
            return instance, self._finished(instance, np.dstack([picture.rgb, alpha]))

        return self._views(thread_map(image_of, instances, self.n_jobs, "Segmenting"))

    @property
    def _boxed(self) -> BoxedObjects:
        return BoxedObjects(
            self.pictures, self.annotations, self.segmenter, self.encoder, self.n_jobs
        )

    def _has_usable_box(self, instance: Instance) -> bool:
        box, zoom = instance[1].box, self.pictures[instance[0]].zoom
        return box is not None and max(box.width, box.height) * zoom >= MIN_VIEW_SIDE

    def _most_visible(self, instances: list[Instance], count: int) -> list[Instance]:
        """Choose `count` boxed objects, evenly spaced among the clear ones if there are enough."""
        visibility = np.array(list(map(self._boxed.visibility, instances)))
        enough = max(count, int((visibility > _MIN_VISIBILITY).sum()))
        chosen = np.sort(np.argsort(-visibility, kind="stable")[:enough])
        return evenly_spaced([instances[index] for index in chosen], count)

    def _masked(self, instance: Instance, mask: BoxedMask) -> Array:
        pixels = self.pictures[instance[0]].rgb[mask.window]
        return self._finished(instance, np.dstack([pixels, mask.mask * np.uint8(255)]))

    def _finished(self, instance: Instance, rgba: Array) -> Array:
        """Trim a cut-out, limit its size, and undo its rotation if that is wanted."""
        index, annotation = instance
        image = trim(limit_side(trim(rgba), MAX_VIEW_SIDE))
        angle = annotation.pose.angle if annotation.pose else self.pictures[index].angle
        return rotate_on_grey(image, -angle) if self.rotate_upright and angle else image

    def _views(self, images: Sequence[tuple[Instance, Array]]) -> list[tuple[Instance, View]]:
        usable = [
            (instance, image)
            for instance, image in images
            if max(image.shape[:2]) >= MIN_VIEW_SIDE and object_mask(image).any()
        ]
        return thread_map(lambda each: (each[0], View.of(each[1])), usable, self.n_jobs)

    def _find_scans(self, indices: list[int]) -> set[int]:
        """Return those of the images that are flat scans or designs, and not photos.

        A user's references tend to be of one kind, so their median score decides doubtful cases.
        """
        score = self.segmenter().scan_score
        scores = thread_map(lambda i: score(self.pictures[i].rgb), indices, self.n_jobs)
        self.scan_scores.extend(scores)
        return set(np.compress(np.add(scores, np.median(self.scan_scores)) > 0, indices).tolist())
