import csv
import io
import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

from coilbench.cli.main import main
from coilbench.datasets.generated.demo import Demo
from coilbench.datasets.own.folder import Folder
from coilbench.evaluation.split import Split

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

REAL_DATA = Path(os.environ.get("COILBENCH_DATA") or "no data").absolute()


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the user's folders, and any download goes to a port of ours that refuses it."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        patch.setenv("COILBENCH_MIRROR", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        patch.setenv("COILBENCH_DATA", str(home / "data"))
        patch.setenv("COILBENCH_CACHE", str(home / "cache"))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def real_data(monkeypatch):
    for folder in ("coil-100", "coil-20-proc", "coil-20-unproc", "backgrounds"):
        if not (REAL_DATA / folder).is_dir():
            pytest.skip(f"COILBENCH_DATA does not name a folder that holds {folder}")
    monkeypatch.setenv("COILBENCH_DATA", str(REAL_DATA))
    return REAL_DATA


@dataclass
class Answer:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@dataclass
class Finished:
    folder: Path

    @property
    def result(self):
        return json.loads((self.folder / "result.json").read_bytes())

    @property
    def rows(self):
        with (self.folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))


class Cli:
    def __init__(self, capture):
        self.capture, self.runs = capture, 0

    def __call__(self, *words):
        status = main([str(word) for word in words])
        return Answer(status, *self.capture.readouterr())

    def ok(self, *words):
        answer = self(*words)
        assert answer.status == 0, answer.err
        return answer

    def refused(self, *words):
        """The message of a command that ends in a user's error."""
        answer = self(*words)
        assert answer.status == 2, answer.out + answer.err
        return answer.err

    def run(self, *words):
        self.runs += 1
        folder = Path(f"run{self.runs}").absolute()
        self.ok("run", *words, f"output_dir={folder}")
        return Finished(folder)


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture(scope="session")
def split():
    """Splits a user's images as a run does; gives the parts, with the first fold's sets."""

    def parts(seed=0, train=None, test=None, **settings):
        made = Split(**settings).parts(Folder(train, test).load(Path(), seed), seed)
        return SimpleNamespace(**vars(made), **made.folds[0]._asdict())

    return parts


@pytest.fixture(scope="session")
def toys():
    """RGB views, 10° apart, of three toys that differ in shape and colour."""
    data = Demo(train_views=1).load(None, 0)
    views = {"red_tower": [], "green_pot": [], "blue_tent": []}
    for sample in data.train + data.test:
        if sample.label in views:
            views[sample.label].append(sample.image.read().pixels)
    return views


@pytest.fixture(scope="session")
def shot():
    """Makes another shot of an image: shaken, exposed otherwise, noisy and recompressed."""

    def take(pixels, rng):
        height, width = pixels.shape[:2]
        shake = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-1, 1), 1)
        shake[:, 2] += rng.uniform(-4, 4, 2)
        moved = cv2.warpAffine(pixels, shake, (width, height), borderMode=cv2.BORDER_REPLICATE)
        exposed = np.clip(moved * rng.uniform(0.8, 1.2) + rng.normal(0, 2, moved.shape), 0, 255)
        file = io.BytesIO()
        Image.fromarray(exposed.astype(np.uint8)).save(
            file, "JPEG", quality=int(rng.integers(60, 95))
        )
        return np.asarray(Image.open(file))

    return take


@pytest.fixture
def class_folders(toys):
    """Writes class folders of the toys' views, under other class names if they are given."""

    def write(root, views=range(0, 36, 6), names=None):
        for name, pictures in zip(names or toys, toys.values(), strict=False):
            Path(root, name).mkdir(parents=True, exist_ok=True)
            for view in views:
                Image.fromarray(pictures[view]).save(Path(root, name, f"{view}.png"))
        return Path(root)

    return write
