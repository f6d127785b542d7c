"""The proposal head: a small MLP that predicts, from one token, a class and the object's whole box.

It is a dense detection head that is trained for each user's classes, on composed scenes. Its
forward pass, its gradients and its optimiser are written in NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from coilbench.models.dino.composer import NO_OBJECT, LabelledScene
from coilbench.models.dino.tokens import patch_means, token_centres
from coilbench.models.state import State, Stored
from coilbench.picture import Array

f32 = np.float32

_HIDDEN, _BATCH = 256, 768
_LEARNING_RATE, _WARM_UP, _WEIGHT_DECAY, _DROPOUT = 1.5e-3, 30, 0.05, 0.2
_BACKGROUND_SHARE = 0.6  # of a batch; the classes share the rest equally
_AREA_POWER = 0.35  # the power of its area by which an object's tokens are drawn less often
_MIN_VISIBILITY = 0.18
_MIN_OFFSET = 0.15  # tokens, from a token's centre to a side of its box
_LOG_OFFSET_BIAS = 1.0  # the logarithm of that distance, before training
_TOKEN_GAIN, _COLOUR_GAIN = f32(24), f32(1.4)  # bring the inputs to about unit variance


def head_inputs(tokens: Array, colours: Array, mean: Array) -> Array:
    """Centre, scale and join grids of tokens and colours. Returns one row for each token."""
    joined = np.dstack([(tokens - mean) * _TOKEN_GAIN, colours * _COLOUR_GAIN])
    return joined.reshape(-1, joined.shape[2])


class HeadTargets(NamedTuple):
    """The training target of each token.

    class_ids : (n,), a class or NO_OBJECT
    offsets : (n, 4), from the token's centre to the box's left, top, right and bottom, in tokens
    weights : (n,), the sampling weight; 0 for a token that is ignored
    """

    class_ids: Array
    offsets: Array
    weights: Array


def head_targets(scene: LabelledScene, patch_size: int) -> HeadTargets:
    """Label each token. One at an object's edge, or on a mostly occluded object, is ignored."""
    rows, columns = (length // patch_size for length in scene.instance_map.shape)
    class_ids = np.full(rows * columns, NO_OBJECT)
    offsets, weights = np.ones((len(class_ids), 4), f32), np.ones(len(class_ids), f32)
    best_cover, points = np.zeros(len(class_ids)), token_centres(rows, columns)
    for index, box in enumerate(scene.boxes / patch_size):
        cover = patch_means((scene.instance_map == index).astype(f32), patch_size).ravel()
        own = (cover >= max(0.5 * cover.max(), 0.1)) & (cover > best_cover)
        weights[(cover > 0.05) & (class_ids == NO_OBJECT)] = 0
        if scene.visibility[index] >= _MIN_VISIBILITY and own.any():
            class_ids[own], best_cover[own] = scene.class_ids[index], cover[own]
            offsets[own] = np.hstack([points - box[:2], box[2:] - points])[own].clip(_MIN_OFFSET)
            weights[own] = own.sum() ** -_AREA_POWER
    return HeadTargets(class_ids, offsets, weights)


class HeadVotes(NamedTuple):
    """The prediction of each token.

    probabilities : (n, classes), whose sum is the probability of any known object
    offsets : (n, 4), as in `HeadTargets`
    ious : (n,), the expected IoU of that box with the ground truth
    """

    probabilities: Array
    offsets: Array
    ious: Array


@dataclass
class ProposalHead:
    """Two layers with a residual. The last row of each matrix is its bias.

    Its outputs are a logit for each class and for the background, four box offsets, and the IoU.
    """

    first: Array
    second: Array
    last: Array

    state: ClassVar[State] = {  # of an ensemble, stacked
        "first": Stored(np.float16, ("heads", "inputs", "hidden")),
        "second": Stored(np.float16, ("heads", "hidden and bias", "hidden")),
        "last": Stored(np.float16, ("heads", "hidden and bias", "outputs")),
    }

    @classmethod
    def fit(
        cls, inputs: Array, targets: HeadTargets, classes: int, steps: int, rng: np.random.Generator
    ) -> "ProposalHead":
        """Train a head by AdamW, on `head_inputs` (tokens, width)."""
        shapes = (inputs.shape[1], _HIDDEN), (_HIDDEN, _HIDDEN), (_HIDDEN, classes + 6)
        matrices = [
            np.vstack([rng.normal(0, n**-0.5 / 2, (n, m)), np.zeros(m)]).astype(f32)
            for n, m in shapes
        ]
        head, optimiser = cls(*matrices), _AdamW(matrices)
        shares = np.where(targets.class_ids == NO_OBJECT, 1, (1 / _BACKGROUND_SHARE - 1) / classes)
        totals = np.bincount(targets.class_ids + 1, targets.weights)[targets.class_ids + 1]
        frequencies = targets.weights * shares / (totals + 1e-9)
        drawn = rng.choice(len(frequencies), (steps, _BATCH), p=frequencies / frequencies.sum())
        kept = (rng.random((4 * _BATCH, inputs.shape[1])) > _DROPOUT) / f32(1 - _DROPOUT)
        for step, rows in enumerate(drawn):
            x = inputs[rows] * kept[rng.integers(3 * _BATCH) :][:_BATCH]
            peak_rate = _LEARNING_RATE * min(1, (step + 1) / _WARM_UP)
            _, gradients = head.gradients(x, targets.class_ids[rows], targets.offsets[rows])
            optimiser.step(gradients, peak_rate * (1 + np.cos(np.pi * step / steps)) / 2)
        return head

    def predict(self, inputs: Array) -> HeadVotes:
        """Run the head on `head_inputs` (n, width)."""
        outputs = self._layers(inputs)[-1]
        probabilities = softmax(outputs[:, :-5], axis=1)[:, :-1]
        return HeadVotes(probabilities, _offsets(outputs), expit(outputs[:, -1]))

    def gradients(self, x: Array, class_ids: Array, offsets: Array) -> tuple[float, list[Array]]:
        """The mean loss, and its gradient for each matrix.

        The loss is the class's cross-entropy, and on objects the box's −log IoU and the
        cross-entropy of the predicted IoU against the actual one.
        """
        first, second, both, outputs = self._layers(x)
        loss, slopes = _loss(outputs, class_ids, offsets)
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


def _offsets(outputs: Array) -> Array:
    return np.exp(np.clip(outputs[:, -5:-1] + _LOG_OFFSET_BIAS, -4, 4))


def _loss(outputs: Array, class_ids: Array, true: Array) -> tuple[float, Array]:
    """See `ProposalHead.gradients`. The background's logit is the last, where NO_OBJECT points."""
    rows, known = np.arange(len(class_ids)), (class_ids != NO_OBJECT)[:, None]
    of_classes = softmax(outputs[:, :-5], axis=1)
    loss = -np.log(of_classes[rows, class_ids] + 1e-20).sum()
    of_classes[rows, class_ids] -= 1
    predicted = _offsets(outputs)
    spans, true_spans, common_spans = (
        r[:, :2] + r[:, 2:] for r in (predicted, true, np.minimum(predicted, true))
    )
    area, true_area, common = (s[:, :1] * s[:, 1:] for s in (spans, true_spans, common_spans))
    union = area + true_area - common
    of_area = np.tile(spans[:, ::-1], 2)
    of_common = np.tile(common_spans[:, ::-1], 2) * (predicted < true)
    of_offsets = ((of_area - of_common) / union - of_common / common) * predicted
    loss -= (np.log(common / union) * known).sum()
    of_iou = expit(outputs[:, -1:]) - common / union
    slopes = np.hstack([of_classes, of_offsets * known, of_iou * known])
    return float(loss) / len(class_ids), slopes / len(class_ids)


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
            matrix *= f32(1 - rate * _WEIGHT_DECAY)
            matrix -= stride * mean / (np.sqrt(square) + f32(1e-8))
