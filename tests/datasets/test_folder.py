import shutil
from collections import Counter
from pathlib import Path

import pytest

from coilbench.datasets.folder import Folder
from coilbench.errors import UserError


def load(seed=0, **settings):
    return Folder(**settings).load(Path(), seed)


def test_the_split_is_seeded_and_stratified(class_folders):
    class_folders("photos", range(8))
    data = load(train="photos")
    assert set(Counter(s.label for s in data.test).values()) == {2}
    assert len(data.train) == 18
    assert data.test == load(train="photos").test != load(1, train="photos").test


def test_copies_stay_on_one_side_of_the_split(class_folders):
    for path in list(class_folders("photos").rglob("*.png")):
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
    data = load(train="photos")
    assert data.test
    assert not {s.image.digest for s in data.train} & {s.image.digest for s in data.test}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: Path("train/bare").mkdir(), "class 'bare' is empty"),
        (lambda: Path("test/blue_tent").rename("test/other"), "missing from training: 'other'"),
        (lambda: shutil.copy("train/green_pot/0.png", "test/green_pot/x.png"), "same file.*x.png"),
        (lambda: Path("train/stray.png").touch(), "outside any class folder: stray.png"),
        (lambda: shutil.rmtree("test"), "test does not exist"),
    ],
)
def test_a_faulty_layout_names_its_cause(class_folders, spoil, cause):
    class_folders("train")
    class_folders("test", [1])
    spoil()
    with pytest.raises(UserError, match=cause):
        load(train="train", test="test")
