import shutil
from pathlib import Path

import numpy as np

from coilbench.features import dinov2
from coilbench.picture import Picture


def test_a_backbone_in_a_folder_is_one_more_cue(cli, tiny_network, class_folders):
    shutil.copytree(tiny_network, "tiny net")
    run = cli.run(
        *("dataset=folder", f"dataset.train={class_folders('photos')}"),
        *("features=multi_cue_dinov2", "features.dinov2.source=tiny net"),
    )
    assert not any(bytes(Path.cwd()) in path.read_bytes() for path in run.folder.iterdir())
    assert list(run.result["parameters"]["levels"])[-1] == "dinov2"
    assert (
        cli.ok("predict", run.folder, "photos/green_pot/0.png").rows[0]["predicted"] == "green_pot"
    )


def test_the_default_backbone_tells_the_toys_apart(hub, toys):
    vectors = dinov2.Dinov2().extract_batch([Picture(v[n]) for n in (0, 1) for v in toys.values()])
    assert vectors.shape == (6, 384)
    np.testing.assert_array_equal((vectors[:3] @ vectors[3:].T).argmax(axis=1), [0, 1, 2])
