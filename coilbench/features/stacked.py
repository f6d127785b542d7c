"""Histogram cues that take pictures of one shape together, which leaves the GIL free for longer."""

import itertools
from collections.abc import Sequence

import numpy as np

from coilbench.compute.compiled import kernel
from coilbench.features.base import Cue
from coilbench.picture import Array, Picture

_LANES = 4  # of counts, as a plain ground would have each pixel wait for the one before


class StackedCue(Cue):
    """The share of a picture's visible pixels in each of `bins` × `bins` cells."""

    bins: int

    def extract(self, picture: Picture) -> Array:
        return self._histograms([picture])[0]

    def extract_batch(self, pictures: Sequence[Picture]) -> Array:
        if type(self).extract is not StackedCue.extract:  # a subclass of the user's has its own
            return super().extract_batch(pictures)
        runs = itertools.groupby(pictures, lambda picture: picture.pixels.shape)
        return np.concatenate([self._histograms(list(run)) for _, run in runs])

    def _cells(self, stack: Picture, count: int) -> Array:
        """uint16: each pixel's cell, in `count` pictures that lie one below another."""
        raise NotImplementedError

    def _histograms(self, pictures: Sequence[Picture]) -> Array:
        stack, hidden = Picture(np.concatenate([each.pixels for each in pictures])), self.bins**2
        cells = self._cells(stack, len(pictures)).reshape(len(pictures), -1)
        for own, picture in zip(cells, pictures, strict=True):
            if picture.visible is not None:
                own[~picture.visible.ravel()] = hidden
        counts = _counts(cells, hidden + 1)[:, :hidden]
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


@kernel
def _counts(cells: Array, bins: int) -> Array:
    counts = np.zeros((len(cells), _LANES, bins), np.int32)
    for n in range(len(cells)):
        own, lanes = cells[n], counts[n]
        for p in range(len(own)):
            lanes[np.uint64(p) % np.uint64(_LANES), own[p]] += 1
    return counts.sum(axis=1)
