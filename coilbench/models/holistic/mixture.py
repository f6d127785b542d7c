"""Gaussian mixtures with one pooled variance, under the maximum approximation."""

import numpy as np

from coilbench.picture import Array

_PASSES = 6


def split(vectors: Array, members: Array, most: int) -> Array:
    """Split components in two along their main axis, the most scattered first, up to `most`.

    vectors : (n, d)
    members : (n,), each vector's component
    """
    members = _renumbered(members)
    count = members.max() + 1
    parts = [np.flatnonzero(members == component) for component in range(count)]
    centred = [vectors[part] - vectors[part].mean(axis=0) for part in parts]
    scatter = np.array([(offsets**2).sum() for offsets in centred])
    for new, component in enumerate(
        np.argsort(-scatter, kind="stable")[: max(0, most - count)], count
    ):
        offsets = centred[component]
        axis = offsets[(offsets**2).sum(axis=1).argmax()]
        for _ in range(_PASSES):
            axis = offsets.T @ (offsets @ axis)
            axis /= np.abs(axis).max() + 1e-30
        members[parts[component][offsets @ axis > 0]] = new
    return settle(vectors, members)


def settle(vectors: Array, members: Array) -> Array:
    """Alternate means and assignments until they rest. Empty components vanish."""
    for _ in range(_PASSES):
        members = _renumbered(members)
        means = component_means(vectors, members)
        nearest = (vectors @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)
        if (nearest == members).all():
            break
        members = nearest
    return _renumbered(members)


def component_means(values: Array, members: Array) -> Array:
    """The mean of values (n, ...) in each component."""
    return np.array(
        [values[members == component].mean(axis=0) for component in range(members.max() + 1)]
    )


def _renumbered(members: Array) -> Array:
    return np.unique(members, return_inverse=True)[1]
