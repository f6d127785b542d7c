"""From one class's training images to its references."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coilbench.models.robust.references.reference import Reference
from coilbench.models.robust.references.variants import drop_duplicates
from coilbench.models.robust.settings import RobustSettings
from coilbench.models.robust.training.learner import ReferenceLearner
from coilbench.models.scene.examples import Examples, side_for_detail
from coilbench.picture import Array, Picture
from coilbench.vision.segmentation.masks import class_masks
from coilbench.vision.segmentation.matte import Matte, NoMatteError

_MIN_SQRT_AREA = 8  # pixels; a smaller object without a box is taken for a speck
_BLANK_STD = 4  # grey levels; a scene that varies no more than this shows nothing
_SIZE_QUANTILE = 0.9  # scenes show an object at many sizes, and this one counts as its own

log = logging.getLogger(__name__)


@dataclass
class ClassImages:
    """One class's training images, sorted into views and scenes.

    views : a reference for each image in which the object could be segmented
    scenes : the index of each other image, with the reason why it could not
    learnable : whether there is a view, or at least two scenes that are not blank
    """

    label: str
    views: list[Reference]
    scenes: dict[int, str]
    learnable: bool

    @classmethod
    def segment(
        cls,
        label: str,
        examples: Examples,
        indices: list[int],
        angle_of: Callable[[Picture], float | None],
    ) -> "ClassImages":
        """Segment the examples at `indices`. This needs no search, so a bad class fails early."""
        pictures = [examples.pictures[index] for index in indices]
        index_of = dict(zip(pictures, indices, strict=True))
        references: dict[Picture, Reference] = {}
        faults: dict[Picture, str] = {}

        def mask_of(picture: Picture) -> Array | None:
            try:
                matte = Matte.of(picture)
                if not picture.boxed and (side := side_for_detail(picture, matte.box.pose().size)):
                    matte = matte.refined(examples.originals[index_of[picture]].shrunk(side))
                references[picture] = _reference(matte, angle_of(picture) or 0)
            except NoMatteError as error:
                faults[picture] = str(error)
                return None
            return matte.alpha > 0.5

        views, scenes = [], {}
        masks = class_masks(pictures, mask_of)
        for index, picture, mask in zip(indices, pictures, masks, strict=True):
            if mask is None:
                scenes[index] = faults.get(picture, "is a cluttered scene")
            else:
                views.append(replace(references[picture], view=index))
        not_blank = (examples.pictures[index].grey.std() > _BLANK_STD for index in scenes)
        return cls(label, views, scenes, bool(views) or sum(not_blank) >= 2)

    @property
    def mostly_scenes(self) -> bool:
        """Whether most of the images are scenes. Only then are the scenes learnt from."""
        return len(self.scenes) > len(self.views)

    def references(
        self, learner: ReferenceLearner | None, settings: RobustSettings
    ) -> tuple[list[Reference], dict[str, Any]]:
        """The distinct views and what `learner` adds from the scenes; and a row for the report."""
        references, percent = drop_duplicates(self.views, settings), None
        if learner:
            learnt, percent = learner.learn(references), 100 * learner.located_fraction()
            if learner.found_object():
                size = float(np.quantile([each.sqrt_area for each in learnt], _SIZE_QUANTILE))
                references += [replace(each, sqrt_area=size) for each in learnt]
            message = "%s: %d references, found in %.0f %% of its scenes"
            log.info(message, self.label, len(references), percent)
        return references, {
            "class": self.label,
            "images": len(self.views) + len(self.scenes),
            "plain_views": len(self.views),
            "references": len(references),
            "percent_of_scenes_located": percent,
        }


def _reference(matte: Matte, angle: float) -> Reference:
    reference = Reference.from_matte(matte, angle)
    if reference.sqrt_area * matte.picture.zoom < _MIN_SQRT_AREA and not matte.picture.boxed:
        raise NoMatteError("shows nothing but a speck")
    return reference
