"""The masks of objects that are annotated with boxes, and the choice of the best among them.

A view that holds an occluder or background does more harm than a missing view: the detector then
responds to those things all over a scene.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coilbench.annotation import Annotation
from coilbench.compute.parallel import Memo, evenly_spaced, thread_map
from coilbench.models.dino.cosegmentation import MIN_BOXES, BoxInContext, object_probability
from coilbench.models.dino.encoder import TokenEncoder
from coilbench.models.scene.examples import MIN_MASK_PIXELS
from coilbench.picture import Array, Picture
from coilbench.vision.boxes import box_areas, intersection_area
from coilbench.vision.resizing import resize
from coilbench.vision.segmentation.regions import relative_span, rounded_box

Instance = tuple[int, Annotation]
"""The index of a training image, and one of its objects."""

_CONTEXT_MARGIN = 0.3  # the background around a box, as a fraction of the square root of its area
_SHARED_EXAMPLES = 40  # boxes of any class, whose surroundings show what the background is like
_CLEAN_PROBABILITY = 0.8  # a mask whose mean `object_probability` is lower holds something else
_TRUNCATION_FACTOR = 0.7  # on the quality of an object whose box touches the image's edge
_MIN_RELATIVE_QUALITY = 0.75  # of a mask, to that of the best view of its class
_MIN_SPAN = 0.8  # of a box's width and height; a smaller mask has lost part of the object


class BoxedMask(NamedTuple):
    """The mask of a boxed object.

    window : the rows and columns of the picture that hold the box and some background
    mask, box : bool (h, w) in that window, the object and its box
    quality : from 0 to 1, how likely the mask is to show the whole object and nothing else
    is_given : whether the mask is annotated, and not segmented
    """

    window: tuple[slice, slice]
    mask: Array
    box: Array
    quality: float
    is_given: bool

    def completed(self) -> "BoxedMask":
        """If the segmentation does not span the box, add the box with rounded corners."""
        if self.is_given or relative_span(self.mask, self.box) > _MIN_SPAN:
            return self
        return self._replace(mask=self.mask | rounded_box(self.box))


@dataclass(frozen=True)
class BoxedObjects:
    """The boxed objects of the training images.

    pictures, annotations : each training image, and its objects
    segmenter : returns a `TokenSegmenter`
    """

    pictures: Sequence[Picture]
    annotations: Sequence[Sequence[Annotation]]
    segmenter: Memo
    encoder: TokenEncoder
    n_jobs: int | None

    def visibility(self, instance: Instance) -> float:
        """The share of an object's box that other boxes leave free; less at the image's edge."""
        index, annotation = instance
        box = np.array([annotation.box])
        others = [o.box for o in self.annotations[index] if o.box and o is not annotation]
        covered = intersection_area(box, np.reshape(others, (-1, 4))).sum()
        return float(1 - covered / (box_areas(box)[0] + 1e-9)) * self._truncation(instance)

    def best_masks(
        self, by_class: dict[str, list[Instance]], with_views: set[str]
    ) -> list[tuple[Instance, BoxedMask]]:
        """Segment the objects of each class, and keep those that come out nearly as well as any.

        with_views : the classes that also have other views, which count as perfect
        """
        unmasked = [each for group in by_class.values() for each in group if not each[1].mask]
        examples = Memo(
            lambda: list(map(self._in_context, evenly_spaced(unmasked, _SHARED_EXAMPLES)))
        )
        kept = []
        for label, instances in by_class.items():
            masks = self._masks_of_class(instances, examples)
            best = 1 if label in with_views else max(each.quality for each in masks)
            kept += [
                (instance, each if best > _MIN_SPAN else each.completed())
                for instance, each in zip(instances, masks, strict=True)
                if each.quality >= _MIN_RELATIVE_QUALITY * best
            ]
        return kept

    def segment(self, instance: Instance, probability: Array | None = None) -> BoxedMask:
        """Return an object's given mask, or else segment it.

        probability : its `object_probability`, if that is known
        """
        picture, annotation = self.pictures[instance[0]], instance[1]
        assert annotation.box
        window, shape = self._window(instance), picture.pixels.shape[:2]
        box = np.zeros(shape, bool)
        box[annotation.box.scaled(picture.zoom).slices(shape)] = True
        given = annotation.mask.drawn(shape, picture.zoom) if annotation.mask else picture.visible
        box = box[window].copy()
        if given is not None and (mask := given[window] & box).sum() >= MIN_MASK_PIXELS:
            return BoxedMask(window, mask, box, max(self.visibility(instance), 0), is_given=True)
        prior = None if probability is None else resize(probability, len(box[0]), len(box))
        mask = self.segmenter().segment_box(picture.rgb[window], box, prior)
        quality = relative_span(mask, box) * self._truncation(instance) if mask.any() else 0
        if prior is not None and mask.any():
            quality *= min(prior[mask].mean() / _CLEAN_PROBABILITY, 1)
        return BoxedMask(window, mask, box, quality, is_given=False)

    def _masks_of_class(self, instances: list[Instance], shared: Memo) -> list[BoxedMask]:
        """shared : returns the `BoxInContext` of some objects of all classes"""
        label = instances[0][1].label
        if len(instances) < MIN_BOXES or all(annotation.mask for _, annotation in instances):
            return thread_map(self.segment, instances, self.n_jobs)
        own = thread_map(self._in_context, instances, self.n_jobs)
        examples = own + [each for each in shared() if each.target.label != label]

        def segment(box: BoxInContext) -> BoxedMask:
            return self.segment((box.image, box.target), object_probability(box, examples))

        return thread_map(segment, own, self.n_jobs)

    def _in_context(self, instance: Instance) -> BoxInContext:
        objects, picture = self.annotations[instance[0]], self.pictures[instance[0]]
        window = self._window(instance)
        return BoxInContext.describe(*instance, objects, picture, window, self.encoder)

    def _window(self, instance: Instance) -> tuple[slice, slice]:
        picture, annotation = self.pictures[instance[0]], instance[1]
        assert annotation.box
        box = annotation.box.scaled(picture.zoom)
        margin = _CONTEXT_MARGIN * (box.width * box.height) ** 0.5 + 2
        return box.grown(margin).slices(picture.pixels.shape)

    def _truncation(self, instance: Instance) -> float:
        box, size = np.array(instance[1].box), self.pictures[instance[0]].extent
        touches_edge = (box[:2] < 1).any() or (box[2:] > np.subtract(size, 1)).any()
        return _TRUNCATION_FACTOR if touches_edge else 1
