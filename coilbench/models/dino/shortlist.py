"""Choosing the few classes and templates that a crop is compared with in detail."""

import numpy as np

from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.matching import DescribedCrop, TemplateChoice, choose_template
from coilbench.models.dino.templates import ANGLES
from coilbench.models.dino.tokens import normalised
from coilbench.picture import Array

_MATCHED_CLASSES, _MATCHED_TEMPLATES = 8, 5  # by pooled similarity; the templates are per class
_MAX_CLASSES = 5  # by the scores of those matches,
_MAX_SCORE_GAP = 0.12  # and no further than this below the best


def shortlist(
    crop: DescribedCrop, gallery: Gallery, proposed_class: int, angle: float | None
) -> tuple[dict[int, TemplateChoice], Array]:
    """Find the classes that a crop may show.

    proposed_class : is always tried
    angle : the object's angle in the image, or None if it is unknown

    Returns the best template of each of those classes, best first, and a ranking of all class ids.
    """
    similarities = pooled_similarities(crop, gallery, angle)
    by_class = np.maximum.reduceat(similarities, gallery.starts[:-1])
    by_class[proposed_class] = np.inf
    ranking = np.argsort(-by_class, kind="stable")
    best_known = int(ranking[ranking < gallery.known][0])
    choices = {
        n: choose_template(crop, gallery.entries[n], templates_to_try(similarities, gallery, n))
        for n in dict.fromkeys([*ranking[:_MATCHED_CLASSES].tolist(), best_known])
    }
    order = sorted(choices, key=lambda n: -choices[n].score)
    kept = [
        n
        for n in order[:_MAX_CLASSES]
        if choices[n].score >= choices[order[0]].score - _MAX_SCORE_GAP
    ]
    if min(kept) >= gallery.known:  # a forced choice needs a known class
        kept.append(next(n for n in order if n < gallery.known))
    return {n: choices[n] for n in kept}, ranking


def pooled_similarities(crop: DescribedCrop, gallery: Gallery, angle: float | None = None) -> Array:
    """(templates,): the cosine similarity of each template's mean token to that of a crop's box.

    angle : if given, a template at another angle in the image gets -inf
    """
    similarities = gallery.pooled_descriptors @ normalised(crop.centrality @ crop.tokens)
    if angle is not None:
        errors = (gallery.angles + crop.window.box.angle - angle + 180) % 360 - 180
        similarities[np.abs(errors) > 180 / ANGLES + 1e-6] = -np.inf
    return similarities


def templates_to_try(similarities: Array, gallery: Gallery, class_id: int) -> Array:
    """The indices, among a class's templates, of those with the highest `pooled_similarities`."""
    own = similarities[gallery.starts[class_id] : gallery.starts[class_id + 1]]
    return np.argsort(-own, kind="stable")[: min(_MATCHED_TEMPLATES, np.isfinite(own).sum())]
