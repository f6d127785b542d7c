"""Benchmarks of holistic_dino's time and memory on the real photos."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from fixed_dataset import FixedDataset
from measure import Figure, Usage, coilbench, cold_run, timed
from owl_vit import OwlVit

from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data, Sample
from coilbench.datasets.images import find_images
from coilbench.datasets.real_photos import RealPhotos
from coilbench.evaluation.evaluate import evaluate
from coilbench.features.pixels import Pixels
from coilbench.models.dino.model import HolisticDino
from coilbench.models.keypoints.model import Keypoints

SCENES = 24
SIDE = 1024  # as in configs/model/holistic_dino.yaml
_LARGE_PHOTOS = 8
_MAX_GIGABYTES = 1.5


def _time_and_ap50(model: Any, data: Data, side: int) -> tuple[float, float]:
    """Train a model. Return its seconds per scene once warm, and its AP50, on `SCENES` scenes."""
    scenes = evenly_spaced(data.test, SCENES)
    result = evaluate(FixedDataset(replace(data, test=scenes)), Pixels(scene_side=side), model)
    pictures = result.recogniser.encoder.encode(scenes, ())
    seconds = timed(partial(result.recogniser.candidates, pictures))[0]
    return seconds / len(scenes), result.figures["ap50"]


def dino_speed(data_dir: Path) -> Iterator[Figure]:
    """Compare the time per scene with that of keypoints and of OWL-ViT, each on all the cores.

    The quick setting has no target. It shows how much accuracy a faster search loses.
    """
    for name in ("kitchen", "tabletop"):
        data = RealPhotos(name).load(data_dir, 0)
        baselines = [
            (title, target, *_time_and_ap50(baseline, data, baseline.scene_side))
            for title, baseline, target in (
                ("keypoints", Keypoints(), 4),
                ("OWL-ViT", OwlVit(), 0.5),
            )
        ]
        for setting, model in (
            ("", HolisticDino()),
            (", quick,", HolisticDino(tokens=600, patience=2)),
        ):
            ours, our_ap = _time_and_ap50(model, data, SIDE)
            for title, target, theirs, their_ap in baselines:
                detail = f"{ours:.2f} s and {theirs:.2f} s; AP50 {our_ap:.0f} and {their_ap:.0f}"
                what = f"holistic_dino{setting} on {SCENES} {name} scenes: time over {title}"
                yield Figure(what, ours / theirs, detail, most=None if setting else target)


def dino_classes(data_dir: Path) -> Iterator[Figure]:
    """Time the kitchen scenes with 10 and with 100 classes, borrowing the other collections'."""
    names = "kitchen", "tabletop", "cartons", "linemod", "books"
    sets = [RealPhotos(name).load(data_dir, 0) for name in names]
    references: dict[str, Sample] = {}
    for name, data in zip(names, sets, strict=True):
        for each in data.train:
            label = each.label if name == "kitchen" else f"{name} {each.label}"
            references.setdefault(label, Sample(label, label, each.image))
    (few, few_ap), (many, many_ap) = (
        _time_and_ap50(
            HolisticDino(), replace(sets[0], train=list(references.values())[:count]), SIDE
        )
        for count in (10, 100)
    )
    detail = f"{many:.2f} s and {few:.2f} s; AP50 {many_ap:.0f} and {few_ap:.0f}"
    yield Figure("holistic_dino: time with 100 classes over 10", many / few, detail, most=1.5)


def teaching(data_dir: Path) -> Iterator[Figure]:
    """Measure the whole command with no test set, and the memory of `predict` on 12 MP."""
    for name, seconds in (("kitchen", 10), ("tabletop", 40)):
        with tempfile.TemporaryDirectory() as scratch:
            run, collection = Path(scratch, "run"), data_dir / "real" / name
            usage = _teach(collection / "train", run)
            what = f"holistic_dino on {name}"
            yield Figure(f"{what}, teaching: seconds", usage.seconds, most=seconds)
            yield Figure(f"{what}, teaching: GB", usage.gigabytes, most=_MAX_GIGABYTES)
            peak = _predict_gigabytes(run, collection / "scenes")
            yield Figure(
                f"{what}, predict on scenes enlarged to 12 MP: GB", peak, most=_MAX_GIGABYTES
            )


def _teach(references: Path, run: Path) -> Usage:
    dataset = "dataset=folder", f"dataset.train={references}", "dataset.test_share=0"
    return cold_run("model=holistic_dino", *dataset, folder=run)[0]


def _predict_gigabytes(run: Path, scenes: Path) -> float:
    """The peak memory of `predict` on a few of a folder's scenes, enlarged to 12 MP."""
    with tempfile.TemporaryDirectory() as photos:
        for path in evenly_spaced(find_images(scenes), _LARGE_PHOTOS):
            cv2.imwrite(Path(photos, path.name), cv2.resize(cv2.imread(path), (4000, 3000)))
        return coilbench("predict", run, photos).gigabytes
