"""From one class's training images to its references."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coilbench.models.robust.learn import Learner
from coilbench.models.robust.looks import distinct
from coilbench.models.robust.references import Reference
from coilbench.models.robust.settings import Settings
from coilbench.models.scene.examples import side_for_detail
from coilbench.picture import Array, Picture
from coilbench.vision.segmentation.masks import class_masks
from coilbench.vision.segmentation.matte import Matte, NoMatteError

_LEAST_GIRTH = 8  # pixels
_BLANK = 4  # greys of deviation

log = logging.getLogger(__name__)


@dataclass
class Lesson:
    """One class's images, sorted into views of the object alone and scenes.

    scenes : for each one's index, why it is no view
    """

    label: str
    views: list[Reference] = field(default_factory=list)
    scenes: dict[int, str] = field(default_factory=dict)
    learnable: bool = True

    @classmethod
    def of(
        cls,
        label: str,
        pictures: dict[int, Picture],
        originals: Sequence[Picture],
        angle: Callable[[Picture], float | None],
    ) -> "Lesson":
        """This takes no search, so a class that cannot be learnt is known at once."""
        lesson = cls(label)
        tried: dict[int, Reference | str] = {}
        indices = {id(picture): index for index, picture in pictures.items()}

        def mask_of(picture: Picture) -> Array | None:
            try:
                matte = Matte.of(picture)
                if not picture.boxed and (side := side_for_detail(picture, matte.box.pose().size)):
                    matte = matte.refined(originals[indices[id(picture)]].shrunk(side))
                tried[id(picture)] = _view(matte, angle(picture) or 0)
            except NoMatteError as error:
                tried[id(picture)] = str(error)
                return None
            return matte.alpha > 0.5

        masks = class_masks(list(pictures.values()), mask_of)
        for (index, picture), mask in zip(pictures.items(), masks, strict=True):
            view = tried.get(id(picture))
            if mask is not None and isinstance(view, Reference):
                lesson.views.append(replace(view, view=index))
            else:
                lesson.scenes[index] = view if isinstance(view, str) else "is a cluttered scene"
        busy = (pictures[index].grey.std() > _BLANK for index in lesson.scenes)
        lesson.learnable = bool(lesson.views) or sum(busy) >= 2
        return lesson

    @property
    def from_scenes(self) -> bool:
        """Whether most of the images are scenes, which are then learnt too."""
        return len(self.scenes) > len(self.views)

    def references(
        self, learner: Callable[[Sequence[int]], Learner], settings: Settings
    ) -> tuple[list[Reference], dict[str, Any]]:
        """The class's references, and a row for the report."""
        references, percent = distinct(self.views, settings), None
        if self.from_scenes:
            learning = learner(list(self.scenes))
            found, percent = learning.learn(references), 100 * learning.located()
            if found and learning.convinced():
                # Scenes show an object at many girths. Their upper end counts as its girth.
                girth = float(np.quantile([reference.girth for reference in found], 0.9))
                references += [replace(reference, girth=girth) for reference in found]
            message = "%s: %d references, found in %.0f %% of its scenes"
            log.info(message, self.label, len(references), percent)
        return references, {
            "class": self.label,
            "images": len(self.views) + len(self.scenes),
            "plain_views": len(self.views),
            "references": len(references),
            "percent_of_scenes_located": percent,
        }


def _view(matte: Matte, angle: float) -> Reference:
    reference = Reference.of_view(matte, angle, 0)
    if reference.girth * matte.picture.zoom < _LEAST_GIRTH and not matte.picture.boxed:
        raise NoMatteError("shows nothing but a speck")
    return reference
