"""The estimator that the scene models build on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from coilbench.annotation import Annotation
from coilbench.errors import UserError
from coilbench.models.base import Model
from coilbench.models.scene.examples import Examples
from coilbench.models.state import CLASSES, State, Stored
from coilbench.parallel import one_thread_libraries, thread_map
from coilbench.picture import Array, Detection, Picture
from coilbench.settings import Between

Rotation = Literal["none", "known", "search"]
Scale = Annotated[float, Between(0.02, 50)]

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False, kw_only=True)
class SceneModel(Model):
    """Finds objects in whole images, given as `Picture`s or as uint8 arrays.

    rotation : objects are upright ("none"), at `Picture.angle` ("known"), or at any angle
        ("search"). A picture without an angle is searched, where the rotation should be known.
    train_rotation : the same for the training images; None follows `rotation`

    zoom_ : the median of the training pictures'
    origins_ : the training image of each of the `Examples`
    """

    rotation: Rotation = "search"
    train_rotation: Rotation | None = None
    random_state: int = 0
    n_jobs: int | None = None

    takes = "images"
    state: ClassVar[State] = {
        **CLASSES,
        "zoom": Stored(float),
        "origins": Stored(np.integer, ("examples",)),
    }

    def fit(self, X: Sequence[Any], y: Any) -> Self:
        """Learn from images, and for each a label or a tuple of `Annotation`."""
        if len(X) != len(y):
            raise UserError(f"There are {len(X)} images and {len(y)} labels.")
        self.__dict__.pop("_engine", None)
        with one_thread_libraries():
            self._fit(_pictures(X), list(map(_objects, y)))
        return self

    def detect(self, X: Any, top: int = 1) -> list[list[Detection]]:
        check_is_fitted(self)
        with one_thread_libraries():
            if "_engine" not in vars(self):
                self._engine = self._prepare()

            def find(picture: Picture) -> list[Detection]:
                return list(map(self._with_origin, self._find(picture, top)))

            return thread_map(find, _pictures(X), self.n_jobs, "Searching")

    def predict(self, X: Any) -> Array:
        """(n,): the label of each image's surest candidate."""
        classes = {str(label): label for label in self.classes_}
        return np.array([classes[found[0].label] if found else None for found in self.detect(X)])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_engine"}

    def set_params(self, **settings: Any) -> Self:
        self.__dict__.pop("_engine", None)
        return super().set_params(**settings)

    def given(self, training: bool) -> tuple[str, ...]:
        return ("angle",) if self._rotation(training) == "known" else ()

    def _fit(self, pictures: list[Picture], truths: list[Sequence[Annotation]]) -> None:
        """Take the images apart into single objects and backgrounds, and learn those."""
        examples = Examples.of(pictures, truths, self.n_jobs)
        codes, pictures = self._classes(np.asarray(examples.labels)), examples.pictures
        if self._rotation(training=True) == "known" and any(p.angle is None for p in pictures):
            raise UserError("The rotation is set to known, but a training image has no angle.")
        self.zoom_ = float(np.median([picture.zoom for picture in pictures]))
        self.origins_ = np.array(examples.origins)
        self._learn(pictures, codes)
        if examples.backgrounds:
            self._learn_backgrounds(examples.backgrounds)

    def _learn(self, pictures: list[Picture], codes: Array) -> None:
        """Set the fitted attributes, from pictures of one object each; `codes` index `classes_`."""
        raise NotImplementedError

    def _learn_backgrounds(self, backgrounds: list[Picture]) -> None:
        """After `_learn`, learn from pictures of nothing known."""
        log.info("The images without an object are not learnt: this model takes no backgrounds")

    def _prepare(self) -> Any:
        """What `_find` needs as `_engine`, derived from the fitted attributes and never saved."""

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        """`detect` for one picture. A `view` is an index into the pictures that `_learn` got."""
        raise NotImplementedError

    def _with_origin(self, found: Detection) -> Detection:
        view = None if found.view is None else int(self.origins_[found.view])
        return replace(found, view=view, rivals=tuple(map(self._with_origin, found.rivals)))

    def _rotation(self, training: bool) -> Rotation:
        return (self.train_rotation if training else None) or self.rotation

    def _angle(self, picture: Picture, training: bool = False) -> float | None:
        """The object's angle, or None where it has to be searched."""
        return {"none": 0.0, "known": picture.angle, "search": None}[self._rotation(training)]

    def _note_unused(self, code: int, views: int, images: int) -> None:
        if views < images:
            log.info(
                "%s: %d of %d images are not used, as no object stands out from a plain background",
                *(self.classes_[code], images - views, images),
            )

    def _by_class(self, codes: Array) -> list[Array]:
        return [np.flatnonzero(codes == code) for code in range(len(self.classes_))]


def check_ranges(model: SceneModel, *names: str) -> None:
    """Refuse those of these settings that are given, and are no range."""
    for name in names:
        ends = getattr(model, name)
        if ends is not None and (len(ends) != 2 or ends[0] > ends[1]):
            raise UserError(f"model.{name} must be [smallest,largest], not {list(ends)}.")


def _objects(truth: Any) -> Sequence[Annotation]:
    return truth if isinstance(truth, tuple | list) else [Annotation(truth)]


def _pictures(images: Sequence[Any]) -> list[Picture]:
    return [image if isinstance(image, Picture) else Picture(np.asarray(image)) for image in images]
