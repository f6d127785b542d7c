"""Choosing the few classes and templates that a crop is compared with in detail.

Three measures narrow the gallery down, each finer and slower than the last: pooled descriptors,
layout descriptors, and matching the tokens.
"""

import numpy as np

from coilbench.models.dino.descriptors import layout_descriptor, pooled_descriptor
from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.matching import DescribedCrop, TemplateChoice, choose_template
from coilbench.models.dino.templates import ANGLES
from coilbench.picture import Array

# By the pooled descriptor, a class passes if it is among the first few, or nearly as good as they.
_MIN_POOLED_CLASSES, _MAX_POOLED_CLASSES, _MAX_POOLED_GAP = 12, 64, 0.1
_LAYOUT_CLASSES = 8  # pass by the layout descriptor
MAX_CLASSES, _MAX_MATCH_GAP = 5, 0.07  # pass by matching, unless they are further below the best
_MATCHED_TEMPLATES = 3  # of each class


class GallerySearch:
    """The comparison of one crop with a gallery.

    angle : the object's angle in the image, or None if it is unknown

    ranking : all the class ids, by their pooled similarity to the crop
    """

    def __init__(self, crop: DescribedCrop, gallery: Gallery, angle: float | None) -> None:
        self.crop, self._gallery = crop, gallery
        self._pooled = pooled_similarities(crop, gallery, angle)
        self._pooled_by_class = np.maximum.reduceat(self._pooled, gallery.starts[:-1])
        self.ranking = np.argsort(-self._pooled_by_class, kind="stable")
        self._layout = layout_descriptor(crop.tokens, crop.centrality, crop.positions)
        self._layouts_by_class: dict[int, Array] = {}

    def shortlist(self, proposed_class: int) -> dict[int, TemplateChoice]:
        """The classes that the crop may show, best first, each with its best template.

        At least one is a known class, which a forced choice needs.

        proposed_class : a known class whose tokens are matched in any case
        """
        close = (self._pooled_by_class >= self._pooled_by_class.max() - _MAX_POOLED_GAP).sum()
        leading = self.ranking[: np.clip(close, _MIN_POOLED_CLASSES, _MAX_POOLED_CLASSES)]
        by_layout = sorted(leading.tolist(), key=lambda n: -self._layouts(n).max())
        tried = dict.fromkeys([*by_layout[:_LAYOUT_CLASSES], proposed_class])
        choices = {class_id: self.best_template(class_id) for class_id in tried}
        order = sorted(choices, key=lambda n: -choices[n].score)
        least = choices[order[0]].score - _MAX_MATCH_GAP
        kept = [n for n in order[:MAX_CLASSES] if choices[n].score >= least]
        if min(kept) >= self._gallery.known:
            kept.append(next(n for n in order if n < self._gallery.known))
        return {class_id: choices[class_id] for class_id in kept}

    def best_template(self, class_id: int) -> TemplateChoice:
        """Match the crop with those templates of a class whose layout is most like its own."""
        tried = top_k(self._layouts(class_id), _MATCHED_TEMPLATES)
        return choose_template(self.crop, self._gallery.entries[class_id], tried)

    def _layouts(self, class_id: int) -> Array:
        """(the class's templates,): their layout similarity, or -inf for one at a wrong angle."""
        if class_id not in self._layouts_by_class:
            allowed = np.isfinite(self._pooled[self._gallery.templates_of(class_id)])
            similarities = self._gallery.entries[class_id].layout_descriptors @ self._layout
            self._layouts_by_class[class_id] = np.where(allowed, similarities, -np.inf)
        return self._layouts_by_class[class_id]


def pooled_similarities(crop: DescribedCrop, gallery: Gallery, angle: float | None = None) -> Array:
    """(templates,): the cosine similarity of each template's mean token to that of a crop's box.

    angle : if given, a template at another angle in the image gets -inf
    """
    similarities = gallery.pooled_descriptors @ pooled_descriptor(crop.tokens, crop.centrality)
    if angle is not None:
        errors = (gallery.angles + crop.window.box.angle - angle + 180) % 360 - 180
        similarities[np.abs(errors) > 180 / ANGLES + 1e-6] = -np.inf
    return similarities


def top_k(scores: Array, count: int) -> Array:
    """The indices of up to `count` of the highest finite scores, best first."""
    return np.argsort(-scores, kind="stable")[: min(count, np.isfinite(scores).sum())]
