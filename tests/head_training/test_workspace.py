"""The folder that training resumes from, and the data that training may read."""

import ast
from pathlib import Path

import head_training
import joblib
import numpy as np
import pytest
from head_training import data
from head_training.workspace import Workspace
from PIL import Image

from coilbench.datasets.coil.collections import COIL100, PHOTOS


def workspace_with(seed=0):
    Path("work").mkdir(exist_ok=True)
    return Workspace(Path("work").absolute(), Path("data").absolute(), "no backbone", seed, 0.001)


def test_an_interrupted_step_resumes_with_the_missing_results_and_gives_the_same():
    computed, interruptions = [], [KeyboardInterrupt()]

    def step(workspace, index):
        if index == 2 and interruptions:
            raise interruptions.pop()
        computed.append(index)
        return workspace.rng(index).random()

    with joblib.parallel_config("sequential"):
        with pytest.raises(KeyboardInterrupt):
            workspace_with().run(step, range(4))
        assert computed == [0, 1]
        workspace_with().run(step, range(4))
    results = [workspace_with().load(step, index) for index in range(4)]
    assert computed == [0, 1, 2, 3] and len(set(results)) == 4
    assert results == [workspace_with().rng(index).random() for index in range(4)]
    assert results[0] != workspace_with(seed=1).rng(0).random()


def test_a_half_written_result_is_never_loaded(monkeypatch):
    def step(workspace):
        return list(range(1000))

    def until_the_disk_is_full(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", until_the_disk_is_full)
        workspace_with().load(step)
    assert workspace_with().load(step) == list(range(1000))
    assert [path.name for path in Path("work").iterdir()] == ["step"]


def test_scenes_are_made_of_coil_100_and_the_training_backgrounds_alone(monkeypatch, toys, photos):
    for name, pixels in (("train", photos[0]), ("test", 255 - photos[0])):
        Path(name).mkdir()
        Image.fromarray(pixels).save(f"{name}/0.png")
    Image.fromarray(toys["green_pot"][0][::2, ::2]).save("toy.png")
    asked = []

    def obtain(collection, folder):
        asked.append(collection)
        if collection is PHOTOS:
            return [Path("train/0.png"), Path("test/0.png")]
        return [Path("toy.png")] * (len(COIL100.poses) + 1)

    monkeypatch.setattr(data, "obtain", obtain)
    composer = data.scene_composer(workspace_with())
    assert sorted(map(id, asked)) == sorted(map(id, (PHOTOS, COIL100)))
    np.testing.assert_array_equal(composer.photos, photos)


def test_the_training_code_has_no_way_to_the_real_photos():
    """It imports no dataset but COIL's, names no folder `real`, and lists no folder."""
    folder, modules = Path(head_training.__file__).parent, set()
    for path in [*folder.glob("*.py"), folder.parent / "train_head.py"]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                modules |= {prefix + alias.name for alias in node.names}
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert "real" not in node.value.split("/"), path.name
            elif isinstance(node, ast.Attribute):
                assert node.attr not in ("glob", "rglob", "iterdir", "walk", "listdir"), path.name
    assert {name for name in modules if name.startswith("coilbench.datasets")} == {
        "coilbench.datasets.images.ImageFile",
        *(
            f"coilbench.datasets.coil.collections.{name}"
            for name in ("COIL100", "PHOTOS", "obtain")
        ),
    }
