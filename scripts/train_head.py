"""Train the weights that `holistic_dino` ships: its two projections and its two heads.

`make head` runs this. It needs PyTorch, COIL-100 and the background photos, and it never reads the
collections of real photos. Each finished step is kept in the work folder, so an interrupted
training resumes where it stopped. Delete that folder after changing the code of a step.

head_training/__init__.py maps the steps to their files.
"""

import argparse
import hashlib
import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import joblib
import torch
from head_training import data
from head_training.metric_learning import MetricNetwork, MetricSampler
from head_training.metric_samples import METRIC_SHARDS, metric_shard
from head_training.networks import ProposalNetwork, VerificationNetwork
from head_training.optimisation import Sampler, to_onnx, train
from head_training.proposal_samples import ProposalSampler, proposal_shard
from head_training.verification_samples import (
    DRAFT_HEAD,
    VerificationSampler,
    crop_shard,
    pair_shard,
)
from head_training.workspace import Workspace

from coilbench.backbones.weights import SMALL, find_checkpoint
from coilbench.checks.errors import UserError
from coilbench.io.files import user_folder
from coilbench.models.dino import weights

_METRIC_STEPS = 700
_STEPS = {DRAFT_HEAD: 1500, weights.PROPOSAL: 13_000, weights.VERIFICATION: 12_000}


def train_weights(workspace: Workspace, output: Path) -> None:
    """Run each step that the workspace lacks, and copy the weights to the folder `output`."""
    if not (workspace.folder / weights.PROJECTIONS).exists():
        _train_projections(workspace)
    shards = range(workspace.scaled(data.SCENE_SHARDS))
    workspace.run(data.gallery_shard, range(data.GALLERY_SHARDS))
    workspace.run(data.scene_shard, shards)
    workspace.run(proposal_shard, shards)
    _train_head(workspace, DRAFT_HEAD, shards)
    workspace.run(crop_shard, shards)
    workspace.run(pair_shard, shards)
    heads = weights.PROPOSAL, weights.VERIFICATION
    joblib.Parallel(-1)(joblib.delayed(_train_head)(workspace, name, shards) for name in heads)

    output.mkdir(parents=True, exist_ok=True)
    for name in (weights.PROJECTIONS, weights.PROPOSAL, weights.VERIFICATION):
        shutil.copyfile(workspace.folder / name, output / name)
    if not (output / weights.SCORER).exists():
        shutil.copyfile(weights.SHIPPED / weights.SCORER, output / weights.SCORER)


def _train_projections(workspace: Workspace) -> None:
    early, start = workspace.load(data.whitening)
    shards = range(workspace.scaled(METRIC_SHARDS))
    workspace.run(metric_shard, shards)
    draw = MetricSampler([workspace.load(metric_shard, n) for n in shards], start)
    kind, steps = partial(MetricNetwork, data.WHITENED_WIDTH), workspace.scaled(_METRIC_STEPS)
    network = train(kind, draw, steps, workspace.seed, workspace.folder / "identity.pt")
    identity = start._replace(matrix=start.matrix @ network.matrix().detach().numpy())
    path = workspace.folder / weights.PROJECTIONS
    scan_direction = workspace.load(data.scan_direction)
    weights.write_projections(path.with_stem("partial"), early, identity, scan_direction)
    path.with_stem("partial").replace(path)


def _train_head(workspace: Workspace, name: str, shards: range) -> None:
    """Train the head whose file has this name, and write that into the workspace."""
    _show_progress()  # this may be a new process
    kind: Callable[[], torch.nn.Module]
    draw: Sampler
    if name == weights.VERIFICATION:
        kind, draw = (
            VerificationNetwork,
            VerificationSampler([workspace.load(pair_shard, n) for n in shards]),
        )
    else:
        samples = [each for n in shards for each in workspace.load(proposal_shard, n)]
        kind, draw = ProposalNetwork, ProposalSampler(samples)
    path = workspace.folder / name
    network = train(
        kind, draw, workspace.scaled(_STEPS[name]), workspace.seed, path.with_suffix(".pt")
    )
    path.write_bytes(to_onnx(network, draw(workspace.rng())))


def _show_progress() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    for name in ("head_training", "coilbench"):
        logging.getLogger(name).setLevel(logging.INFO)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", default=SMALL, help="the backbone, as in model.source")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1, help="scales the data and the steps")
    parser.add_argument("--work", type=Path, default=Path("outputs/head"), help="the work folder")
    parser.add_argument("--output", type=Path, help="by default, where the model looks for them")
    arguments = parser.parse_args()
    _show_progress()
    try:
        checkpoint = find_checkpoint(arguments.source, "SOURCE")
        settings = f"{checkpoint.digest} {arguments.seed} {arguments.effort:g}"
        folder = arguments.work.absolute() / hashlib.sha256(settings.encode()).hexdigest()[:12]
        folder.mkdir(parents=True, exist_ok=True)
        output = arguments.output or weights.weights_folder(checkpoint.digest)
        workspace = Workspace(
            folder, user_folder("data"), arguments.source, arguments.seed, arguments.effort
        )
        train_weights(workspace, output)
    except UserError as error:
        parser.exit(1, f"{error}\n")
    print(f"The weights are in {output}. `make scorer` fits the scorer to them.")


if __name__ == "__main__":
    main()
