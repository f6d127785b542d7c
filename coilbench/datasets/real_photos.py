"""Collections of real photos in one layout, and harder tasks that are cut from their scenes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data, Rendered, Sample, Source
from coilbench.datasets.local import collection_in
from coilbench.picture import Box, Picture

TEACHING_SCENES = 12
CROPS_OF_A_CLASS = 3

_LOOSE_MARGINS = (0.2, 0.6)  # on each side, as a share of the box
_CLOSE_UP_SPANS = (1.05, 1.4)  # times each side of the box, which so fills half the frame or more
_CLOSE_UP_SIDE = 640


@dataclass
class RealPhotos:
    """`real/COLLECTION` holds `train/<class>/`, `scenes/`, and `truth.json` or `truth.csv`.

    taught_by : the references; or some boxed scenes, or loose crops of some scenes' objects with no
        mask or box. Those scenes are then not tested.
    close_ups : test on one object of each scene, cut out and enlarged
    """

    collection: str = "kitchen"
    taught_by: Literal["references", "scenes", "crops"] = "references"
    close_ups: bool = False

    own_copy = "real"

    def load(self, data_dir: Path, seed: int) -> Data:
        data = collection_in(data_dir / self.own_copy, self.collection, "real photos", seed)
        rng = np.random.default_rng(seed)
        train, test, remarks = data.train, data.test, []
        if (self.close_ups or self.taught_by != "references") and not any(s.boxed for s in test):
            raise UserError(f"The truth of {self.collection} has no boxes to cut or to learn from.")
        if self.taught_by != "references":
            train = _teaching(test)
            test = [scene for scene in test if all(scene is not taken for taken in train)]
        if self.taught_by == "crops":
            train = _loose_crops(train, rng)
            remarks.append("the loose crops are cut from other scenes of the collection")
        if self.close_ups:
            test = [_close_up(scene, rng) for scene in test if scene.labels]
            remarks.append("the close-ups are cut from the scenes and enlarged")
        return Data(train, test, "; ".join(remarks), parted=True)


def _teaching(scenes: list[Sample]) -> list[Sample]:
    """Evenly spaced ones, and one more for each class that those lack."""
    taken = evenly_spaced(scenes, TEACHING_SCENES)
    for scene in scenes:
        if scene.labels - set().union(*(each.labels for each in taken)):
            taken.append(scene)
    return taken


def _loose_crops(scenes: list[Sample], rng: np.random.Generator) -> list[Sample]:
    by_class = defaultdict(list)
    for scene in scenes:
        for number, each in enumerate(_counted(scene)):
            sides = np.subtract(each.box[2:], each.box[:2]) if each.box else np.ones(2)
            margins = np.tile(np.sqrt(sides * sides.max()), 2) * rng.uniform(*_LOOSE_MARGINS, 4)
            window = _window(scene, each.box + margins * (-1, -1, 1, 1))
            image = _cut(scene.image, window, None)
            by_class[each.label].append(Sample(f"{scene.name}#{number}", each.label, image))
    return [crop for crops in by_class.values() for crop in evenly_spaced(crops, CROPS_OF_A_CLASS)]


def _close_up(scene: Sample, rng: np.random.Generator) -> Sample:
    """The other objects that reach into it are ignored."""
    objects = _counted(scene)
    subject = objects[rng.integers(len(objects))]
    corner, end = np.reshape(subject.box or (), (2, 2))
    spare = (end - corner) * (rng.uniform(*_CLOSE_UP_SPANS, 2) - 1)
    before = spare * rng.uniform(0.2, 0.8, 2)
    window = _window(scene, [*(corner - before), *(end + spare - before)])
    zoom, extent = _CLOSE_UP_SIDE / max(window.width, window.height), (window.width, window.height)
    annotations = []
    for each in scene.annotations:
        box = Box(*np.subtract(each.box or (), window[:2] * 2).clip(0, extent * 2).tolist())
        if box.width and box.height:
            annotations.append(
                Annotation(each.label, box.scaled(zoom), ignored=each is not subject)
            )
    image = _cut(scene.image, window, _CLOSE_UP_SIDE)
    return replace(scene, image=image, annotations=tuple(annotations))


def _counted(scene: Sample) -> list[Annotation]:
    return [each for each in scene.annotations if not each.ignored]


def _window(scene: Sample, edges: object) -> Box:
    """In whole pixels, and inside the scene."""
    return Box(*np.asarray(edges).tolist()).clipped(scene.image.read().extent).rounded(0)


def _cut(source: Source, window: Box, side: int | None) -> Rendered:
    return Rendered(partial(_part, source, window, side), f"{source.digest} {window} {side}")


def _part(source: Source, window: Box, side: int | None) -> Picture:
    whole = source.read()
    part = whole.part(*window.slices(whole.pixels.shape))
    return Picture((part.resized(side) if side else part).pixels)
