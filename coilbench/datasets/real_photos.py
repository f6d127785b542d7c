"""Collections of real photos, and harder tasks that are cropped from their scenes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data, ImageSource, Rendered, Sample
from coilbench.datasets.checks import classes_of
from coilbench.datasets.local import load_collection
from coilbench.picture import Array, Box, Picture

_CAVEATS = {"cereals": "the boxes of cereals are model-labelled, as its source has none"}

# Training on scenes, or on loose crops of them
TRAINING_SCENES = 12
_CROPS_PER_CLASS = 3
_CROP_MARGINS = (0.2, 0.6)  # the range of each margin, as a fraction of the box's size

# Close-ups
_CLOSE_UP_SPANS = (1.05, 1.4)  # the crop's sides over the box's, so the box fills half or more
_CLOSE_UP_OFFSETS = (0.2, 0.8)  # the fraction of the margin that lies left of, or above, the box
_CLOSE_UP_SIDE = 640  # the longer side after resizing, in pixels


@dataclass
class RealPhotos:
    """A collection under `data_dir`/real, in the layout that local.py describes.

    collection : the name of its folder
    taught_by : what to train on. "references" is the collection's `train` folder. "scenes" is a
        few scenes with their boxes. "crops" is loose crops of those scenes' objects, with no mask
        or box. Scenes that are used for training are not tested.
    close_ups : test on an enlarged crop around one object of each scene
    """

    collection: str = "kitchen"
    taught_by: Literal["references", "scenes", "crops"] = "references"
    close_ups: bool = False

    own_copy = "real"

    def load(self, data_dir: Path, seed: int) -> Data:
        data = load_collection(data_dir / self.own_copy, self.collection, "real photos", seed)
        rng = np.random.default_rng(seed)
        train, test = data.train, data.test
        caveats = [_CAVEATS[self.collection]] if self.collection in _CAVEATS else []
        if (self.close_ups or self.taught_by != "references") and not any(s.boxed for s in test):
            raise UserError(f"The truth of {self.collection} has no boxes to cut or to learn from.")
        if self.taught_by != "references":
            train = _training_scenes(test)
            test = [scene for scene in test if all(scene is not taken for taken in train)]
        if self.taught_by == "crops":
            train = _loose_crops(train, rng)
            caveats.append("the loose crops are cut from other scenes of the collection")
        if self.close_ups:
            test = [_close_up(scene, rng) for scene in test if scene.labels]
            caveats.append("the close-ups are cut from the scenes and enlarged")
        return Data(train, test, "; ".join(caveats))


def _training_scenes(scenes: list[Sample]) -> list[Sample]:
    """Choose evenly spaced scenes, and add one for each class that those lack."""
    chosen = evenly_spaced(scenes, TRAINING_SCENES)
    for scene in scenes:
        if scene.labels - classes_of(chosen):
            chosen.append(scene)
    return chosen


def _loose_crops(scenes: list[Sample], rng: np.random.Generator) -> list[Sample]:
    """Crop a few objects of each class, with a random margin of background on every side."""
    by_class = defaultdict(list)
    for scene in scenes:
        for number, target in enumerate(_scored_objects(scene)):
            box = np.array(target.box)
            sides = box[2:] - box[:2]
            margins = np.tile(np.sqrt(sides * sides.max()), 2) * rng.uniform(*_CROP_MARGINS, 4)
            image = _crop(scene.image, _window(scene, box + margins * (-1, -1, 1, 1)), None)
            by_class[target.label].append(Sample(f"{scene.name}#{number}", target.label, image))
    return [crop for crops in by_class.values() for crop in evenly_spaced(crops, _CROPS_PER_CLASS)]


def _close_up(scene: Sample, rng: np.random.Generator) -> Sample:
    """Crop and enlarge a random object. Other objects in the crop are marked as ignored."""
    objects = _scored_objects(scene)
    target = objects[rng.integers(len(objects))]
    start, end = np.array(target.box).reshape(2, 2)
    margin = (end - start) * (rng.uniform(*_CLOSE_UP_SPANS, 2) - 1)
    before = margin * rng.uniform(*_CLOSE_UP_OFFSETS, 2)
    window = _window(scene, np.concatenate([start - before, end + margin - before]))
    extent = window.width, window.height
    zoom = _CLOSE_UP_SIDE / max(extent)
    annotations = []
    for each in scene.annotations:
        box = Box(*(np.array(each.box) - window[:2] * 2).clip(0, extent * 2).tolist())
        if box.width and box.height:
            annotations.append(Annotation(each.label, box.scaled(zoom), ignored=each is not target))
    image = _crop(scene.image, window, _CLOSE_UP_SIDE)
    return replace(scene, image=image, annotations=tuple(annotations))


def _scored_objects(scene: Sample) -> list[Annotation]:
    return [each for each in scene.annotations if not each.ignored]


def _window(scene: Sample, edges: Array) -> Box:
    """Clip a box (4,) to the scene, and round it to whole pixels."""
    return Box(*edges.tolist()).clipped(scene.image.read().extent).rounded(0)


def _crop(source: ImageSource, window: Box, side: int | None) -> Rendered:
    """Return a lazy crop of `source`, resized to the longer side `side` if that is given."""

    def render() -> Picture:
        whole = source.read()
        crop = whole.part(*window.slices(whole.pixels.shape))
        return Picture((crop.resized(side) if side else crop).pixels)

    return Rendered(render, f"{source.digest} {window} {side}")
