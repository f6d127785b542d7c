"""The head: a small network that tells, from one token, its object's class and whole box."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from coilbench.models.dino.composer import NOBODY, Scene
from coilbench.models.dino.tokens import patch_means, token_centres
from coilbench.picture import Array

f32 = np.float32

_HIDDEN, _BATCH = 256, 768
_RATE, _WARM_UP, _DECAY, _DROPOUT = 1.5e-3, 30, 0.05, 0.2
_BACKGROUND_SHARE = 0.6  # of a batch; the classes share the rest equally
_AGAINST_AREA = 0.35  # the power of its area by which an object's tokens are drawn less often
_LEAST_SHOWN = 0.18
_LEAST_REACH = 0.15  # tokens, from a token's centre to a side of its box
_USUAL_REACH = 1.0  # the logarithm of that distance, before learning


class Lessons(NamedTuple):
    """What tokens should tell.

    codes : (n,), a class or NOBODY
    reaches : (n, 4), from the token's centre to the box's left, top, right and bottom, in tokens
    weights : (n,), how often each is drawn; 0 for one that teaches nothing
    """

    codes: Array
    reaches: Array
    weights: Array


def lessons_of(scene: Scene, patch_size: int) -> Lessons:
    """A token that an object only grazes, or of one that is mostly hidden, teaches nothing."""
    rows, columns = (length // patch_size for length in scene.owners.shape)
    codes = np.full(rows * columns, NOBODY)
    reaches, weights = np.ones((len(codes), 4), f32), np.ones(len(codes), f32)
    most, points = np.zeros(len(codes)), token_centres(rows, columns)
    for index, box in enumerate(scene.boxes / patch_size):
        cover = patch_means((scene.owners == index).astype(f32), patch_size).ravel()
        own = (cover >= max(0.5 * cover.max(), 0.1)) & (cover > most)
        weights[(cover > 0.05) & (codes == NOBODY)] = 0
        if scene.shown[index] >= _LEAST_SHOWN and own.any():
            codes[own], most[own] = scene.codes[index], cover[own]
            reaches[own] = np.hstack([points - box[:2], box[2:] - points])[own].clip(_LEAST_REACH)
            weights[own] = own.sum() ** -_AGAINST_AREA
    return Lessons(codes, reaches, weights)


class Votes(NamedTuple):
    """classes : (n, classes), whose sum is the chance of any known object
    reaches : (n, 4), as in `Lessons`
    fits : (n,), the expected overlap of that box with the true one
    """

    classes: Array
    reaches: Array
    fits: Array


@dataclass
class Head:
    """Two layers with a residual. The last row of each matrix is its bias.

    Its outputs are a logit for each class and for the background, four reaches, and the fit.
    """

    first: Array
    second: Array
    last: Array

    @classmethod
    def learnt(
        cls, inputs: Array, lessons: Lessons, classes: int, steps: int, rng: np.random.Generator
    ) -> "Head":
        """By AdamW, on `inputs` (tokens, width) of zero mean and about unit variance."""
        shapes = (inputs.shape[1], _HIDDEN), (_HIDDEN, _HIDDEN), (_HIDDEN, classes + 6)
        matrices = [
            np.vstack([rng.normal(0, n**-0.5 / 2, (n, m)), np.zeros(m)]).astype(f32)
            for n, m in shapes
        ]
        head, optimiser = cls(*matrices), _AdamW(matrices)
        shares = np.where(lessons.codes == NOBODY, 1, (1 / _BACKGROUND_SHARE - 1) / classes)
        totals = np.bincount(lessons.codes + 1, lessons.weights)[lessons.codes + 1]
        chances = lessons.weights * shares / (totals + 1e-9)
        drawn = rng.choice(len(chances), (steps, _BATCH), p=chances / chances.sum())
        kept = (rng.random((4 * _BATCH, inputs.shape[1])) > _DROPOUT) / f32(1 - _DROPOUT)
        for step, rows in enumerate(drawn):
            x = inputs[rows] * kept[rng.integers(3 * _BATCH) :][:_BATCH]
            rate = _RATE * min(1, (step + 1) / _WARM_UP) * (1 + np.cos(np.pi * step / steps)) / 2
            optimiser.step(head.gradients(x, lessons.codes[rows], lessons.reaches[rows])[1], rate)
        return head

    def votes(self, inputs: Array) -> Votes:
        outputs = self._layers(inputs)[-1]
        return Votes(softmax(outputs[:, :-5], 1)[:, :-1], _reaches(outputs), expit(outputs[:, -1]))

    def gradients(self, x: Array, codes: Array, reaches: Array) -> tuple[float, list[Array]]:
        """The mean loss, and its gradient for each matrix.

        The loss is the class's cross-entropy, and on objects the box's −log overlap and the fit's
        cross-entropy against that overlap.
        """
        first, second, both, outputs = self._layers(x)
        loss, slopes = _loss(outputs, codes, reaches)
        of_both = slopes @ self.last[:-1].T
        of_second = of_both * (second > 0)
        of_first = (of_both + of_second @ self.second[:-1].T) * (first > 0)
        pairs = (x, of_first), (first, of_second), (both, slopes)
        return loss, [np.vstack([given.T @ slope, slope.sum(axis=0)]) for given, slope in pairs]

    def _layers(self, x: Array) -> tuple[Array, Array, Array, Array]:
        first = np.maximum(x @ self.first[:-1] + self.first[-1], 0)
        second = np.maximum(first @ self.second[:-1] + self.second[-1], 0)
        both = first + second
        return first, second, both, both @ self.last[:-1] + self.last[-1]


def _reaches(outputs: Array) -> Array:
    return np.exp(np.clip(outputs[:, -5:-1] + _USUAL_REACH, -4, 4))


def _loss(outputs: Array, codes: Array, true: Array) -> tuple[float, Array]:
    """See `Head.gradients`. The background's logit is the last, where NOBODY points."""
    rows, known = np.arange(len(codes)), (codes != NOBODY)[:, None]
    of_classes = softmax(outputs[:, :-5], axis=1)
    loss = -np.log(of_classes[rows, codes] + 1e-20).sum()
    of_classes[rows, codes] -= 1
    ours = _reaches(outputs)
    spans, true_spans, common_spans = (
        r[:, :2] + r[:, 2:] for r in (ours, true, np.minimum(ours, true))
    )
    area, true_area, common = (s[:, :1] * s[:, 1:] for s in (spans, true_spans, common_spans))
    union = area + true_area - common
    of_area = np.tile(spans[:, ::-1], 2)
    of_common = np.tile(common_spans[:, ::-1], 2) * (ours < true)
    of_reaches = ((of_area - of_common) / union - of_common / common) * ours
    loss -= (np.log(common / union) * known).sum()
    of_fit = expit(outputs[:, -1:]) - common / union
    slopes = np.hstack([of_classes, of_reaches * known, of_fit * known])
    return float(loss) / len(codes), slopes / len(codes)


class _AdamW:
    def __init__(self, matrices: Sequence[Array]) -> None:
        self.matrices, self.steps = matrices, 0
        self.means, self.squares = ([np.zeros_like(m) for m in matrices] for _ in range(2))

    def step(self, gradients: Sequence[Array], rate: float) -> None:
        self.steps += 1
        stride = f32(rate * (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps))
        for matrix, gradient, mean, square in zip(
            self.matrices, gradients, self.means, self.squares, strict=True
        ):
            mean += f32(0.1) * (gradient - mean)
            square += f32(0.01) * (gradient * gradient - square)
            matrix *= f32(1 - rate * _DECAY)
            matrix -= stride * mean / (np.sqrt(square) + f32(1e-8))
