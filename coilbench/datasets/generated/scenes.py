"""Generating greyscale scenes by pasting objects on backgrounds.

Poses are drawn when a sample is listed. Its pixels are rendered on demand, from a seed of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.datasets.base import Rendered, Sample
from coilbench.datasets.coil.collections import PHOTOS, obtain
from coilbench.datasets.images import ImageFile, find_images
from coilbench.picture import Array, Picture, Pose
from coilbench.vision import compositing
from coilbench.vision.compositing import Cutout

_MAX_PHOTO_SIDE = 640  # background photos are downscaled to this before they are cropped
_OCCLUDER_DIVISOR = 7919  # divides a scene's seed, so that its occluder is not tied to its photo


@dataclass(frozen=True)
class Foreground:
    """A labelled object to paste. `digest` identifies the image that it was cut from."""

    label: str
    cutout: Cutout
    digest: str

    @classmethod
    def of(cls, view: Sample, threshold: int) -> "Foreground":
        """Cut out the object of a view on black: the pixels above the grey level `threshold`."""
        return cls(view.label, Cutout.of(view.image.read().grey, threshold), view.image.digest)


@dataclass(frozen=True)
class BackgroundSource:
    """A source of backgrounds.

    paint : takes a shape (h, w) and a random generator, and returns grey levels, float32 (h, w)
    digest : identifies what `paint` draws from
    """

    paint: Callable[[tuple[int, int], np.random.Generator], Array]
    digest: str

    @classmethod
    def plain(cls, level: float) -> "BackgroundSource":
        """Return a uniform background of this grey level."""
        return cls(lambda shape, _: np.full(shape, level, np.float32), f"grey {level}")

    @classmethod
    def photo(cls, path: Path) -> "BackgroundSource":
        """Return a source of random crops of a photo, which is decoded once, on first use."""
        file = ImageFile(path)
        grey = cache(lambda: file.read(_MAX_PHOTO_SIDE).grey)
        return cls(lambda shape, rng: compositing.random_crop(grey(), shape, rng), file.digest)


def photo_backgrounds(
    data_dir: Path, folder: str | None
) -> tuple[list[BackgroundSource], list[BackgroundSource]]:
    """Return background photos for training and for testing, with no photo in both.

    folder : the user's photos, or None for BSDS500. If it has no `train` and `test` subfolders,
        its photos go to the two sets alternately.
    """
    paths = obtain(PHOTOS, data_dir) if folder is None else find_images(Path(folder))
    root = Path(folder or data_dir / PHOTOS.folder)
    photos = [(path.relative_to(root).parts[0], BackgroundSource.photo(path)) for path in paths]
    unique = list({photo.digest: (subfolder, photo) for subfolder, photo in photos}.values())
    train = [photo for subfolder, photo in unique if subfolder == "train"]
    test = [photo for subfolder, photo in unique if subfolder == "test"]
    if not (train and test):
        train, test = ([photo for _, photo in unique[start::2]] for start in (0, 1))
    if not test:
        raise UserError(f"dataset.photos={folder} must hold at least two different photos.")
    return train, test


@dataclass(frozen=True)
class SceneGenerator:
    """A generator of scenes.

    shape : a scene's height and width
    backgrounds : each scene takes one of them at random
    occlusion : the fraction of each object that a patch of one of the `occluders` covers
    lighting : whether each scene gets a random gain, offset and noise
    object_gains : gains on the objects, at evenly spaced columns from the left edge to the right
    """

    shape: tuple[int, int]
    backgrounds: Sequence[BackgroundSource]
    occlusion: float = 0
    occluders: Sequence[BackgroundSource] = ()
    lighting: bool = False
    object_gains: tuple[float, ...] = (1,)

    def scene(
        self, name: str, objects: Sequence[tuple[Foreground, Pose]], rng: np.random.Generator
    ) -> Sample:
        """Return a detection sample that shows each foreground at its pose, with its box."""
        seed = int(rng.integers(2**62))
        occluder = background = self.backgrounds[seed % len(self.backgrounds)]
        if self.occlusion:
            occluder = self.occluders[seed // _OCCLUDER_DIVISOR % len(self.occluders)]
        render = partial(self._render, objects, background, occluder, seed)
        settings = self.shape, self.occlusion, self.lighting, self.object_gains, seed
        inputs = (
            background.digest,
            occluder.digest,
            [(foreground.digest, pose) for foreground, pose in objects],
        )
        annotations = tuple(
            Annotation(
                foreground.label, foreground.cutout.box(pose).clipped(self.shape[::-1]), pose
            )
            for foreground, pose in objects
        )
        return Sample(name, "", Rendered(render, repr(settings + inputs)), annotations=annotations)

    def labelled_scene(
        self, name: str, foreground: Foreground, pose: Pose, rng: np.random.Generator
    ) -> Sample:
        """Return a classification sample of one foreground, whose position is for scoring only.

        All the scenes of one foreground are in the same group.
        """
        scene = self.scene(name, [(foreground, pose)], rng)
        return Sample(
            name, foreground.label, scene.image, pose.angle, scene.annotations, foreground.digest
        )

    def random_scenes(
        self,
        folder: str,
        foregrounds: Sequence[Foreground],
        scales: tuple[float, float],
        rng: np.random.Generator,
    ) -> list[Sample]:
        """Return a `labelled_scene` of each foreground, at a random position, angle and scale.

        folder : the start of the samples' names, as in `folder`/00000.png
        scales : the smallest and the largest scale
        """
        samples = []
        for number, foreground in enumerate(foregrounds):
            pose = foreground.cutout.random_pose(
                self.shape, rng.uniform(*scales), rng.uniform(0, 360), rng
            )
            samples.append(self.labelled_scene(f"{folder}/{number:05}.png", foreground, pose, rng))
        return samples

    def _render(
        self,
        objects: Sequence[tuple[Foreground, Pose]],
        background: BackgroundSource,
        occluder: BackgroundSource,
        seed: int,
    ) -> Picture:
        rng = np.random.default_rng(seed)
        knots = np.linspace(0, 1, len(self.object_gains))
        column_gains = np.interp(np.linspace(0, 1, self.shape[1]), knots, self.object_gains)
        scene = background.paint(self.shape, rng)
        for foreground, pose in objects:
            layers = foreground.cutout.placed(self.shape, pose)
            layers[..., 0] *= column_gains
            scene = compositing.alpha_composite(scene, layers)
            if self.occlusion:
                texture = occluder.paint(self.shape, rng)
                scene = compositing.occluded(scene, layers[..., 1], self.occlusion, texture, rng)
        if self.lighting:
            scene = compositing.random_lighting(scene, rng)
        return compositing.to_picture(scene)
