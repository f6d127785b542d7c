import contextlib
import csv
import io
import json
import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

from coilbench.backbones.weights import find_checkpoint
from coilbench.cli.main import main
from coilbench.datasets.generated.demo import Demo, scribbles
from coilbench.datasets.own.folder import Folder
from coilbench.evaluation.split import Split
from coilbench.models.dino import encoder, weights
from coilbench.vision.compositing import Cutout, alpha_composite, to_picture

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
HUB = bool(os.environ.get("COILBENCH_TEST_HUB"))


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the user's folders, and a download goes to a port of ours that refuses it."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        patch.setenv("COILBENCH_MIRROR", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        if not HUB:
            patch.setenv("HF_ENDPOINT", os.environ["COILBENCH_MIRROR"])
        patch.setenv("COILBENCH_DATA", str(home / "data"))
        patch.setenv("COILBENCH_CACHE", str(home / "cache"))
        patch.setenv("COILBENCH_HEADS", str(home / "heads"))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))  # Chromium stores an id there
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


@pytest.fixture(scope="session")
def hub():
    """For tests with the real network."""
    if not HUB:
        pytest.skip("set COILBENCH_TEST_HUB=1 to fetch facebook/dinov2-small")


def give_head(network_folder):
    """Give a tiny backbone the shipped heads and random projections, and return its folder.

    They go under the COILBENCH_HEADS that `isolated` sets, which subprocesses inherit. They are
    found by the backbone's digest, so they also serve every unchanged copy of the folder.
    """
    checkpoint = find_checkpoint(str(network_folder), "source")
    folder, width = weights.weights_folder(checkpoint.digest), checkpoint.config["hidden_size"]
    assert folder.parent == Path(os.environ["COILBENCH_HEADS"]), "it has the shipped weights"
    folder.mkdir(parents=True, exist_ok=True)
    for name in (weights.PROPOSAL, weights.VERIFICATION, weights.SCORER):
        shutil.copyfile(weights.SHIPPED / name, folder / name)
    rng = np.random.default_rng(0)

    def projection(layers, reduced):
        matrix = rng.standard_normal((len(layers) * width, reduced), np.float32)
        return encoder.Projection(np.zeros(len(matrix), np.float32), matrix)

    weights.write_projections(
        folder / weights.PROJECTIONS,
        projection(encoder.EARLY_LAYERS, encoder.EARLY_WIDTH),
        projection(encoder.ALL_LAYERS, encoder.IDENTITY_WIDTH),
        rng.standard_normal(width, np.float32),
    )
    return Path(network_folder)


@pytest.fixture(scope="session", name="give_head")
def give_head_fixture(isolated):
    """`give_head`, for tests that make a backbone of their own."""
    return give_head


@pytest.fixture(scope="session")
def tiny_network(give_head):
    """A folder with a DINOv2 of 12 narrow layers, whose weights are random. It has a head."""
    return give_head(Path(__file__).parent / "runs" / "stored" / "2" / "network")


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


@pytest.fixture
def boxed_scenes(toys):
    """Writes scenes of 0, 1, 2, 3, 0... toys in clutter as `folder`/images, and returns the truth:
    by image name, a list of (label, [left, top, right, bottom], polygon)."""

    def write(folder, count, seed=0, views=(0,)):
        rng, truth, labels = np.random.default_rng(seed), {}, list(toys)
        Path(folder, "images").mkdir(parents=True)
        for number in range(count):
            scene, objects = scribbles((180, 400), rng), []
            for place in range((number + 1) % 4):
                label = labels[(number + place) % 3]
                view = cv2.cvtColor(toys[label][rng.choice(views)], cv2.COLOR_RGB2GRAY)
                cutout, x = Cutout.of(view, 8), 70 + 130 * place
                pose = cutout.pose(x, rng.uniform(70, 110), rng.uniform(0.8, 1), 0)
                layers = cutout.placed(scene.shape, pose)
                scene, inside = (
                    alpha_composite(scene, layers),
                    np.argwhere(layers[..., 1] > 0.5)[:, ::-1],
                )
                hull = cv2.convexHull(np.vstack([inside, inside + 1]).astype("i4"))[:, 0]
                box = [*hull.min(axis=0).tolist(), *hull.max(axis=0).tolist()]
                objects.append((label, box, hull.tolist()))
            truth[f"{number}.png"] = objects
            Image.fromarray(to_picture(scene).pixels).save(Path(folder, "images", f"{number}.png"))
        return truth

    return write


