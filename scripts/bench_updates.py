"""Benchmarks of `update` and of masks, with holistic_dino on the real photos."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from fixed_dataset import evaluate_dino
from measure import Figure, coilbench, timed
from quarters import tabletop_quarters

from coilbench import load
from coilbench.annotation import Annotation
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data
from coilbench.datasets.checks import classes_of
from coilbench.datasets.images import find_images
from coilbench.datasets.own.folder import read_samples
from coilbench.datasets.real_photos import RealPhotos
from coilbench.evaluation.objectives import DetectionObjective
from coilbench.evaluation.recalibration import recalibrated
from coilbench.evaluation.scoring import outcomes_of
from coilbench.inference.decision import Decision

_COMPARED_SCENES, _TIMED_SCENES, _CALIBRATION_SCENES = 4, 8, 20


def adding_a_class(data_dir: Path) -> Iterator[Figure]:
    """Time `update --add`, and compare its answers with those of a model that is taught at once."""
    for name, label in (("kitchen", "pitcher"), ("tabletop", "stapler")):
        folder = data_dir / "real" / name
        with tempfile.TemporaryDirectory() as scratch:
            added, rest, updated, whole = (Path(scratch, each) for each in "abcd")
            shutil.copytree(folder / "train" / label, added / label)
            teach = ["run", "model=holistic_dino", "dataset=folder", "dataset.test_share=0"]
            teach.append(f"dataset.train={folder / 'train'}")
            coilbench(*teach, f"dataset.exclude={label}", f"output_dir={rest}")
            coilbench(*teach, f"output_dir={whole}")
            usage = coilbench("update", rest, "--add", added, "--output", updated)
            scenes = evenly_spaced(find_images(folder / "scenes"), _COMPARED_SCENES)
            first, second = (
                [
                    [replace(each, view=None) for each in found]
                    for found in load(run).predict_many(scenes, min_confidence=0)
                ]
                for run in (updated, whole)
            )
        yield Figure(f"Real {name}, adding one class: seconds", usage.seconds, most=5)
        differing = sum(a != b for a, b in zip(first, second, strict=True))
        what = f"Real {name}: scenes with other candidates than when all is taught at once"
        yield Figure(what, differing, f"of {len(scenes)}", most=0)


def negatives(data_dir: Path) -> Iterator[Figure]:
    """Teach each quarter of tabletop with one reference of each other object as a negative."""
    references = RealPhotos("tabletop").load(data_dir, 0).train
    negative = (Annotation("", ignored=True, negative=True),)
    for number, data in enumerate(tabletop_quarters(data_dir, 0), 1):
        others = {e.label: e for e in references[::-1] if e.label not in classes_of(data.train)}
        photos = [replace(each, label="", annotations=negative) for each in others.values()]
        figures = evaluate_dino(Data(data.train + photos, data.test)).figures
        what = f"Real tabletop, quarter {number} and {len(photos)} negatives"
        yield Figure(f"{what}: precision", figures["precision"], least=85)
        yield Figure(f"{what}: recall", figures["recall"], f"AP50 {figures['ap50']:.0f}", least=85)


def masks_and_calibration(data_dir: Path) -> Iterator[Figure]:
    """Score the masks on tabletop, and calibrate for a precision of 0.9 on 20 of its scenes."""
    train = RealPhotos("tabletop").load(data_dir, 0).train
    scenes = read_samples(data_dir / "real" / "tabletop" / "masks.json")
    result = evaluate_dino(Data(train, scenes))
    figures, recogniser = result.figures, result.recogniser
    detail = f"{figures['n_found']} right answers; mask AP50 {figures['mask_ap50']:.0f}"
    yield Figure("Real tabletop: mean mask IoU", figures["mask_iou"], detail, least=0.8)

    pictures = [each.image.read() for each in evenly_spaced(scenes, _TIMED_SCENES)]
    seconds, found = timed(partial(recogniser.predict_pictures, pictures, Decision()))
    more, _ = timed(partial(recogniser.with_masks, found, pictures))
    yield Figure("Real tabletop: % more time for masks", 100 * more / seconds, most=30)

    objective, tested = DetectionObjective(), []
    for offset in range(5):  # each fifth of the scenes calibrates in turn
        labelled = result.outcomes[offset::5][:_CALIBRATION_SCENES]
        others = [each for each in result.outcomes if all(each is not e for e in labelled)]
        new = recalibrated(recogniser, labelled, objective, 0.9)
        assert new.calibration
        candidates = [
            sorted(map(new.calibration.apply, each.candidates), key=lambda d: -d.confidence)
            for each in others
        ]
        outcomes = outcomes_of([e.sample for e in others], candidates, objective, new.decision)
        tested.append([objective.figures(outcomes)[key] for key in ("precision", "recall")])
    what = (
        f"Real tabletop, calibrated for 0.9 on {_CALIBRATION_SCENES} scenes, tested on the others"
    )
    (lowest, _), (precision, recall) = np.min(tested, axis=0), np.mean(tested, axis=0)
    detail = f"the mean is {precision:.1f}, at a recall of {recall:.1f}"
    yield Figure(f"{what}: lowest precision of five choices", lowest, detail, least=85)
