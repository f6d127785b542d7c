"""Benchmarks of the scene models."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from measure import Figure, coilbench, cold_run, timed
from PIL import Image

from coilbench.datasets.base import Sample
from coilbench.datasets.generated.rwth import CoilRwth
from coilbench.models.holistic.model import Holistic
from coilbench.models.keypoints.model import Keypoints
from coilbench.models.robust.model import HolisticRobust
from coilbench.models.scene.estimator import SceneModel
from coilbench.models.scene.pyramid import ladder
from coilbench.picture import Picture

EVERY_NTH_REFERENCE = 12
"""The matchTemplate loop's time does not depend on a reference's content, so a part is timed."""


def _pictures(samples: Sequence[Sample]) -> list[Picture]:
    return [replace(sample.image.read(), angle=sample.angle) for sample in samples]


def _fitted(model: SceneModel, samples: Sequence[Sample]) -> SceneModel:
    return model.fit(_pictures(samples), [sample.label for sample in samples])


def _seconds_each(model: SceneModel, scenes: list[Picture]) -> float:
    model.detect(scenes[:2])
    return timed(partial(model.detect, scenes))[0] / len(scenes)


def holistic_search(data_dir: Path) -> Iterator[Figure]:
    """448 × 336 scenes and 720 references, one scene at a time."""
    for background in ("black", "photos"):
        data = CoilRwth(background=background, train_on="coil20").load(data_dir, 0)
        model, scenes = Holistic(rotation="known", n_jobs=1), _pictures(data.test[::18])
        ours = _seconds_each(_fitted(model, data.train), scenes)
        means, grey = model.references_["means"], scenes[0].grey.astype(np.float32)
        spans = model.references_["spans"]
        theirs = 0.0
        for span in ladder(0.3 * spans.min(), 2 * spans.max(), model.scale_step):
            templates = [
                cv2.resize(mean, (round(span),) * 2) for mean in means[::EVERY_NTH_REFERENCE]
            ]
            for template in templates:
                theirs += (
                    EVERY_NTH_REFERENCE
                    * timed(partial(cv2.matchTemplate, grey, template, cv2.TM_SQDIFF))[0]
                )
        name = f"holistic on {background}: speed-up over matchTemplate"
        yield Figure(name, theirs / ours, f"{theirs:.0f} s and {ours:.3f} s a scene", least=40)


def pruning(data_dir: Path) -> Iterator[Figure]:
    """Against a scan of every reference at full resolution, on RWTH-1's test set.

    At that resolution the bound is exact, so a window that it rules out cannot hold the best
    hypothesis. Keeping it makes this far quicker than `beam=0`, whose scan has the same winner.
    """
    data = CoilRwth(train_on="coil20").load(data_dir, 0)
    scenes, model = _pictures(data.test), _fitted(Holistic(rotation="known"), data.train)
    pruned = model.predict(scenes)
    exhaustive = model.set_params(coarse_side=32, components=None, beam=0.7).predict(scenes)
    detail = f"{np.sum(pruned == exhaustive)} of {len(scenes)} scenes"
    yield Figure(
        "holistic: % same class as exhaustive",
        100 * np.mean(pruned == exhaustive),
        detail,
        least=99,
    )


def robust_speed(data_dir: Path) -> Iterator[Figure]:
    """720 clean views and RWTH-2's scenes, on all the cores."""
    data = CoilRwth(background="photos", train_on="coil20").load(data_dir, 0)
    scenes = _pictures(data.test[::5])
    theirs = _seconds_each(_fitted(Keypoints(), data.train), scenes)
    model = _fitted(HolisticRobust(), data.train)
    for rotation, most in (("known", 2), ("search", 2)):
        ours = _seconds_each(model.set_params(rotation=rotation), scenes)
        name = f"holistic_robust, 20 objects, rotation {rotation}: time over keypoints"
        yield Figure(name, ours / theirs, f"{ours:.2f} s and {theirs:.2f} s a scene", most=most)


def robust_training(data_dir: Path) -> Iterator[Figure]:
    """5760 unsegmented scenes with the rotation known; then `predict`, which searches the angle."""
    with tempfile.TemporaryDirectory() as scratch:
        run, scenes = Path(scratch, "run"), Path(scratch, "scenes")
        usage, result = cold_run("model=holistic_robust", "subsample.test=1", folder=run)
        yield Figure("holistic_robust, training: minutes", result["seconds"]["fit"] / 60, most=10)
        yield Figure("holistic_robust, training: GB", usage.gigabytes, most=4)
        scenes.mkdir()
        for number, sample in enumerate(CoilRwth(background="photos").load(data_dir, 0).test[::18]):
            Image.fromarray(sample.image.read().pixels).save(scenes / f"{number}.png")
        yield Figure(
            "holistic_robust, predict: GB", coilbench("predict", run, scenes).gigabytes, most=2
        )
