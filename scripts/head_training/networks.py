"""The layers and the losses of the two heads, in PyTorch.

coilbench/models/dino/heads.py describes their inputs and outputs.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import relu, smooth_l1_loss, softplus

from coilbench.models.dino.comparison import PAIR_FEATURES, TOKEN_FEATURES
from coilbench.models.dino.encoder import EARLY_WIDTH, IDENTITY_WIDTH
from coilbench.models.dino.scanning import SCAN_FEATURES

Batch = Mapping[str, Tensor]

_TOKEN_GAIN = 13.0  # brings the entries of a unit vector to about unit variance
_TOKEN_DROPOUT = 0.15
_SIGNS = torch.tensor([-1.0, -1.0, 1.0, 1.0])  # the outward directions of the edges of a box
_PAIR_BOX_GAIN = 5  # `Comparison.pair_features` starts with the aligned box's shift, times this


class ProposalNetwork(nn.Module):
    """An MLP on each token, and then residual 3 × 3 convolutions with rising dilation."""

    inputs = "tokens", "features"
    peak_rate, weight_decay = 3e-3, 0.05

    def __init__(self, width: int = 80) -> None:
        super().__init__()
        self.appearance = nn.Sequential(
            nn.Dropout(_TOKEN_DROPOUT), nn.Linear(EARLY_WIDTH, width), nn.ReLU()
        )
        self.stem = nn.Sequential(
            nn.Linear(width + SCAN_FEATURES, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(),
                nn.Conv2d(width, width, 1),
            )
            for dilation in (1, 2, 4, 2, 1)
        )
        self.output = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 8))

    def forward(self, tokens: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        objectness, offsets, ious, axes = self._logits(tokens, features)
        return objectness.sigmoid(), offsets, ious.sigmoid(), axes

    def loss(self, batch: Batch) -> Tensor:
        """The cross-entropy of objectness and expected IoU, -log IoU, and the axes' error."""
        objectness, offsets, ious, axes = self._logits(batch["tokens"], batch["features"])
        actual = _iou(offsets * _SIGNS, batch["offsets"] * _SIGNS)
        of_boxes = (
            cross_entropy(ious, actual.detach(), reduction="none")
            - 1.5 * (actual + 0.02).log()
            + 1.5 * smooth_l1_loss(axes, batch["axes"], reduction="none", beta=0.05).sum(dim=-1)
        )
        of_objectness = cross_entropy(objectness, batch["known"], batch["weights"])
        return 2 * of_objectness + (of_boxes * batch["box_weights"]).mean()

    def _logits(self, tokens: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        x = self.stem(torch.cat([self.appearance(_TOKEN_GAIN * tokens), features], dim=3))
        x = x.permute(0, 3, 1, 2)
        for block in self.blocks:
            x = x + block(x)
        y = self.output(x.permute(0, 2, 3, 1))
        return y[..., 0] - 2, (y[..., 1:5] + 0.7).clamp(-3, 4).exp(), y[..., 5], y[..., 6:]


class _PoolingBlock(nn.Module):
    """Updates each token from a summary of the pair, and the summary by attention pooling."""

    def __init__(self, width: int, summary_width: int, heads: int = 8) -> None:
        super().__init__()
        self.heads = heads
        self.context = nn.Linear(summary_width, width)
        self.hidden, self.update = nn.Linear(width, width), nn.Linear(width, width + heads)
        self.norm = nn.LayerNorm(summary_width + 4 * width)
        self.summarise = nn.Sequential(
            nn.Linear(summary_width + 4 * width, summary_width),
            nn.ReLU(),
            nn.Linear(summary_width, summary_width),
        )

    def forward(self, x: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        y = self.update(relu(self.hidden(x) + self.context(summary)[:, None]))
        x = x + y[..., self.heads :]
        pooled = y[..., : self.heads].transpose(1, 2).softmax(dim=2) @ x
        # Each head passes on half of the channels, which keeps the summary's layer small.
        halves = pooled[:, ::2, ::2], pooled[:, 1::2, 1::2]
        joined = torch.cat([summary, *(each.flatten(1) for each in halves)], dim=1)
        return x, summary + self.summarise(self.norm(joined))


class VerificationNetwork(nn.Module):
    """A set network over the tokens of a crop and of a template, with attention pooling."""

    inputs = "tokens", "crop", "template", "pair"
    peak_rate, weight_decay = 3e-3, 0.05

    def __init__(self, width: int = 48, summary_width: int = 128) -> None:
        super().__init__()
        self.appearance = nn.Linear(EARLY_WIDTH + IDENTITY_WIDTH, 12)
        self.dropout = nn.Dropout(_TOKEN_DROPOUT)
        self.of_crop = nn.Linear(TOKEN_FEATURES + 12, width)
        self.of_template = nn.Linear(TOKEN_FEATURES, width)
        self.of_pair = nn.Linear(PAIR_FEATURES, summary_width)
        self.blocks = nn.ModuleList(_PoolingBlock(width, summary_width) for _ in range(3))
        self.mask = nn.Linear(width, 1)
        self.output = nn.Sequential(nn.LayerNorm(summary_width), nn.Linear(summary_width, 7))

    def forward(
        self, tokens: Tensor, crop: Tensor, template: Tensor, pair: Tensor
    ) -> tuple[Tensor, ...]:
        return self._outputs(self.appearance(tokens), crop, template, pair)

    def _outputs(
        self, appearance: Tensor, crop: Tensor, template: Tensor, pair: Tensor
    ) -> tuple[Tensor, ...]:
        appearance = self.dropout(_TOKEN_GAIN * appearance)
        of_crop = self.of_crop(torch.cat([crop, appearance], dim=2))
        x, summary = torch.cat([of_crop, self.of_template(template)], dim=1), self.of_pair(pair)
        for block in self.blocks:
            x, summary = block(x, summary)
        y = self.output(summary)
        halfway = _SIGNS / 2 + pair[:, :4] / (2 * _PAIR_BOX_GAIN)
        return 2 * y[:, :3], halfway + 0.1 * y[:, 3:], self.mask(x[:, : crop.shape[1]])[..., 0]

    def loss(self, batch: Batch) -> Tensor:
        """The cross-entropy of the three logits and of the mask, and the box's error.

        A box counts as right to a degree that rises from IoU 0.4 to 0.6. A further term makes the
        right class rank above the others that are paired with the same crop.
        """
        crop_ids = batch["crop_id"].long()
        appearance = self.appearance(batch["tokens"])[crop_ids]
        logits, boxes, masks = self._outputs(appearance, *(batch[name] for name in self.inputs[1:]))
        actual, same_kind = _iou(boxes, batch["box"]), batch["same_kind"]
        located = (5 * actual.detach() - 2).clamp(0, 1)
        labels = torch.stack([batch["same_object"] * located, same_kind * located], dim=1)
        of_objects = (
            cross_entropy(logits[:, 2], actual.detach(), reduction="none")
            + 2 * cross_entropy(masks, batch["mask"], reduction="none").mean(dim=1)
            + 3 * (1 - actual)
            + smooth_l1_loss(boxes, batch["box"], reduction="none", beta=0.03).sum(dim=1)
        )
        of_labels = cross_entropy(logits[:, :2], labels, reduction="none") @ torch.tensor(
            [2.0, 1.0]
        )
        is_rival = (crop_ids[:, None] == crop_ids) & (batch["same_object"] == 0)
        margins = (logits[:, 0] - logits[:, :1]).masked_fill(~is_rival, -1e4)
        of_ranking = labels[:, 0] * softplus(margins.logsumexp(dim=1))
        return (
            (of_labels + 2 * of_ranking + 0.6 * same_kind * of_objects) * batch["weight"]
        ).mean()


def _iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of each pair of boxes (…, 4)."""
    low, high = first[..., :2].maximum(second[..., :2]), first[..., 2:].minimum(second[..., 2:])
    sizes = high - low, first[..., 2:] - first[..., :2], second[..., 2:] - second[..., :2]
    common, area, other_area = (s[..., 0].clamp(min=0) * s[..., 1].clamp(min=0) for s in sizes)
    return common / (area + other_area - common + 1e-6)
