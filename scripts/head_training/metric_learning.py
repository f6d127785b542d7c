"""Learning the identity projection: a linear map under which tokens tell look-alikes apart."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from coilbench.models.dino.encoder import IDENTITY_WIDTH, Projection
from coilbench.picture import Array
from head_training.metric_samples import MetricSamples
from head_training.networks import Batch

_FAMILIES_PER_BATCH = 12
_DISPLACEMENT_COST = 0.8  # of a match, for each squared side of the box
_OBJECT_SHARPNESS, _TOKEN_SHARPNESS = 25, 14  # inverse temperatures of the two contrastive losses
_TOKEN_WEIGHT = 0.3


class MetricNetwork(nn.Module):
    """A linear map of whitened tokens. It starts as, and decays to, their leading components."""

    peak_rate, weight_decay = 2e-3, 1.0

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(width, IDENTITY_WIDTH))

    def matrix(self) -> Tensor:
        return torch.eye(*self.change.shape) + self.change

    def loss(self, batch: Batch) -> Tensor:
        """InfoNCE: a reference must match its own photo best, as a whole and token by token."""
        objects, _, tokens, _ = batch["tokens"].shape
        references, photos = (
            normalize(batch["tokens"] @ self.matrix(), dim=3).transpose(0, 1).flatten(1, 2)
        )
        distances = torch.cdist(*batch["positions"].transpose(0, 1).flatten(1, 2))
        scores = references @ photos.T - _DISPLACEMENT_COST * distances**2
        by_token = scores.reshape(objects * tokens, objects, tokens).amax(dim=2)
        by_object = _OBJECT_SHARPNESS * by_token.reshape(objects, tokens, objects).mean(dim=1)
        labels = torch.arange(objects)
        of_tokens = cross_entropy(_TOKEN_SHARPNESS * by_token, labels.repeat_interleave(tokens))
        of_objects = cross_entropy(by_object, labels) + cross_entropy(by_object.T, labels)
        return of_objects / 2 + _TOKEN_WEIGHT * of_tokens


class MetricSampler:
    """Draws whole families, with the reference and one photo of each member.

    whitening : is applied to the tokens first
    """

    def __init__(self, shards: Sequence[MetricSamples], whitening: Projection) -> None:
        self._positions = np.concatenate([each.positions for each in shards])
        self._tokens = np.array([whitening(family) for each in shards for family in each.tokens])

    def __call__(self, rng: np.random.Generator) -> dict[str, Array]:
        families = rng.choice(len(self._tokens), _FAMILIES_PER_BATCH, replace=False)
        images = np.array([0, rng.integers(1, self._tokens.shape[2])])
        both = {"tokens": self._tokens, "positions": self._positions}
        return {name: np.concatenate(each[families][:, :, images]) for name, each in both.items()}
