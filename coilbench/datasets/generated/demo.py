"""The demo dataset: nine rendered toys, three shapes in three colours. It needs no download."""

import copy
import itertools
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np

from coilbench.checks.settings import Between
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data, Rendered, Sample
from coilbench.datasets.generated.scenes import BackgroundSource, Foreground, SceneGenerator
from coilbench.datasets.generated.turntable import COLOURS, SHAPES, Toy
from coilbench.picture import Array, Picture
from coilbench.vision.resizing import resize

VIEWS = 36

_SCENE_SHAPE = (224, 288)
_SCENE_SCALES = (0.7, 1.2)
_THRESHOLD = 8  # the grey level above which a view's pixel belongs to the toy


@dataclass
class Demo:
    """Each toy is seen every 10°.

    train_views : how many evenly spaced views of each toy train. The others test.
    scenes : unless "none", the test set is every fourth test view, pasted into a larger scene at
        any position and angle. "plain" and "clutter" scenes are greyscale. "colour" is "clutter"
        with the toy in colour.
    """

    train_views: Annotated[int, Between(1, VIEWS - 1)] = 12
    scenes: Literal["none", "plain", "clutter", "colour"] = "none"

    def load(self, data_dir: Path, seed: int) -> Data:
        rng = np.random.default_rng(seed)
        train_views = evenly_spaced(range(VIEWS), self.train_views)
        data = Data([], [], caveat="rendered demo images")
        for shape, colour in itertools.product(SHAPES, COLOURS):
            toy, label = Toy.make(shape, colour, rng), f"{colour}_{shape}"
            for view in range(VIEWS):
                degrees = view * 360 // VIEWS
                name = f"{label}__{degrees}.png"
                image = Rendered(partial(toy.view, degrees), f"demo {seed} {name}")
                samples = data.train if view in train_views else data.test
                samples.append(Sample(name, label, image, 0.0))
        if self.scenes == "none":
            return data
        views = data.test[::4]
        if self.scenes != "colour":
            return replace(data, test=self._scenes(views, rng))
        # Scenes are greyscale, so each channel is pasted on its own, with the same random draws.
        channels = [[_channel(view, index) for view in views] for index in range(3)]
        scenes = [self._scenes(channel, copy.deepcopy(rng)) for channel in channels]
        return replace(data, test=list(map(_merge_channels, *scenes)))

    def _scenes(self, views: list[Sample], rng: np.random.Generator) -> list[Sample]:
        background = (
            BackgroundSource.plain(0)
            if self.scenes == "plain"
            else BackgroundSource(scribbles, "scribbles")
        )
        foregrounds = [Foreground.of(view, _THRESHOLD) for view in views]
        return SceneGenerator(_SCENE_SHAPE, [background]).random_scenes(
            "test", foregrounds, _SCENE_SCALES, rng
        )


def _channel(view: Sample, index: int) -> Sample:
    """Return one colour channel of a view, made to threshold to the same mask as the whole view."""

    def render() -> Picture:
        picture = view.image.read()
        mask = picture.grey > _THRESHOLD
        return Picture(np.maximum(picture.rgb[..., index], _THRESHOLD + 1) * mask)

    return replace(view, image=Rendered(render, f"{view.image.digest} {index}"))


def _merge_channels(*channels: Sample) -> Sample:
    def render() -> Picture:
        return Picture(np.dstack([channel.image.read().pixels for channel in channels]))

    return replace(channels[0], image=Rendered(render, " ".join(c.image.digest for c in channels)))


def scribbles(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Return a cluttered background, float32 of `shape` (h, w): smooth noise under random lines."""
    canvas = resize(rng.uniform(20, 235, (7, 9)), shape[1], shape[0])
    for _ in range(60):
        start = rng.integers(shape[::-1])
        ends = start.tolist(), (start + rng.integers(-60, 61, 2)).tolist()
        cv2.line(canvas, *ends, rng.uniform(0, 255), int(rng.integers(1, 9)))
    return cv2.GaussianBlur(canvas, (0, 0), 0.8).astype(np.float32)
