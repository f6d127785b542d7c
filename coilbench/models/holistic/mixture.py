"""Growing a Gaussian mixture by splitting its components.

With one pooled variance and the maximum approximation, each vector belongs to its nearest mean, so
EM for the mixture is k-means.
"""

import numpy as np

from coilbench.picture import Array

_ITERATIONS = 6  # of the power method, and at most of k-means


def split_components(vectors: Array, assignments: Array, max_components: int) -> Array:
    """Split each component in two along its principal axis, and refine the result by k-means.

    vectors : (n, d)
    assignments : (n,), each vector's component
    max_components : splitting stops at this number. The components with most scatter go first.

    Returns the new assignments (n,), numbered from 0 without gaps.
    """
    assignments = _renumbered(assignments)
    count = assignments.max() + 1
    members = [np.flatnonzero(assignments == component) for component in range(count)]
    centred = [vectors[indices] - vectors[indices].mean(axis=0) for indices in members]
    scatter = np.array([(offsets**2).sum() for offsets in centred])
    to_split = np.argsort(-scatter, kind="stable")[: max(0, max_components - count)]
    for new, component in enumerate(to_split, count):
        offsets = centred[component]
        axis = offsets[(offsets**2).sum(axis=1).argmax()]
        for _ in range(_ITERATIONS):
            axis = offsets.T @ (offsets @ axis)
            axis /= np.abs(axis).max() + 1e-30
        assignments[members[component][offsets @ axis > 0]] = new
    return _k_means(vectors, assignments)


def component_means(values: Array, assignments: Array) -> Array:
    """(components, ...): the mean of the values (n, ...) that are assigned to each component."""
    return np.array([values[assignments == k].mean(axis=0) for k in range(assignments.max() + 1)])


def _k_means(vectors: Array, assignments: Array) -> Array:
    """Lloyd's algorithm from these assignments. Components that become empty are dropped."""
    for _ in range(_ITERATIONS):
        assignments = _renumbered(assignments)
        means = component_means(vectors, assignments)
        nearest = (vectors @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)
        if (nearest == assignments).all():
            break
        assignments = nearest
    return _renumbered(assignments)


def _renumbered(assignments: Array) -> Array:
    return np.unique_inverse(assignments).inverse_indices
