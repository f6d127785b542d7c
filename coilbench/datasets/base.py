"""The contract of a dataset."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from coilbench.annotation import Annotation
from coilbench.picture import Picture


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
    """An image, its ground truth, and its group.

    label : the class of the image's one object. It is empty for a scene whose objects are listed
        in `annotations`, and for an image without objects.
    angle : the labelled object's rotation, for models that are run with the rotation known
    annotations : the image's objects. Beside a `label`, it may hold that one object's position,
        which is then used for scoring and is not given to the model.
    group : samples that share one show the same view or set-up, and stay on one side of a split
    tags : other values that the samples can be grouped by, such as a listing's columns
    """

    name: str
    label: str
    image: Source
    angle: float | None = None
    annotations: tuple[Annotation, ...] = ()
    group: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def objects(self) -> tuple[Annotation, ...]:
        """The ground truth as a list: the annotations, or else the label without a position."""
        return self.annotations or ((Annotation(self.label),) if self.label else ())

    @property
    def labels(self) -> set[str]:
        """The classes of the objects that count."""
        return {each.label for each in self.objects if not each.ignored}

    @property
    def boxed(self) -> bool:
        """Whether it is a scene that is annotated with boxes, which a model may learn from."""
        return not self.label and any(each.box for each in self.annotations)


@dataclass(frozen=True)
class Data:
    """A loaded dataset.

    caveat : printed beside every figure, where the images are not the published ones
    parted : the dataset vouches for `train` and `test` as they are, as a published one does.
        Otherwise they may share near-duplicates, and an empty `test` is still to be held out.
    """

    train: list[Sample]
    test: list[Sample]
    caveat: str = ""
    parted: bool = True


class Dataset(Protocol):
    """Lists samples, and knows nothing of models.

    Its constructor stores the keys of its YAML file. Under `facts`, that file may say what is true
    of the images, such as that objects are upright; a model's file decides what follows from that.
    It may name in `needs` the downloads that `coilbench data fetch` should get for it.
    """

    def load(self, data_dir: Path, seed: int) -> Data:
        """List the samples. The same seed gives the same data."""
