"""Fitting a class's templates to the visible part of an object, without stretching them.

`Comparison` lets a template stretch to fill the crop, which absorbs changes of viewpoint. But if
the crop holds only a part of an object, such as a saucepan without its handle, that squeezes the
whole template into the part. A similarity transform keeps the template's proportions, and so shows
where the rest of the object is.

Points are complex numbers x + iy here, so a similarity transform is `factor * point + shift`.
"""

from typing import NamedTuple

import cv2
import numpy as np

from coilbench.models.dino.gallery import ClassEntry
from coilbench.models.dino.matching import (
    CHANCE_SIMILARITY,
    MATCHING_COST,
    DescribedCrop,
    best_matches,
)
from coilbench.models.dino.shortlist import top_k
from coilbench.picture import Array

_MIN_TOKENS = 8  # if the mask has fewer, this many of its likeliest tokens are used
# The templates with the most similar mean token are matched, and the best of those are fitted.
_MATCHED_TEMPLATES, _FITTED_TEMPLATES = 10, 2
_RANSAC_TOLERANCE, _RANSAC_ITERATIONS = 1.0, 50  # the tolerance is in tokens
_REFINEMENTS = 3


class _Alignment(NamedTuple):
    """A similarity transform from a template to a crop, and how well their tokens then match."""

    score: float
    factor: complex
    shift: complex


def fitted_outline(crop: DescribedCrop, mask: Array, entry: ClassEntry) -> Array:
    """Fit the best of a class's templates to those tokens of a crop that show the object.

    mask : (crop tokens,), the log odds that each does

    Returns (points, 2): that template's hull, in the image's pixels.
    """
    on_object = top_k(mask, max((mask > 0).sum(), _MIN_TOKENS))
    window, columns = crop.window, crop.halved_columns[:, on_object]
    token_side = np.sqrt(window.size.prod() / len(mask))
    box_sides = np.array([window.box.width, window.box.height]) / token_side
    targets = crop.positions[on_object] * box_sides @ (1, 1j)

    tried = top_k(entry.pooled_descriptors @ columns.sum(axis=1), _MATCHED_TEMPLATES)
    similarities = {index: columns.T @ entry.templates[index].tokens.T for index in tried.tolist()}
    ranked = sorted(similarities, key=lambda index: -similarities[index].max(axis=1).sum())
    alignments = {}
    for index in ranked[:_FITTED_TEMPLATES]:
        template = entry.templates[index]
        sources = template.positions @ (template.aspect, 1j)
        alignments[index] = _align(similarities[index], sources, targets)
    index, best = max(alignments.items(), key=lambda item: item[1].score)

    hull = entry.hulls[index] @ (entry.templates[index].aspect, 1j)
    return window.to_image(_as_rows(best.factor * hull + best.shift) / box_sides)


def _align(similarities: Array, sources: Array, targets: Array) -> _Alignment:
    """Start from RANSAC on each target's most similar source, and then match and refit in turn.

    similarities : (targets, sources)
    """
    matched, target_rows = sources[similarities.argmax(axis=1)], _as_rows(targets)
    start, _ = cv2.estimateAffinePartial2D(
        _as_rows(matched),
        target_rows,
        ransacReprojThreshold=_RANSAC_TOLERANCE,
        maxIters=_RANSAC_ITERATIONS,
        refineIters=0,
    )
    if start is None or not np.isfinite(start).all():  # such as when all have the same match
        factor, shift = targets.std() / (sources.std() + 1e-9), targets.mean()
    else:
        factor, _, shift = (1, 1j) @ start
    for _ in range(_REFINEMENTS):
        placed = _as_rows(factor * sources + shift)
        scores, matches, _, _ = best_matches(similarities, target_rows, placed, MATCHING_COST)
        weights = np.maximum(scores - CHANCE_SIMILARITY, 1e-4) ** 2
        factor, shift = _fit_similarity(sources[matches], targets, weights / weights.sum())
    return _Alignment(float(np.maximum(scores, 0).mean()), factor, shift)


def _fit_similarity(sources: Array, targets: Array, weights: Array) -> tuple[complex, complex]:
    """Return the factor and the shift that map points onto others. The weights sum to 1.

    The scale is the ratio of the two spreads (Horn, 1987). Least squares would shrink the template,
    as the positions of its matched tokens are noisy too.
    """
    source_mean, target_mean = weights @ sources, weights @ targets
    first, second = sources - source_mean, targets - target_mean
    scale = np.sqrt((weights @ np.abs(second) ** 2) / (weights @ np.abs(first) ** 2 + 1e-4))
    factor = scale * np.exp(1j * np.angle(weights @ (second * first.conj())))
    return factor, target_mean - factor * source_mean


def _as_rows(points: Array) -> Array:
    """Convert complex points (n,) to float32 (n, 2)."""
    return points.astype(np.complex64).view(np.float32).reshape(-1, 2)
