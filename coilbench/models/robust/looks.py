"""Which references are searched for, and against which grounds.

An outline looks one way on a darker ground and the opposite way on a lighter one. Texture carries
a printed object on either, but a plain part has nothing else, so it gets a look for each.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coilbench.models.robust.features import ACROSS, DOWN
from coilbench.models.robust.points import Rendering
from coilbench.models.robust.references import Reference
from coilbench.models.robust.settings import Settings
from coilbench.picture import Array

_SAME_GIRTH, _SAME_COLOUR = 1.1, 25  # a ratio, and greys in any channel
_FEW = 64
_FAINT = 0.4  # of the other looks' length, below which the usual one has lost its outline


def grounds_for(reference: Reference, settings: Settings, references: int) -> list[int]:
    """Any ground, and those on which the object would look unlike that.

    Among many `references`, a look costs more, and only one that is very unlike is kept.
    """
    least = settings.least_likeness if references > _FEW else settings.duplicate_correlation
    usual, *others = (_contrasts(replace(reference, ground=g), settings) for g in (0, -1, 1))
    if np.linalg.norm(usual) < _FAINT * min(map(np.linalg.norm, others)):
        return [-1, 1]
    unlike = [_correlation(usual, other) < least for other in others]
    return [0, *(ground for ground, needed in zip((-1, 1), unlike, strict=True) if needed)]


def distinct(references: Sequence[Reference], settings: Settings) -> list[Reference]:
    """Without those that repeat an earlier one, which would crowd out the others."""
    kept: list[tuple[Reference, Array, Array]] = []
    for reference in references:
        gradients = _gradients(reference, settings)
        colour = np.average(reference.shown().rgb, (0, 1), reference.mask)
        if not any(
            abs(np.log(reference.girth / other.girth)) < np.log(_SAME_GIRTH)
            and np.abs(colour - its_colour).max() < _SAME_COLOUR
            and _correlation(gradients, its_gradients) >= settings.duplicate_correlation
            for other, its_gradients, its_colour in kept
        ):
            kept.append((reference, gradients, colour))
    return [reference for reference, *_ in kept]


def _gradients(reference: Reference, settings: Settings) -> Array:
    image = Rendering.of(reference, settings.medium_resolution, settings)
    return np.dstack([image.feature(channel) * image.mask for channel in (ACROSS, DOWN)]).ravel()


def _contrasts(reference: Reference, settings: Settings) -> Array:
    return Rendering.of(reference, settings.scan_resolution, settings).contrast.ravel()


def _correlation(first: Array, second: Array) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
