"""Training the heads and exporting them. These tests need PyTorch, from the extra `train`."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from coilbench.models.dino.comparison import PAIR_FEATURES, TOKEN_FEATURES
from coilbench.models.dino.encoder import EARLY_WIDTH, IDENTITY_WIDTH
from coilbench.models.dino.heads import ProposalHead, VerificationHead
from coilbench.models.dino.scanning import SCAN_FEATURES

torch = pytest.importorskip("torch", reason="needs the train extra")

from head_training import optimisation  # noqa: E402
from head_training.networks import ProposalNetwork, VerificationNetwork  # noqa: E402

NARROW_PROPOSAL, NARROW_VERIFICATION = (
    partial(ProposalNetwork, 8),
    partial(VerificationNetwork, 8, 8),
)


def uniform(rng, **shapes):
    return {name: rng.random(shape, np.float32) for name, shape in shapes.items()}


def proposal_batch(rng, grid=(2, 4, 5)):
    inputs = uniform(rng, tokens=(*grid, EARLY_WIDTH), features=(*grid, SCAN_FEATURES))
    boxes = uniform(rng, offsets=(*grid, 4), axes=(*grid, 2), box_weights=grid)
    return inputs | boxes | uniform(rng, known=grid, weights=grid)


def verification_batch(rng, crop=6, template=4):
    arrays = uniform(
        rng,
        tokens=(2, crop, EARLY_WIDTH + IDENTITY_WIDTH),
        crop=(3, crop, TOKEN_FEATURES),
        template=(3, template, TOKEN_FEATURES),
        pair=(3, PAIR_FEATURES),
        mask=(3, crop),
        weight=3,
    )
    labels = {"crop_id": [0, 0, 1], "same_object": [1, 0, 0], "same_kind": [1, 1, 0]}
    labels["box"] = [[-0.5, -0.5, 0.5, 0.5]] * 3
    return arrays | {name: np.array(values) for name, values in labels.items()}


def exported(kind, draw):
    """A network after two steps of training, and the path of its export."""
    network, path = optimisation.train(kind, draw, 2, 0, Path("net.pt")), Path("net.onnx")
    path.write_bytes(optimisation.to_onnx(network, draw(np.random.default_rng(0))))
    return network, path


def outputs_of(network, batch):
    with torch.no_grad():
        outputs = network(*(torch.from_numpy(batch[name][:1]) for name in network.inputs))
    return [each[0].numpy() for each in outputs]


@pytest.mark.parametrize(
    ("kind", "draw"),
    [(NARROW_PROPOSAL, proposal_batch), (NARROW_VERIFICATION, verification_batch)],
    ids=["proposal", "verification"],
)
def test_resuming_changes_no_weight(monkeypatch, kind, draw):
    monkeypatch.setattr(optimisation, "_STEPS_PER_CHECKPOINT", 2)
    drawn = []

    def interrupted_once(rng):
        drawn.append(draw(rng))
        if len(drawn) == 4:
            raise KeyboardInterrupt
        return drawn[-1]

    def weights(sampler, seed, name):
        state = optimisation.train(kind, sampler, 5, seed, Path(name)).state_dict()
        return np.concatenate([each.numpy().ravel() for each in state.values()])

    with pytest.raises(KeyboardInterrupt):
        weights(interrupted_once, 0, "resumed.pt")
    resumed = weights(interrupted_once, 0, "resumed.pt")
    assert len(drawn) == 4 + 3 and np.isfinite(resumed).all()
    np.testing.assert_array_equal(resumed, weights(draw, 0, "straight.pt"))
    np.testing.assert_array_equal(resumed, weights(None, 0, "resumed.pt"))  # it has finished
    assert not np.array_equal(resumed, weights(draw, 1, "other.pt"))


def test_the_exported_proposal_head_equals_its_network_on_other_shapes():
    network, path = exported(NARROW_PROPOSAL, proposal_batch)
    for grid in ((1, 7, 3), (1, 1, 30)):
        batch = proposal_batch(np.random.default_rng(1), grid)
        votes = ProposalHead(path)(batch["tokens"][0], batch["features"][0])
        for fast, slow in zip(votes, outputs_of(network, batch), strict=True):
            np.testing.assert_allclose(fast, slow, rtol=1e-4, atol=1e-4)


def test_the_exported_verification_head_equals_its_network_on_other_shapes():
    network, path = exported(NARROW_VERIFICATION, verification_batch)
    for sizes in ((11, 9), (3, 1)):
        batch = verification_batch(np.random.default_rng(1), *sizes)
        features = np.vstack([batch["crop"][0], batch["template"][0]])
        verdict = VerificationHead(path)(batch["tokens"][0], features, batch["pair"][0])
        np.testing.assert_allclose(
            np.hstack(verdict), np.hstack(outputs_of(network, batch)), rtol=1e-4, atol=1e-4
        )
