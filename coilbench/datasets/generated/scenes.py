"""Seeded scenes as samples. Poses are drawn at once, and pixels are rendered on demand."""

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
from coilbench.vision import compositing as compose
from coilbench.vision.compositing import Cutout

_PHOTO_SIDE = 640


@dataclass(frozen=True)
class Piece:
    """An object to paste. `digest` stands for the image that it was cut from."""

    label: str
    cutout: Cutout
    digest: str

    @classmethod
    def of(cls, view: Sample, threshold: int) -> "Piece":
        """From a view on black."""
        return cls(view.label, Cutout.of(view.image.read().grey, threshold), view.image.digest)


@dataclass(frozen=True)
class Backdrop:
    """Paints a float32 background of a given shape. `digest` stands for what it paints from."""

    paint: Callable[[tuple[int, int], np.random.Generator], Array]
    digest: str

    @classmethod
    def plain(cls, shade: float) -> "Backdrop":
        """One grey."""
        return cls(lambda shape, _: np.full(shape, shade, np.float32), f"grey {shade}")

    @classmethod
    def photo(cls, path: Path) -> "Backdrop":
        """Random crops of a photo, which is decoded once."""
        file = ImageFile(path)
        grey = cache(lambda: file.read(_PHOTO_SIDE).grey)
        return cls(lambda shape, rng: compose.crop_of(grey(), shape, rng), file.digest)


def photo_backdrops(data_dir: Path, folder: str | None) -> tuple[list[Backdrop], list[Backdrop]]:
    """Disjoint training and test photos: from BSDS500, or from the user's folder.

    A folder's `train` and `test` subfolders are used as such; otherwise its photos alternate.
    """
    paths = obtain(PHOTOS, data_dir) if folder is None else find_images(Path(folder))
    root = Path(folder or data_dir / PHOTOS.folder)
    photos = [(path.relative_to(root).parts[0], Backdrop.photo(path)) for path in paths]
    distinct = list({photo.digest: (part, photo) for part, photo in photos}.values())
    train, test = (
        [photo for part, photo in distinct if part == name] for name in ("train", "test")
    )
    if not (train and test):
        train, test = ([photo for _, photo in distinct[start::2]] for start in (0, 1))
    if not test:
        raise UserError(f"dataset.photos={folder} must hold at least two different photos.")
    return train, test


@dataclass(frozen=True)
class Staging:
    """How a set of scenes is made. A scene takes one of the backdrops at random.

    occlusion : the share of each object that a patch of one of the `occluders` covers
    lighting : whether each scene gets its own gain, offset and noise
    light : gains across the scene from left to right, which fall on the objects
    """

    shape: tuple[int, int]
    backdrops: Sequence[Backdrop]
    occlusion: float = 0
    occluders: Sequence[Backdrop] = ()
    lighting: bool = False
    light: tuple[float, ...] = (1,)

    def scene(
        self, name: str, objects: Sequence[tuple[Piece, Pose]], rng: np.random.Generator
    ) -> Sample:
        """The sample of a scene, with its objects boxed."""
        seed = int(rng.integers(2**62))
        backdrop = self.backdrops[seed % len(self.backdrops)]
        occluder = (
            self.occluders[seed // 7919 % len(self.occluders)] if self.occlusion else backdrop
        )
        recipe = (
            *(self.shape, self.occlusion, self.lighting, self.light, seed),
            *(backdrop.digest, occluder.digest, [(p.digest, pose) for p, pose in objects]),
        )
        image = Rendered(partial(self._render, objects, backdrop, occluder, seed), repr(recipe))
        boxed = (
            Annotation(p.label, p.cutout.box(at).clipped(self.shape[::-1]), at) for p, at in objects
        )
        return Sample(name, "", image, annotations=tuple(boxed))

    def single(self, name: str, piece: Piece, pose: Pose, rng: np.random.Generator) -> Sample:
        """The sample of a scene with one object, whose place no model is told."""
        scene = self.scene(name, [(piece, pose)], rng)
        (answer,) = scene.annotations
        return Sample(name, piece.label, scene.image, pose.angle, (answer,), piece.digest)

    def scatter(
        self,
        part: str,
        pieces: Sequence[Piece],
        scales: tuple[float, float],
        upright: bool,
        rng: np.random.Generator,
    ) -> list[Sample]:
        """One scene for each piece, at a uniform position, scale and angle."""
        samples = []
        for number, piece in enumerate(pieces):
            scale, angle = rng.uniform(*scales), 0.0 if upright else rng.uniform(0, 360)
            pose = piece.cutout.anywhere(self.shape, scale, angle, rng)
            samples.append(self.single(f"{part}/{number:05}.png", piece, pose, rng))
        return samples

    def _render(
        self,
        objects: Sequence[tuple[Piece, Pose]],
        backdrop: Backdrop,
        occluder: Backdrop,
        seed: int,
    ) -> Picture:
        rng = np.random.default_rng(seed)
        scene = backdrop.paint(self.shape, rng)
        gains = np.interp(
            np.linspace(0, 1, self.shape[1]), np.linspace(0, 1, len(self.light)), self.light
        )
        for piece, pose in objects:
            layers = piece.cutout.placed(self.shape, pose)
            layers[..., 0] *= gains
            scene = compose.over(scene, layers)
            if self.occlusion:
                texture = occluder.paint(self.shape, rng)
                scene = compose.occluded(scene, layers[..., 1], self.occlusion, texture, rng)
        return compose.finished(compose.relit(scene, rng) if self.lighting else scene)
