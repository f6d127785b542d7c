"""The demo: nine rendered toys, three shapes in three colours. It needs no download."""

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
from coilbench.datasets.generated.scenes import Backdrop, Piece, Staging
from coilbench.datasets.generated.turntable import COLOURS, SHAPES, Toy
from coilbench.picture import Array, Picture

VIEWS = 36

_THRESHOLD = 8  # the grey above which a view shows its toy


@dataclass
class Demo:
    """Each toy is seen every 10°; `train_views` of those train, and the others test.

    scenes : "plain" or "clutter" turns every fourth test view into a larger scene, with the toy
        at any place and angle. Those are grey; "colour" is "clutter" with the toy in its colours.
    """

    train_views: Annotated[int, Between(1, VIEWS - 1)] = 12
    scenes: Literal["none", "plain", "clutter", "colour"] = "none"

    def load(self, data_dir: Path, seed: int) -> Data:
        rng = np.random.default_rng(seed)
        chosen = evenly_spaced(range(VIEWS), self.train_views)
        data = Data([], [], caveat="rendered demo images")
        for shape, colour in itertools.product(SHAPES, COLOURS):
            toy, label = Toy.make(shape, colour, rng), f"{colour}_{shape}"
            for view in range(VIEWS):
                degrees = view * 360 // VIEWS
                name = f"{label}__{degrees}.png"
                image = Rendered(partial(_on_black, toy, degrees), f"demo {seed} {name}")
                (data.train if view in chosen else data.test).append(
                    Sample(name, label, image, 0.0)
                )
        if self.scenes == "none":
            return data
        backdrop = Backdrop.plain(0) if self.scenes == "plain" else Backdrop(scribbles, "scribbles")

        def staged(views: list[Sample]) -> list[Sample]:
            pieces, same = [Piece.of(view, _THRESHOLD) for view in views], copy.deepcopy(rng)
            return Staging((224, 288), [backdrop]).scatter("test", pieces, (0.7, 1.2), False, same)

        if self.scenes != "colour":
            return replace(data, test=staged(data.test[::4]))
        planes = [staged([_channel(view, n) for view in data.test[::4]]) for n in range(3)]
        return replace(data, test=list(map(_joined, *planes)))


def _channel(view: Sample, number: int) -> Sample:
    """One of a view's three, above the threshold just where its grey is."""

    def render() -> Picture:
        picture = view.image.read()
        return Picture(
            np.maximum(picture.rgb[..., number], _THRESHOLD + 1) * (picture.grey > _THRESHOLD)
        )

    return replace(view, image=Rendered(render, f"{view.image.digest} {number}"))


def _joined(*planes: Sample) -> Sample:
    def render() -> Picture:
        return Picture(np.dstack([plane.image.read().pixels for plane in planes]))

    return replace(planes[0], image=Rendered(render, " ".join(p.image.digest for p in planes)))


def scribbles(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Clouds with strokes across them."""
    clouds = cv2.resize(rng.uniform(20, 235, (7, 9)), shape[::-1], interpolation=cv2.INTER_CUBIC)
    for _ in range(60):
        start = rng.integers(shape[::-1])
        ends = start.tolist(), (start + rng.integers(-60, 61, 2)).tolist()
        cv2.line(clouds, *ends, rng.uniform(0, 255), int(rng.integers(1, 9)))
    return cv2.GaussianBlur(clouds, (0, 0), 0.8).astype(np.float32)


def _on_black(toy: Toy, degrees: float) -> Picture:
    return Picture(toy.view(degrees).pixels)
