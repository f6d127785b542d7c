"""The training loop of either head, with checkpoints, and the export to ONNX."""

import io
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch

from coilbench.picture import Array

Sampler = Callable[[np.random.Generator], Mapping[str, Array]]
"""Draws a batch: the network's inputs and its targets, by name."""

_MAX_GRADIENT = 1.0
_STEPS_PER_CHECKPOINT = 500

log = logging.getLogger(__name__)


def train(
    make_network: Callable[[], torch.nn.Module],
    draw: Sampler,
    steps: int,
    seed: int,
    checkpoint: Path,
) -> torch.nn.Module:
    """Minimise a network's `loss` by AdamW, at its `weight_decay` and `peak_rate`.

    checkpoint : the file from which it resumes, if that exists. Resuming changes no result.
    """
    torch.set_num_threads(1)  # so that the result does not depend on the number of cores
    torch.manual_seed(seed)
    network = make_network()
    optimiser = torch.optim.AdamW(
        network.parameters(), weight_decay=network.weight_decay, fused=True
    )
    first = 0
    if checkpoint.exists():
        first, *states = torch.load(checkpoint)
        for part, state in zip((network, optimiser), states, strict=True):
            part.load_state_dict(state)
    for start in range(first, steps, _STEPS_PER_CHECKPOINT):
        began, losses, stop = time.perf_counter(), [], min(start + _STEPS_PER_CHECKPOINT, steps)
        rng = np.random.default_rng([seed, start])
        torch.manual_seed(rng.integers(2**31))
        for step in range(start, stop):
            rate = network.peak_rate * min((step + 1) / (0.03 * steps), 1 - step / steps)
            optimiser.param_groups[0]["lr"] = rate
            loss = network.loss(_tensors(draw(rng)))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT)
            optimiser.step()
            losses.append(loss.item())
        partial = checkpoint.with_suffix(".partial")
        torch.save((stop, network.state_dict(), optimiser.state_dict()), partial)
        partial.replace(checkpoint)
        seconds = time.perf_counter() - began
        log.info(
            "%s: step %d of %d, loss %.4f, %.0f s",
            checkpoint.stem,
            stop,
            steps,
            np.mean(losses),
            seconds,
        )
    return network.eval()


def to_onnx(network: torch.nn.Module, example: Mapping[str, Array]) -> bytes:
    """Serialise a network. All axes of its inputs but the last may have any length."""
    batch, names = _tensors(example), list(network.inputs)
    axes = {name: {n: f"{name}_{n}" for n in range(batch[name].ndim - 1)} for name in names}
    inputs, file = tuple(batch[name][:1] for name in names), io.BytesIO()
    torch.onnx.export(
        network, inputs, file, input_names=names, dynamic_axes=axes, opset_version=17, dynamo=False
    )
    return file.getvalue()


def _tensors(batch: Mapping[str, Array]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(values).float() for name, values in batch.items()}
