import os
from pathlib import Path

import numpy as np
import pytest

from coilbench.features import dinov2
from coilbench.picture import Picture


def test_without_pytorch_the_install_command_is_named(cli, monkeypatch):
    monkeypatch.setattr(dinov2, "find_spec", lambda _: None)
    assert 'pip install ".[dinov2]"' in cli.refused("run", "dataset=demo", "features=dinov2")


@pytest.fixture
def transformers():
    pytest.importorskip("torch", reason="needs the dinov2 extra")
    return pytest.importorskip("transformers", reason="needs the dinov2 extra")


def test_a_network_in_a_folder_is_one_more_cue(cli, transformers, class_folders):
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained("tiny net")
    torch = pytest.importorskip("torch")
    torch.set_num_threads(2)
    run = cli.run(
        *("dataset=folder", f"dataset.train={class_folders('photos')}"),
        *("features=multi_cue_dinov2", "features.dinov2.source=tiny net"),
    )
    assert torch.get_num_threads() == 2
    assert not any(bytes(Path.cwd()) in path.read_bytes() for path in run.folder.iterdir())
    assert list(run.result["parameters"]["levels"])[-1] == "dinov2"
    assert (
        cli.ok("predict", run.folder, "photos/green_pot/0.png").rows[0]["predicted"] == "green_pot"
    )


@pytest.mark.skipif(not os.environ.get("COILBENCH_TEST_HUB"), reason="set COILBENCH_TEST_HUB=1")
def test_the_named_network_tells_the_toys_apart(transformers, toys):
    vectors = dinov2.Dinov2().extract_batch([Picture(v[n]) for n in (0, 1) for v in toys.values()])
    assert vectors.shape == (6, 384)
    np.testing.assert_array_equal((vectors[:3] @ vectors[3:].T).argmax(axis=1), [0, 1, 2])
