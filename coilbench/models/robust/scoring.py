"""The factors of a hypothesis's score that come from its size, its surface and its exact fit.

The better a shape fits, the more the remaining differences count: that is what tells apart parts
that differ only in colour, in shade or in size.
"""

from collections.abc import Sequence

import numpy as np

from coilbench.models.robust.settings import Settings
from coilbench.models.robust.surface import BRIGHTNESS, PATTERN, TINT
from coilbench.picture import Array

SOLID = 0.4
"""The share of its outline from which a part excuses its neighbours' missing edges."""

_SMALL_GIRTH, _SMALL_EXPONENT = 28, 0.15
_USUAL_SCALES, _LEAST_SIZE_WEIGHT = (0.3, 1.4), 0.55
_SHARE_EXPONENT = 10
_SEEN = (0.25, 0.5)  # the share of the whole outline, over which an exact fit begins to count
_PLAIN_SHARES, _LEAST_PLAIN_WEIGHT = (0.65, 0.95), 0.4
_OTHER_PATTERN, _OTHER_TINT = 0.35, 0.5  # at which a score is halved
_SMALL_PATTERN = 1.0
_TINT_RATES, _BRIGHTNESS_RATES = (0.4, 1.2), (0.05, 0.25)  # with no exact fit, and with one
_MOST_IN_GREY = 0.15  # the tint that counts, where either image has no colour
_SCALE_SLACKS = (0.4, 0.015)  # the same two
_FIXED = 1.55
_USUAL_GIRTH, _USUAL_LENGTH = 60, 4  # pixels, and girths


def size_weights(girths: Array, settings: Settings) -> Array:
    """From girths in the overview. A small object has more places at which to match by chance."""
    girths = np.maximum(girths, 1e-3)
    small = np.minimum(girths / _SMALL_GIRTH, 1) ** _SMALL_EXPONENT
    return np.maximum(girths, _SMALL_GIRTH) ** settings.size_exponent * small


def taught_size_weights(scales: Array) -> Array:
    """Far from its taught size an object shows other detail, and more things resemble it."""
    beyond = np.minimum(scales / _USUAL_SCALES[0], _USUAL_SCALES[1] / np.maximum(scales, 1e-6))
    return np.clip(np.sqrt(beyond), _LEAST_SIZE_WEIGHT, 1)


def rough_likeness(differences: Array) -> Array:
    """Mild, as a rough pose puts some of a thin part's samples on the ground."""
    rates = (
        _TINT_RATES[0] * differences[:, TINT] + _BRIGHTNESS_RATES[0] * differences[:, BRIGHTNESS]
    )
    return np.exp(-rates)


def exactness(share: Array, seen: Array, differences: Array) -> Array:
    """From 0 to 1, for a rigid part just as it was taught.

    share : of the outline that could be found; seen : of the whole outline, that was found
    """
    pattern = differences[:, PATTERN]
    within = np.exp(-_SMALL_PATTERN * pattern) / (1 + (pattern / _OTHER_PATTERN) ** 4)
    return share**_SHARE_EXPONENT * np.interp(seen, _SEEN, (0, 1)) * within


def exact_bonus(exact: Array, lengths: Array, sizes: Array, settings: Settings) -> Array:
    """In units of the score by chance. Of two exact fits, the longer outline explains more."""
    usual = _USUAL_GIRTH**settings.size_exponent
    return settings.exact_weight * exact * np.sqrt(lengths / _USUAL_LENGTH) * sizes / usual


def plain_weights(share: Array) -> Array:
    """A plain part has nothing but its outline, so most of that must be there."""
    return np.interp(share, _PLAIN_SHARES, (_LEAST_PLAIN_WEIGHT, 1))


def likeness(differences: Array, exact: Array, in_colour: Array) -> Array:
    """Of the tint and the brightness."""
    tint = np.minimum(differences[:, TINT], np.where(in_colour, np.inf, _MOST_IN_GREY))
    tint_rate, brightness_rate = (
        np.interp(exact, (0, 0.5), rates) for rates in (_TINT_RATES, _BRIGHTNESS_RATES)
    )
    rates = tint_rate * tint + brightness_rate * differences[:, BRIGHTNESS]
    return np.exp(-rates) / (1 + (tint / _OTHER_TINT) ** 4)


def is_fixed(scales: Sequence[float] | None) -> bool:
    """Whether a range is so narrow that it states the size."""
    return scales is not None and scales[1] < _FIXED * scales[0]


def scale_weights(scales: Array, allowed: Sequence[float], share: Array) -> Array:
    """They fall outside the allowed scales, and sharply where the outline gives the size.

    Where two parts' ranges overlap, the one that is nearer its taught size wins.
    """
    logs, (low, high) = np.log(np.maximum(scales, 1e-6)), np.log(allowed)
    sure = np.interp(share, (0.6, 0.85), (0, 1))
    beyond = (logs - np.clip(logs, low, high)) / np.interp(sure, (0, 1), _SCALE_SLACKS)
    off_middle = np.abs(logs - (low + high) / 2) * is_fixed(allowed)
    return np.exp(-(beyond**2) - 4 * sure * off_middle)
