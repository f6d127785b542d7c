"""Prototypes: a fixed number of typical tokens of one class, with which scenes are scanned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coilbench.models.dino.encoder import EARLY_WIDTH
from coilbench.models.dino.templates import Template
from coilbench.models.dino.tokens import COLOUR_CHANNELS, normalised
from coilbench.picture import Array

PROTOTYPES = 96
GEOMETRY_FEATURES = 9

_ITERATIONS = 6  # of k-means


class Prototypes(NamedTuple):
    """Clusters of a class's early tokens. Any leading part of them covers the class as it best can.

    tokens : (PROTOTYPES, EARLY_WIDTH), of unit length
    geometry : (PROTOTYPES, GEOMETRY_FEATURES), the mean over each cluster of: a token's x and y in
        box coordinates, their magnitudes and their product; the log of its box's aspect ratio, and
        the magnitude of that; the log of its box's side in tokens; and its coverage
    colours : (PROTOTYPES, COLOUR_CHANNELS), the mean colour of each cluster
    """

    tokens: Array
    geometry: Array
    colours: Array


def cluster_templates(templates: Sequence[Template]) -> Prototypes:
    """Cluster the tokens of a class's templates by spherical k-means."""
    tokens = np.vstack([each.tokens[:, :EARLY_WIDTH] for each in templates])
    geometry = np.vstack([_geometry(each) for each in templates])
    colours = np.vstack([each.colours[:, :COLOUR_CHANNELS] for each in templates])
    # Each template has the same weight, however many tokens it has.
    weights = np.concatenate([each.coverage / each.coverage.sum() for each in templates])
    starts = np.random.default_rng(0).permutation(len(tokens))
    centres = tokens[np.resize(starts, PROTOTYPES)]
    for _ in range(_ITERATIONS):
        similarities = centres @ tokens.T
        members = similarities == similarities.max(axis=0)
        members[np.arange(PROTOTYPES), similarities.argmax(axis=1)] = True  # so none is empty
        sizes = members @ weights
        shares = members * weights / sizes[:, None]
        centres = normalised(shares @ tokens)
    order = _coverage_order(centres, sizes)
    return Prototypes(centres[order], shares[order] @ geometry, shares[order] @ colours)


def _geometry(template: Template) -> Array:
    positions, log_aspect = 2 * template.positions, np.log(template.aspect)
    of_box = log_aspect, abs(log_aspect), np.log(template.box_tokens.prod()) / 2 - 2
    columns = positions, np.abs(positions), positions.prod(axis=1)
    return np.column_stack(
        [*columns, np.tile(of_box, (len(positions), 1)), template.coverage]
    ).astype("f4")


def _coverage_order(centres: Array, sizes: Array) -> list[int]:
    """Order clusters greedily: each adds the most to the similarity of all to their nearest."""
    similarities = centres @ centres.T
    order: list[int] = []
    covered = np.zeros(len(centres), np.float32)
    for _ in centres:
        gains = np.maximum(similarities, covered) @ sizes
        gains[order] = -1
        order.append(int(gains.argmax()))
        covered = np.maximum(covered, similarities[order[-1]])
    return order
