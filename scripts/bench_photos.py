"""Benchmarks of holistic_dino on the real photos."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from measure import Figure, coilbench, cold_run, timed
from owl_vit import OwlVit

from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data, Sample
from coilbench.datasets.real_photos import RealPhotos
from coilbench.evaluation.evaluate import evaluate
from coilbench.features.pixels import Pixels
from coilbench.models.dino.model import HolisticDino
from coilbench.models.keypoints.model import Keypoints

SCENES = 24
SIDE = 1024  # as in configs/model/holistic_dino.yaml


@dataclass
class _Given:
    data: Data

    def load(self, data_dir: Path, seed: int) -> Data:
        return self.data


def _tried(model: Any, data: Data, side: int) -> tuple[float, float]:
    """The seconds for a scene, once warm, and the AP50, on evenly spaced scenes."""
    scenes = evenly_spaced(data.test, SCENES)
    result = evaluate(_Given(replace(data, test=scenes)), Pixels(scene_side=side), model)
    pictures = result.recogniser.encoder.encode(scenes, ())
    seconds = timed(partial(result.recogniser.candidates, pictures))[0]
    return seconds / len(scenes), result.figures["ap50"]


def dino_speed(data_dir: Path) -> Iterator[Figure]:
    """Each model on all the cores. The quick setting has no target: it shows what speed costs."""
    for name in ("kitchen", "tabletop"):
        data = RealPhotos(name).load(data_dir, 0)
        rivals = [
            (title, most, *_tried(rival, data, rival.scene_side))
            for title, rival, most in (("keypoints", Keypoints(), 4), ("OWL-ViT", OwlVit(), 0.5))
        ]
        for setting, model in (
            ("", HolisticDino()),
            (", quick,", HolisticDino(tokens=600, patience=2)),
        ):
            ours, our_ap = _tried(model, data, SIDE)
            for title, most, theirs, their_ap in rivals:
                detail = f"{ours:.2f} s and {theirs:.2f} s; AP50 {our_ap:.0f} and {their_ap:.0f}"
                what = f"holistic_dino{setting} on {SCENES} {name} scenes: time over {title}"
                yield Figure(what, ours / theirs, detail, most=None if setting else most)


def dino_classes(data_dir: Path) -> Iterator[Figure]:
    """The kitchen's scenes, with one reference each of its classes and the other collections'."""
    names = "kitchen", "tabletop", "cartons", "linemod", "books"
    sets = [RealPhotos(name).load(data_dir, 0) for name in names]
    firsts: dict[str, Sample] = {}
    for name, data in zip(names, sets, strict=True):
        for each in data.train:
            label = each.label if name == "kitchen" else f"{name} {each.label}"
            firsts.setdefault(label, Sample(label, label, each.image))
    (few, few_ap), (many, many_ap) = (
        _tried(HolisticDino(), replace(sets[0], train=list(firsts.values())[:count]), SIDE)
        for count in (10, 100)
    )
    detail = f"{many:.2f} s and {few:.2f} s; AP50 {many_ap:.0f} and {few_ap:.0f}"
    yield Figure("holistic_dino: time with 100 classes over 10", many / few, detail, most=1.5)


def dino_training(data_dir: Path) -> Iterator[Figure]:
    """A whole run on class folders, with its hold-out and refit; then `predict` on 12 MP photos."""
    for name, classes, minutes in (("linemod", 8, 2), ("tabletop", 46, 5)):
        with tempfile.TemporaryDirectory() as scratch:
            run, photos = Path(scratch, "run"), Path(scratch, "photos")
            train = f"dataset.train={data_dir / 'real' / name / 'train'}"
            usage, _ = cold_run("model=holistic_dino", "dataset=folder", train, folder=run)
            what = f"holistic_dino, {classes} classes"
            yield Figure(f"{what}, training: minutes", usage.seconds / 60, most=minutes)
            yield Figure(f"{what}, training: GB", usage.gigabytes, most=3)
            photos.mkdir()
            for path in evenly_spaced(sorted((data_dir / "real" / name / "scenes").iterdir()), 8):
                cv2.imwrite(photos / path.name, cv2.resize(cv2.imread(path), (4000, 3000)))
            usage = coilbench("predict", run, photos)
            yield Figure(f"{what}, predict on 12 MP: GB", usage.gigabytes, most=1.5)
