"""Colour test scenes, composed from RGBA cut-outs on a plane that a tilted camera sees."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from coilbench.annotation import Annotation
from coilbench.datasets.base import Rendered, Sample
from coilbench.picture import Array, Box, Picture, rotation_matrix
from coilbench.vision.compositing import to_picture
from coilbench.vision.resizing import rescale, resize


class Placement(NamedTuple):
    """A cut-out, uint8 (h, w, 4), on the plane: its centre (x, y), scale and angle in degrees."""

    label: str
    image: Array
    centre: Array
    scale: float
    angle: float


def reference(label: str, image: Array) -> Sample:
    """A cut-out, uint8 (h, w, 4), as a training sample."""
    return Sample(label, label, _source(Picture(image[..., :3].copy(), image[..., 3].copy())))


def plain_desk(rng: np.random.Generator) -> Array:
    """uint8 (h, w, 3): a surface of one muted colour, with a faint grain."""
    grain = resize(rng.normal(0, 4, (120, 6)), 640, 480)[..., None]
    return to_picture(rng.uniform(60, 200) * rng.uniform(0.8, 1.2, 3) + grain).pixels


def compose(
    name: str,
    placements: Sequence[Placement],
    background: Array,
    size: tuple[int, int],
    tilt: float,
    rng: np.random.Generator,
) -> Sample:
    """Render an annotated scene with perspective, shadows, uneven light, blur and noise.

    size : the width and height of both the plane and the scene, in pixels
    tilt : each corner of the plane moves inwards by up to this share of the size
    """
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    moved = corners + (1 - 2 * corners) * rng.uniform(0, tilt, (4, 2))
    camera = cv2.getPerspectiveTransform(*np.array([corners * size, moved * size], np.float32))
    scene = resize(background, *size).astype(np.float32)
    shadow = rng.uniform(-0.06, 0.06, 2)
    boxes = [
        Annotation(each.label, _paste(scene, each, camera, shadow, rng)) for each in placements
    ]
    scene *= resize(rng.uniform(0.75, 1.1, (2, 3)), *size)[..., None] * rng.uniform(0.94, 1.06, 3)
    scene = cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.5, 1.2))
    scene += rng.uniform(2, 5) * rng.standard_normal(scene.shape, np.float32)
    return Sample(name, "", _source(to_picture(scene)), annotations=tuple(boxes))


def _paste(
    scene: Array, placement: Placement, camera: Array, shadow: Array, rng: np.random.Generator
) -> Box:
    """Draw an object into a float scene, with its own gain in each channel. Return its box.

    shadow : the offset (x, y) of the object's shadow, as a share of its size
    """
    layers = placement.image.astype(np.float32)
    layers[..., 3] /= 255
    layers[..., :3] *= layers[..., 3:] * rng.uniform(0.88, 1.08) * rng.uniform(0.97, 1.03, 3)
    layers = rescale(layers, placement.scale)
    extent, rotation = np.array(layers.shape[1::-1]), rotation_matrix(placement.angle)
    pose = np.eye(3)
    pose[:2] = np.column_stack([rotation, placement.centre - rotation @ extent / 2])

    centre = cv2.perspectiveTransform(placement.centre[None, None], camera)[0, 0]
    window = Box.around([centre]).grown(extent.max()).clipped(scene.shape[1::-1]).rounded(0)
    part = scene[window.slices(scene.shape)]
    to_part = np.array([(1, 0, -window.left), (0, 1, -window.top), (0, 0, 1)]) @ camera @ pose
    layers = cv2.warpPerspective(layers, to_part, part.shape[1::-1])
    alpha = layers[..., 3].clip(0, 1)

    offset = np.column_stack([np.eye(2), shadow * extent.min()])
    shade = cv2.warpAffine(alpha, offset, part.shape[1::-1])
    shade = cv2.GaussianBlur(shade, (0, 0), 0.03 * extent.min())
    part[:] = part * ((1 - 0.5 * shade) * (1 - alpha))[..., None] + layers[..., :3]
    x, y, width, height = cv2.boundingRect((alpha > 0.5).astype(np.uint8))
    return Box.around(np.add([(x, y), (x + width, y + height)], window[:2]))


def _source(picture: Picture) -> Rendered:
    layers = [picture.pixels] if picture.alpha is None else [picture.pixels, picture.alpha]
    return Rendered(lambda: picture, hashlib.sha256(np.dstack(layers).tobytes()).hexdigest())
