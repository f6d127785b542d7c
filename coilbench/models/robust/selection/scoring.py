"""The factors of a hypothesis's score that come from its size, its colour and its outline fit.

The better a shape fits, the more the remaining differences count. That is what tells apart parts
that differ only in colour, in brightness or in size.

The functions take and return arrays (n,), with one value for each hypothesis. `differences` is
(n, 3), from `Interiors.compare`, and `found` is the `found_fraction` of each outline.
"""

import numpy as np

from coilbench.models.robust.alignment.interior import BRIGHTNESS, CHROMA, TEXTURE
from coilbench.models.robust.geometry import sqrt_areas_of
from coilbench.models.robust.search.query import SceneQuery
from coilbench.models.robust.search.tiles import overview_pixel_size
from coilbench.models.robust.settings import RobustSettings
from coilbench.picture import Array

# Size. Below this √area in the overview, the score falls with this smaller exponent.
_SMALL_SQRT_AREA, _SMALL_EXPONENT = 28, 0.15
_UNPENALISED_SCALES = (0.3, 1.4)  # relative to the training size; there is no penalty between them
_MIN_SCALE_WEIGHT = 0.55

# Fit quality.
_FOUND_EXPONENT = 10  # so that only a nearly complete outline counts
_WHOLE_OUTLINE_RAMP = (
    0.25,
    0.5,
)  # fractions of the whole outline between which a fit comes to count
_TEXTURE_RATE = 1.0  # of the exponential decay with a small TEXTURE difference
_TEXTURE_CUTOFF = 0.35  # a TEXTURE difference that halves the quality; beyond it, that falls fast
# A perfect fit with this √area (pixels) and outline length (object units) gets `exact_weight`.
_NOMINAL_SQRT_AREA, _NOMINAL_LENGTH = 60, 4
_TEXTURELESS_RAMP, _MIN_TEXTURELESS_WEIGHT = (0.65, 0.95), 0.4  # the ramp is over `found`

# Colour. The rates of decay rise from the first to the second as the fit quality reaches a half.
_CHROMA_RATES, _BRIGHTNESS_RATES = (0.4, 1.2), (0.05, 0.25)
_CHROMA_CUTOFF = 0.5  # a CHROMA difference that halves the score; beyond it, that falls fast
_MAX_CHROMA_IF_GREY = 0.15  # where either image is grey, chroma only breaks ties

# `scale_range`. The tolerance, in log scale, narrows as `found` rises along the ramp.
_SCALE_TOLERANCES, _SCALE_RAMP = (0.4, 0.015), (0.6, 0.85)
_OFF_CENTRE_RATE = 4  # of the decay with the log distance from the middle of a narrow range


def size_weights(scene: SceneQuery, poses: Array, settings: RobustSettings) -> Array:
    """Favour large objects, as a small one has more locations at which to match by chance."""
    sqrt_areas = np.maximum(sqrt_areas_of(poses) / overview_pixel_size(scene.picture), 1e-3)
    small = np.minimum(sqrt_areas / _SMALL_SQRT_AREA, 1) ** _SMALL_EXPONENT
    return np.maximum(sqrt_areas, _SMALL_SQRT_AREA) ** settings.size_exponent * small


def training_scale_weights(scene: SceneQuery, scales: Array) -> Array:
    """Penalise scales far from 1: the object then shows other detail, and more things resemble it.

    The size may match that in training either in pixels, or relative to the size of the image.
    """
    picture, (low, high) = scene.picture, _UNPENALISED_SCALES
    relative = scales * picture.zoom / overview_pixel_size(picture) / scene.training_zoom
    both = np.array([scales, relative])
    within = np.minimum(both / low, high / np.maximum(both, 1e-6))
    return np.clip(np.sqrt(within), _MIN_SCALE_WEIGHT, 1).max(axis=0)


def scale_range_weights(scene: SceneQuery, scales: Array, found: Array) -> Array | float:
    """Penalise scales outside `scale_range`, sharply where the outline fit gives the size.

    Where the narrow ranges of two parts overlap, the part nearer to its training size wins.
    """
    if scene.scale_range is None:
        return 1.0
    logs, (low, high) = np.log(np.maximum(scales, 1e-6)), np.log(scene.scale_range)
    certainty = np.interp(found, _SCALE_RAMP, (0, 1))
    excess = (logs - np.clip(logs, low, high)) / np.interp(certainty, (0, 1), _SCALE_TOLERANCES)
    off_centre = np.abs(logs - (low + high) / 2) * scene.fixed_scale
    return np.exp(-(excess**2) - _OFF_CENTRE_RATE * certainty * off_centre)


def fit_quality(found: Array, found_of_whole: Array, differences: Array) -> Array:
    """From 0 to 1, where 1 is a rigid part that looks exactly as it did in training.

    found_of_whole : like `found`, but as a fraction of the whole outline, visible or not
    """
    texture = differences[:, TEXTURE]
    same_texture = np.exp(-_TEXTURE_RATE * texture) / (1 + (texture / _TEXTURE_CUTOFF) ** 4)
    return (
        found**_FOUND_EXPONENT
        * np.interp(found_of_whole, _WHOLE_OUTLINE_RAMP, (0, 1))
        * same_texture
    )


def fit_bonus(quality: Array, lengths: Array, sizes: Array, settings: RobustSettings) -> Array:
    """What a good outline fit adds to the score, in units of the chance score.

    lengths : of the confirmed outlines. Of two perfect fits, the longer explains more edges.
    sizes : from `size_weights`
    """
    nominal = _NOMINAL_SQRT_AREA**settings.size_exponent
    return settings.exact_weight * quality * np.sqrt(lengths / _NOMINAL_LENGTH) * sizes / nominal


def textureless_weights(found: Array) -> Array:
    """A textureless part has only its outline to show, so most of that must be found."""
    return np.interp(found, _TEXTURELESS_RAMP, (_MIN_TEXTURELESS_WEIGHT, 1))


def rough_colour_weights(differences: Array) -> Array:
    """A mild `colour_weights` for the search, whose poses may put samples on the background."""
    chroma, brightness = differences[:, CHROMA], differences[:, BRIGHTNESS]
    return np.exp(-(_CHROMA_RATES[0] * chroma + _BRIGHTNESS_RATES[0] * brightness))


def colour_weights(differences: Array, quality: Array, in_colour: Array) -> Array:
    """Penalise differences in chroma and brightness, the more so the higher the fit quality.

    in_colour : bool, whether both the reference and the image have colour
    """
    chroma = np.minimum(differences[:, CHROMA], np.where(in_colour, np.inf, _MAX_CHROMA_IF_GREY))
    penalty = np.interp(quality, (0, 0.5), _CHROMA_RATES) * chroma
    penalty += np.interp(quality, (0, 0.5), _BRIGHTNESS_RATES) * differences[:, BRIGHTNESS]
    return np.exp(-penalty) / (1 + (chroma / _CHROMA_CUTOFF) ** 4)
