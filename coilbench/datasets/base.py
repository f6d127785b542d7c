"""The contract of a dataset."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from coilbench.picture import Detection, Picture


class Source(Protocol):
    """An image that is decoded or rendered when it is needed."""

    @property
    def digest(self) -> str:
        """Changes whenever the image's content does."""

    def read(self, side: int | None = None) -> Picture:
        """The image, reduced if its longer side exceeds `side`."""


@dataclass(frozen=True)
class Rendered:
    """A generated image. `recipe` must say everything that `render` depends on."""

    render: Callable[[], Picture]
    recipe: str

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.recipe.encode()).hexdigest()

    def read(self, side: int | None = None) -> Picture:
        return self.render().shrunk(side)


@dataclass(frozen=True)
class Sample:
    """One image of a dataset.

    angle : the object's, for models that are run with the rotation known
    truth : the objects with their true poses, for scoring
    group : samples that share one are near-duplicates, and are left out or kept together
    """

    name: str
    label: str
    image: Source
    angle: float | None = None
    truth: tuple[Detection, ...] = ()
    group: str | None = None


@dataclass(frozen=True)
class Data:
    """A loaded dataset.

    caveat : printed beside every figure, where the images are not the published ones
    several : test images hold any number of objects, listed in `Sample.truth`
    refit : `test` was held out of the user's images, so the saved model learns from both
    left_out : the training image that each unused test image nearly repeats, by name
    """

    train: list[Sample]
    test: list[Sample]
    caveat: str = ""
    several: bool = False
    refit: bool = False
    left_out: dict[str, str] = field(default_factory=dict)


class Dataset(Protocol):
    """A class whose constructor stores the keys of its YAML file, and which can `load`.

    It may also name in `needs` the downloads that `coilbench data fetch` should get for it.
    """

    def load(self, data_dir: Path, seed: int) -> Data:
        """List the samples. The same seed gives the same data."""
