"""The contract of a dataset, and the types that it returns."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from coilbench.annotation import Annotation
from coilbench.picture import Picture


class ImageSource(Protocol):
    """An image that is decoded or rendered when it is needed."""

    @property
    def digest(self) -> str:
        """A hash that changes whenever the image's content does."""

    def read(self, side: int | None = None) -> Picture:
        """Return the image, downscaled if its longer side exceeds `side` pixels."""


@dataclass(frozen=True)
class Rendered:
    """An `ImageSource` that generates its image.

    render : returns the image at full size
    recipe : text that holds every input of `render`. It is hashed in place of the pixels, so two
        different images must never share a recipe.
    """

    render: Callable[[], Picture]
    recipe: str

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.recipe.encode()).hexdigest()

    def read(self, side: int | None = None) -> Picture:
        return self.render().shrunk(side)


class CocoIds(NamedTuple):
    """An image's id in a COCO file, and that file's class names by their ids. Ids are text."""

    image: str
    categories: Mapping[str, str]


@dataclass(frozen=True)
class Sample:
    """An image, its ground truth, and its group.

    name : identifies the image in results, such as its path within the dataset
    label : the class of the image's one object. It is empty for a scene whose objects are listed
        in `annotations`, and for an image without objects.
    angle : the labelled object's rotation, for models that are run with the rotation known
    annotations : the image's objects. Beside a `label`, it may hold that one object's position,
        which is then used for scoring and is not given to the model.
    group : samples of one group show the same view or set-up, and stay on one side of a split
    tags : other values that the samples can be grouped by, such as a listing's columns
    distractors : in a test image, objects of classes that the model was not taught. They are not
        part of the ground truth, so an answer on one is a false positive.
    coco_ids : if the sample is from a COCO file, what COCO results for it refer to
    """

    name: str
    label: str
    image: ImageSource
    angle: float | None = None
    annotations: tuple[Annotation, ...] = ()
    group: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict, compare=False)
    distractors: tuple[Annotation, ...] = ()
    coco_ids: CocoIds | None = field(default=None, compare=False, repr=False)

    @property
    def objects(self) -> tuple[Annotation, ...]:
        """The ground truth as a list: the annotations, or else the label without a position."""
        return self.annotations or ((Annotation(self.label),) if self.label else ())

    @property
    def labels(self) -> set[str]:
        """The classes of the objects that are not ignored."""
        return {each.label for each in self.objects if not each.ignored}

    @property
    def boxed(self) -> bool:
        """Whether it is a scene that is annotated with boxes, which a model may learn from."""
        return not self.label and any(each.box for each in self.annotations)


@dataclass(frozen=True)
class Data:
    """A loaded dataset.

    caveat : a note to print beside every figure, such as that the images are not the published ones
    parted : whether `train` and `test` are a fixed split, as in a published protocol. If not, the
        run looks for near-duplicates between them, and holds out a test set if `test` is empty.
    """

    train: list[Sample]
    test: list[Sample]
    caveat: str = ""
    parted: bool = True


class Dataset(Protocol):
    """Lists samples, and knows nothing of models.

    The constructor stores the keys of the dataset's YAML file. Under `facts`, that file may state
    properties of the images, such as that objects are upright, which models' YAML files refer to.

    Two attributes are optional, and serve `coilbench data`:

    needs : the `Collection`s to download for the dataset
    own_copy : the folder under `data_dir` that the user must provide, as it has no download
    """

    def load(self, data_dir: Path, seed: int) -> Data:
        """List the samples, with public collections under `data_dir`. A seed fixes the result."""
