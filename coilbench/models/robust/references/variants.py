"""Choosing which references to keep, and which variants of each to search for.

The polarity of an object's contour flips between a darker and a lighter background. A textured
object is matched by its interior on either. A textureless one has only its contour, so it needs a
variant for each polarity.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coilbench.models.robust.features import CONTRAST, GRAD_X, GRAD_Y
from coilbench.models.robust.references.reference import (
    ANY_BACKGROUND,
    DARKER_BACKGROUND,
    LIGHTER_BACKGROUND,
    Reference,
)
from coilbench.models.robust.references.rendering import RenderedReference
from coilbench.models.robust.settings import RobustSettings
from coilbench.picture import Array

_DUPLICATE_SIZE_RATIO = 1.1  # duplicates differ in √area by less than this factor,
_DUPLICATE_COLOUR_DIFFERENCE = 25  # and in mean colour by less than this in every channel
_MANY_REFERENCES = 64  # with more, variants cost too much time to keep those that differ a little
_MIN_CONTRAST_RATIO = 0.4  # of the any-background variant to the others; below, its contour is lost


def variant_backgrounds(reference: Reference, settings: RobustSettings, total: int) -> list[int]:
    """The `Reference.background` of each variant that a reference needs.

    A darker or lighter background gets a variant if the object looks different enough on it.

    total : the number of references in the model
    """

    def template(background: int) -> Array:
        variant = replace(reference, background=background)
        rendered = RenderedReference(variant, settings.scan_resolution, settings)
        return rendered.masked_feature(CONTRAST).ravel()

    generic = template(ANY_BACKGROUND)
    specific = {each: template(each) for each in (DARKER_BACKGROUND, LIGHTER_BACKGROUND)}
    if np.linalg.norm(generic) < _MIN_CONTRAST_RATIO * min(map(np.linalg.norm, specific.values())):
        return list(specific)
    limit = settings.least_likeness if total > _MANY_REFERENCES else settings.duplicate_correlation
    needed = [each for each in specific if _cosine_similarity(generic, specific[each]) < limit]
    return [ANY_BACKGROUND, *needed]


def drop_duplicates(references: Sequence[Reference], settings: RobustSettings) -> list[Reference]:
    """Drop each reference that repeats an earlier one's size, colour and gradients.

    Duplicates would fill the search's quotas and crowd out other references.
    """
    kept: list[tuple[Reference, Array, Array]] = []
    for reference in references:
        rendered = RenderedReference(reference, settings.medium_resolution, settings)
        gradients = np.dstack([rendered.masked_feature(c) for c in (GRAD_X, GRAD_Y)]).ravel()
        colour = np.average(reference.picture.rgb, (0, 1), reference.mask)
        if not any(
            abs(np.log(reference.sqrt_area / other.sqrt_area)) < np.log(_DUPLICATE_SIZE_RATIO)
            and np.abs(colour - other_colour).max() < _DUPLICATE_COLOUR_DIFFERENCE
            and _cosine_similarity(gradients, other_gradients) >= settings.duplicate_correlation
            for other, other_gradients, other_colour in kept
        ):
            kept.append((reference, gradients, colour))
    return [reference for reference, *_ in kept]


def _cosine_similarity(first: Array, second: Array) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
