"""The proposal head's input: how each token of a scene resembles the classes that suit it best.

The head never sees which classes those are, so it serves any gallery. It runs once for a level of
the pyramid, however many classes there are.
"""

from typing import NamedTuple

import cv2
import numpy as np

from coilbench.models.dino.prototypes import GEOMETRY_FEATURES, Prototypes
from coilbench.models.dino.tokens import COLOUR_CHANNELS, COLOUR_FEATURES
from coilbench.picture import Array

_SCAN_BUDGET = 6144  # prototypes that every token is compared with; the classes share them equally,
_MIN_SCANNED = 8  # but each gets at least this many
_NEAR_SIGMA, _WIDE_SIGMA = 0.8, 2.0  # tokens, of two blurs of each class's response
_TEMPERATURE = np.float32(0.05)  # of the softmax over a class's prototypes
_CLASSES_PER_BATCH = 64  # limits memory
_CLASS_FEATURES = 8 + GEOMETRY_FEATURES + 2 * COLOUR_CHANNELS

SCAN_FEATURES = 2 * _CLASS_FEATURES + COLOUR_FEATURES + 5


class Scan(NamedTuple):
    """A level of a scene, compared with a gallery.

    features : float32 (rows, columns, SCAN_FEATURES)
    class_ids : (rows, columns), the class that suits each token best
    """

    features: Array
    class_ids: Array


def scan(tokens: Array, colours: Array, prototypes: Prototypes, use_colour: bool) -> Scan:
    """Choose two classes for each token, and compare the token with their prototypes.

    The first class responds most at the token itself. The second is the other class that responds
    most in a wider neighbourhood.

    tokens, colours : (rows, columns, …), the early tokens and their colour features
    prototypes : of all the classes, as in `Gallery`
    use_colour : if not, the differences in colour are given as 0
    """
    own, near, wide = class_responses(tokens, prototypes.tokens)
    first = (own + near).argmax(axis=2)
    second = np.where(np.arange(own.shape[2]) == first[..., None], -1, wide).argmax(axis=2)
    maps = []
    for class_ids in (first, second):
        blurred = [np.take_along_axis(each, class_ids[..., None], 2) for each in (near, wide)]
        compared = _compare(tokens, colours, prototypes, class_ids)
        compared[..., -2 * COLOUR_CHANNELS :] *= use_colour
        maps += [4 * np.dstack(blurred) - 1.2, compared]
    for axis in (0, 1):  # where neighbouring tokens differ, there may be an edge between objects
        maps.append((tokens * _next_along(tokens, axis)).sum(axis=2) * 3 - 1.5)
        maps.append(first == _next_along(first, axis))
    features = np.dstack([*maps, colours / 2, np.full(first.shape, use_colour)])
    return Scan(features.astype(np.float32), first)


def class_responses(tokens: Array, prototypes: Array) -> tuple[Array, Array, Array]:
    """Each token's best similarity to each class, (rows, columns, classes), and two blurs."""
    count = max(_SCAN_BUDGET // len(prototypes), _MIN_SCANNED)
    flat, batches = tokens.reshape(-1, tokens.shape[2]), []
    for start in range(0, len(prototypes), _CLASSES_PER_BATCH):
        batch = prototypes[start : start + _CLASSES_PER_BATCH, :count]
        similarities = batch.reshape(-1, flat.shape[1]) @ flat.T
        best = (
            similarities.reshape(*batch.shape[:2], -1).max(axis=1).T.reshape(*tokens.shape[:2], -1)
        )
        blurs = [cv2.GaussianBlur(best, (0, 0), sigma) for sigma in (_NEAR_SIGMA, _WIDE_SIGMA)]
        batches.append([each.reshape(best.shape) for each in (best, *blurs)])
    own, near, wide = map(np.dstack, zip(*batches, strict=True))
    return own, near, wide


def _compare(tokens: Array, colours: Array, prototypes: Prototypes, class_ids: Array) -> Array:
    """(rows, columns, _CLASS_FEATURES - 2): each token against the prototypes of its own class."""
    features = np.zeros((*class_ids.shape, _CLASS_FEATURES - 2), np.float32)
    for class_id in np.unique(class_ids):
        chosen = class_ids == class_id
        centres, geometry, centre_colours = (each[class_id] for each in prototypes)
        similarities = tokens[chosen] @ centres.T
        best = similarities.max(axis=1, keepdims=True)
        weights = np.exp((similarities - best) / _TEMPERATURE)
        totals = weights.sum(axis=1, keepdims=True)
        weights /= totals
        expected = weights @ geometry
        spread = np.sqrt(np.abs(weights @ geometry[:, :2] ** 2 - expected[:, :2] ** 2))
        colour = colours[chosen][:, :COLOUR_CHANNELS]
        errors = colour - weights @ centre_colours
        nearest_errors = np.abs(colour - centre_colours[similarities.argmax(axis=1)])
        levels = 5 * best - 1.5, 10 * similarities.mean(axis=1), 10 * similarities.std(axis=1)
        columns = *levels, np.log(totals) - 1, 2 * spread, expected, errors, nearest_errors
        features[chosen] = np.column_stack(columns)
    return features


def _next_along(values: Array, axis: int) -> Array:
    """Each token's neighbour below or to the right. The last ones are their own neighbours."""
    return values.take(np.arange(values.shape[axis]) + 1, axis, mode="clip")
