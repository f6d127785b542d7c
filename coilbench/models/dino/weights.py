"""Finding and loading the trained weights that go with a backbone.

The package ships those of the default backbone. `make head` puts those of any other under
COILBENCH_HEADS, or else in the platform's user folder. A folder of weights has these files:

    proposal.onnx, verification.onnx   the two heads
    projections.npz                    the two projections, and what tells scans from photos
    scorer.json                        the scorer's weights, and the default confidence threshold
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from coilbench.backbones.weights import SMALL_CONFIG, SMALL_SHA256, WEIGHTS, Checkpoint
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import Memo
from coilbench.models.dino.encoder import Projection
from coilbench.models.dino.heads import ProposalHead, VerificationHead
from coilbench.models.dino.scorer import Scorer
from coilbench.picture import Array

SMALL_DIGEST = Checkpoint(SMALL_CONFIG, Path(), SMALL_SHA256[WEIGHTS]).digest
SHIPPED = Path(__file__).with_name("trained")
PROPOSAL, VERIFICATION = "proposal.onnx", "verification.onnx"
PROJECTIONS, SCORER = "projections.npz", "scorer.json"
FILES = PROPOSAL, VERIFICATION, PROJECTIONS, SCORER
EXPORTED = "heads"  # the folder of the weights inside that of an exported backbone


@dataclass(frozen=True)
class TrainedWeights:
    """All that `holistic_dino` has learnt before it meets a user's objects.

    early, identity : the projections of the two groups of tokens
    scan_direction : tells scans from photos; see `TokenSegmenter`
    digest : identifies the projections. A gallery is only valid with those that described it.
    """

    early: Projection
    identity: Projection
    scan_direction: Array
    proposal_head: ProposalHead
    verification_head: VerificationHead
    scorer: Scorer
    digest: str


def weights_folder(digest: str, source: str = "") -> Path:
    """Where the weights are, if they have been trained, for the backbone with this digest.

    source : the backbone's name or folder. An exported folder holds the weights too.
    """
    if digest == SMALL_DIGEST:
        return SHIPPED
    if source and (exported := Path(source).expanduser() / EXPORTED).is_dir():
        return exported
    name = hashlib.sha256(digest.encode()).hexdigest()[:16]
    default = platformdirs.user_data_path("coilbench") / "heads"
    return Path(os.environ.get("COILBENCH_HEADS") or default).expanduser() / name


def default_threshold(digest: str, source: str) -> float:
    """The confidence threshold of a backbone's scorer, or else that of the shipped one."""
    own = weights_folder(digest, source) / SCORER
    return Scorer.read(own if own.is_file() else SHIPPED / SCORER).threshold


def load_weights(checkpoint: Checkpoint, source: str) -> TrainedWeights:
    """Load the weights for a backbone, or refuse it if it has none.

    source : the backbone's name or folder
    """
    folder = weights_folder(checkpoint.digest, source)
    if not all((folder / name).is_file() for name in FILES):
        raise UserError(
            f"The backbone {source} has no trained head in {folder}.\nLeave model.source at its "
            f"default, or train one in a checkout of coilbench: make head SOURCE={source}"
        )
    return _load_once(folder)


def write_projections(
    path: Path, early: Projection, identity: Projection, scan_direction: Array
) -> None:
    """Write the file that `read_projections` reads."""
    np.savez(path, *early, *identity, scan_direction)


def read_projections(path: Path) -> tuple[Projection, Projection, Array]:
    """Return the early and the identity projection, and the scan direction."""
    with np.load(path) as file:
        arrays = list(file.values())
    return Projection(*arrays[:2]), Projection(*arrays[2:4]), arrays[4]


@Memo
def _load_once(folder: Path) -> TrainedWeights:
    early, identity, scan_direction = read_projections(folder / PROJECTIONS)
    digest = hashlib.sha256(b"".join(each.tobytes() for each in (*early, *identity))).hexdigest()
    heads = ProposalHead(folder / PROPOSAL), VerificationHead(folder / VERIFICATION)
    return TrainedWeights(
        early, identity, scan_direction, *heads, Scorer.read(folder / SCORER), digest
    )
