"""Benchmarks of holistic_robust on rendered flat parts."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flat_parts import (
    HOOK,
    LEVER,
    LIGHT,
    NUT,
    TEE,
    WEDGE,
    Part,
    Placed,
    gear,
    nail,
    plate,
    render,
    view,
)
from hough import Hough
from measure import Figure, timed

from coilbench.compute.parallel import evenly_spaced, one_thread_libraries, thread_map
from coilbench.datasets.coil.collections import PHOTOS, obtain
from coilbench.datasets.images import ImageFile
from coilbench.models.keypoints.model import Keypoints
from coilbench.models.robust.model import HolisticRobust
from coilbench.models.scene.estimator import SceneModel
from coilbench.picture import Array, Picture, Pose
from coilbench.vision.compositing import random_crop

SCENES, VALIDATION_SCENES, SCALES = 40, 10, (0.6, 1.4)
MAX_OFFSET, MAX_ANGLE_ERROR = 8, 10  # pixels and degrees, within which a part counts as found

SYMMETRIES = {
    **dict.fromkeys((HOOK, LEVER, TEE, WEDGE, gear(12), nail(150, 5)), 360),
    **{NUT: 60, plate(90, 50): 180},
}
"""For each part, the rotation in degrees after which it looks the same."""


def _placed(part: Part, seed: int) -> Placed:
    rng = np.random.default_rng(seed)
    return Placed(part, *rng.uniform((140, 120, 0, SCALES[0]), (340, 240, 360, SCALES[1])))


def _angle_error(found: Pose, true: Pose, symmetry: float = 360) -> float:
    return abs((found.angle - true.angle + symmetry / 2) % symmetry - symmetry / 2)


class _Trial(NamedTuple):
    """One method's result on a set of scenes.

    seconds : the time per scene
    offsets : the error in pixels of the centre of each part that was found
    """

    seconds: float
    offsets: list[float]

    @classmethod
    def of(cls, seconds: float, found: Sequence[Pose | None], truth: Sequence[Placed]) -> "_Trial":
        pairs = [(pose, true.pose) for pose, true in zip(found, truth, strict=True) if pose]
        offsets = [p.distance(t) for p, t in pairs if _angle_error(p, t) < MAX_ANGLE_ERROR]
        return cls(seconds / len(truth), [offset for offset in offsets if offset < MAX_OFFSET])

    def __str__(self) -> str:
        off = f", {np.median(self.offsets):.2f} px off" if self.offsets else ""
        return f"{self.seconds:.3f} s ({len(self.offsets)} of {SCENES}{off})"


def _trial(model: SceneModel, scenes: list[Array], truth: Sequence[Placed]) -> _Trial:
    """The fastest of three runs over the scenes."""
    passes = [timed(partial(model.detect, scenes)) for _ in range(3)]
    return _Trial.of(min(s for s, _ in passes), [each[0].pose for each in passes[0][1]], truth)


def _hough_trial(hough: Hough, scenes: list[Array], truth: Sequence[Placed]) -> _Trial:
    find = partial(hough.find, self_votes=hough.self_votes())
    greys = [Picture(scene).grey for scene in scenes]
    with one_thread_libraries():
        return _Trial.of(*timed(lambda: thread_map(find, greys, None)), truth)


def _scenes(backgrounds: Sequence[Array], first_seed: int) -> tuple[list[Array], list[Placed]]:
    seeds = range(first_seed, first_seed + len(backgrounds))
    truth = [_placed(HOOK, seed) for seed in seeds]
    rows = zip(truth, backgrounds, seeds, strict=True)
    return [
        render([each], background=background, seed=seed) for each, background, seed in rows
    ], truth


def _tuned_hough(backgrounds: Sequence[Array], reductions: Sequence[float]) -> Hough:
    """The setting that finds most parts in validation scenes. Ties go to the fastest."""
    grid = itertools.product(reductions, (180, 360), (60, 160))
    tried = [Hough(Picture(view(HOOK)).grey, SCALES, *setting) for setting in grid]
    scenes = _scenes(backgrounds, 1000)
    trials = {id(hough): _hough_trial(hough, *scenes) for hough in tried}
    return min(
        tried, key=lambda hough: (-len(trials[id(hough)].offsets), trials[id(hough)].seconds)
    )


def one_part(data_dir: Path) -> Iterator[Figure]:
    """Time finding a dark hook, learnt from one view, in 480 × 360 scenes, on all the cores."""
    rng, count = np.random.default_rng(0), SCENES + VALIDATION_SCENES
    greys = (ImageFile(file).read().grey for file in evenly_spaced(obtain(PHOTOS, data_dir), count))
    photos = [80 + 0.68 * random_crop(grey, (360, 480), rng)[..., None] for grey in greys]
    models = [model.fit([view(HOOK)], ["hook"]) for model in (HolisticRobust(), Keypoints())]
    for name, backgrounds in (("a bench", [np.array(LIGHT)] * count), ("photos", photos)):
        scenes = _scenes(backgrounds[:SCENES], 0)
        ours, keypoints = (_trial(model, *scenes) for model in models)
        baselines: list[tuple[str, _Trial, int | None]] = [("keypoints", keypoints, 1)]
        if backgrounds is not photos:  # on photos, tuning Hough alone takes minutes
            hough = _tuned_hough(backgrounds[SCENES:], (1, 2, 3))
            baselines.append(("generalised Hough", _hough_trial(hough, *scenes), None))
        for baseline, theirs, target in baselines:
            title = f"holistic_robust, one part on {name}: time over {baseline}"
            yield Figure(title, ours.seconds / theirs.seconds, f"{ours} and {theirs}", most=target)


def part_poses(data_dir: Path) -> Iterator[Figure]:
    """Measure the worst pose errors over eight shapes, in 20 scenes each."""
    errors = []
    for part, symmetry in SYMMETRIES.items():
        truth = [_placed(part, n) for n in range(20)]
        scenes = [render([each], seed=n) for n, each in enumerate(truth)]
        answers = HolisticRobust().fit([view(part)], ["part"]).detect(scenes)
        for (best, *_), placed in zip(answers, truth, strict=True):
            found, true = best.pose or Pose(0, 0, 0, 0), placed.pose
            sides = max(abs(found.width / true.width - 1), abs(found.height / true.height - 1))
            errors.append((found.distance(true), _angle_error(found, true, symmetry), 100 * sides))
    targets = {"centre, px": 0.5, "angle, degrees": 0.5, "box side, %": 2}
    for (name, target), column in zip(targets.items(), np.transpose(errors), strict=True):
        detail = f"median {np.median(column):.2f} over {len(column)} scenes"
        yield Figure(f"holistic_robust, worst error of {name}", column.max(), detail, most=target)
