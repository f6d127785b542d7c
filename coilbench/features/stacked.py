"""The base class of histogram cues that process a batch as one tall image.

Stacking pictures of the same shape means fewer and longer native calls, so threads spend less time
waiting for the GIL.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from coilbench.compute.compiled import kernel
from coilbench.features.base import Cue
from coilbench.picture import Array, Picture

# Neighbouring pixels count into separate copies of the histogram. On a plain background they all
# fall into one bin, and each increment of a single counter would have to wait for the last.
_COPIES = 4


class StackedCue(Cue):
    """A joint histogram of `bins` × `bins` over the visible pixels, which sums to 1.

    A subclass implements `_bin_ids`.
    """

    bins: int

    def extract(self, picture: Picture) -> Array:
        return self._histograms([picture])[0]

    def extract_batch(self, pictures: Sequence[Picture]) -> Array:
        if type(self).extract is not StackedCue.extract:  # a subclass has overridden `extract`
            return super().extract_batch(pictures)
        runs = itertools.groupby(pictures, lambda picture: picture.pixels.shape)
        return np.concatenate([self._histograms(list(run)) for _, run in runs])

    def _bin_ids(self, stack: Picture, count: int) -> Array:
        """uint16: each pixel's bin, where `stack` is `count` pictures joined top to bottom."""
        raise NotImplementedError

    def _histograms(self, pictures: Sequence[Picture]) -> Array:
        stack = Picture(np.concatenate([each.pixels for each in pictures]))
        hidden = self.bins**2  # an extra bin for the transparent pixels
        bin_ids = self._bin_ids(stack, len(pictures)).reshape(len(pictures), -1)
        for row, picture in zip(bin_ids, pictures, strict=True):
            if picture.visible is not None:
                row[~picture.visible.ravel()] = hidden
        counts = _counts(bin_ids, hidden + 1)[:, :hidden]
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


@kernel
def _counts(bin_ids: Array, bins: int) -> Array:
    counts = np.zeros((len(bin_ids), _COPIES, bins), np.int32)
    for n in range(len(bin_ids)):
        row, copies = bin_ids[n], counts[n]
        for p in range(len(row)):
            copies[np.uint64(p) % np.uint64(_COPIES), row[p]] += 1
    return counts.sum(axis=1)