@pytest.fixture(scope="session")
def annotate():
    """Writes the truth of `boxed_scenes` in a format, and returns the path to give a run."""

    def coco(folder, truth, outlined):
        labels = sorted({label for objects in truth.values() for label, *_ in objects})
        boxes = [(n, *each) for n, objects in enumerate(truth.values()) for each in objects]
        content = {
            "images": [
                {"id": n, "file_name": f"images/{name}", "width": 400, "height": 180}
                for n, name in enumerate(truth)
            ],
            "categories": [{"id": n + 1, "name": label} for n, label in enumerate(labels)],
            "annotations": [
                {
                    "id": n + 1,
                    "image_id": image,
                    "category_id": labels.index(label) + 1,
                    "bbox": [left, top, right - left, bottom - top],
                    "segmentation": [np.ravel(polygon).tolist()] * outlined,
                    "area": 1,
                    "iscrowd": 0,
                }
                for n, (image, label, (left, top, right, bottom), polygon) in enumerate(boxes)
            ],
        }
        (folder / "truth.json").write_text(json.dumps(content))
        return folder / "truth.json"

    def yolo(folder, truth, outlined):
        labels = sorted({label for objects in truth.values() for label, *_ in objects})
        (folder / "labels").mkdir()
        (folder / "classes.txt").write_text("\n".join(labels))
        for name, objects in truth.items():
            with (folder / "labels" / name).with_suffix(".txt").open("w") as file:
                for label, box, polygon in objects:
                    low, high = np.reshape(box, (2, 2))
                    points = polygon if outlined else [(low + high) / 2, high - low]
                    print(labels.index(label), *np.divide(points, (400, 180)).ravel(), file=file)
        return folder

    def voc(folder, truth, outlined):
        for name, objects in truth.items():
            text = f"<annotation><filename>{name}</filename>"
            for label, (left, top, right, bottom), polygon in objects:
                edges = {"xmin": left + 1, "ymin": top + 1, "xmax": right, "ymax": bottom}
                points = {
                    f"{a}{n}": v + 1
                    for n, p in enumerate(polygon)
                    for a, v in zip("xy", p, strict=True)
                }
                text += f"<object><name>{label}</name>"
                for tag, values in {
                    "bndbox": edges,
                    **({"polygon": points} if outlined else {}),
                }.items():
                    text += (
                        f"<{tag}>{''.join(f'<{k}>{v}</{k}>' for k, v in values.items())}</{tag}>"
                    )
                text += "</object>"
            (folder / "images" / name).with_suffix(".xml").write_text(f"{text}</annotation>")
        return folder

    def labelme(folder, truth, outlined):
        for name, objects in truth.items():
            shapes = [
                {"label": label, "points": polygon, "shape_type": "polygon"}
                if outlined
                else {"label": label, "points": [box[:2], box[2:]], "shape_type": "rectangle"}
                for label, box, polygon in objects
            ]
            content = {"shapes": shapes, "imagePath": name, "imageWidth": 400, "imageHeight": 180}
            (folder / "images" / name).with_suffix(".json").write_text(json.dumps(content))
        return folder

    def listing(folder, truth, outlined):
        with (folder / "truth.csv").open("w") as file:
            print("image,label,left,top,right,bottom", file=file)
            for name, objects in truth.items():
                for label, box, _ in objects or [("", [], None)]:
                    print(f"images/{name}", label, *box, sep=",", file=file)
        return folder / "truth.csv"

    writers = {each.__name__: each for each in (coco, yolo, voc, labelme, listing)}
    return lambda kind, folder, truth, outlined=False: writers[kind](Path(folder), truth, outlined)


@pytest.fixture(scope="session")
def coco_reference():
    """pycocotools' evaluation of results against a COCO file's content."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def score(content, results, kind="bbox"):
        with contextlib.redirect_stdout(io.StringIO()):
            truth = COCO()
            truth.dataset = {"info": {}, **content}
            truth.createIndex()
            scorer = COCOeval(truth, truth.loadRes(results), kind)
            scorer.evaluate()
            scorer.accumulate()
            scorer.summarize()
        return scorer

    return score
