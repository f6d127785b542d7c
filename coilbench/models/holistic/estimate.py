"""Estimating references and their variance from the regions of training images."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.holistic.mixture import component_means
from coilbench.models.holistic.references import (
    Cut,
    References,
    inscribed_rectangles,
    object_boxes,
    rectangles,
)
from coilbench.picture import Array

_OBJECT_CONTRAST = 25  # greys from the background at which a learnt cell counts as all object


@dataclass(frozen=True)
class ClassModel:
    """One class's references, and the mean squared residual of its training pixels."""

    references: References
    residual: float


def vectors_of(cuts: Sequence[Cut], shade: float) -> Array:
    """(n, r²): the cuts in front of a background of this grey."""
    return np.array([(cut.mean + f32(shade) * cut.clear).ravel() for cut in cuts])


def estimate_class(
    code: int, cuts: Sequence[Cut], views: Array, members: Array | None, shade: float, region: str
) -> ClassModel:
    """A mixture with these `members`, or for None a kernel density.

    A kernel density's residual is that of each cut under the nearest other one.
    """
    vectors = vectors_of(cuts, shade).astype(float)
    groups = np.arange(len(cuts)) if members is None else members
    means = component_means(np.array([cut.mean for cut in cuts]), groups)
    clear = component_means(np.array([cut.clear for cut in cuts]), groups)
    centres = component_means(vectors, groups)
    distances = (
        (vectors**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1) - 2 * vectors @ centres.T
    )
    typical = views[distances.argmin(axis=0)]
    if members is None and len(cuts) > 1:
        np.fill_diagonal(distances, np.inf)
    residual = distances.min(axis=1).mean() / vectors.shape[1] + np.mean([c.detail for c in cuts])

    learnt = np.minimum(np.abs(means - shade) / _OBJECT_CONTRAST, 1) ** 2
    coverage = (1 - clear if clear.any() else learnt).astype(f32)
    boxes, regions = object_boxes(coverage), np.ones_like(means)
    if region == "rectangle":
        regions = rectangles(boxes, means.shape[1])
    elif region == "inscribed":
        regions = inscribed_rectangles(coverage)
    spans = np.array([cut.span for cut in cuts])
    references = References(
        means=means,
        clear=clear,
        regions=regions,
        boxes=boxes,
        spans=component_means(spans, groups),
        codes=np.full(len(means), code),
        log_priors=np.log(np.bincount(groups) / len(cuts)),
        views=typical,
    )
    return ClassModel(references, float(residual))


def joined(models: Sequence[ClassModel]) -> References:
    """All the classes' references together."""
    names = [field.name for field in fields(References)]
    return References(
        *(np.concatenate([getattr(m.references, name) for m in models]) for name in names)
    )


def pooled_variance(models: Sequence[ClassModel], floor: float) -> float:
    """σ₁², in which every class weighs the same."""
    return max(float(np.mean([model.residual for model in models])), floor)
