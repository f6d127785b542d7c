"""Composed scenes: the known objects among other things, in changing light and perspective."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.models.dino.distractors import DistractorGenerator, inflated
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.boxes import box_areas, box_sizes, clip_boxes
from coilbench.vision.resizing import limit_side

NOBODY = -1

_THINGS = 240
_SMALLEST = 32  # pixels, of an object's longer side
_UPRIGHT_SHARE = 0.6
_PHOTO_SHARE, _MIRRORED_SHARE, _FRONTED_SHARE = 0.5, 0.15, 0.35
_MOST_ENLARGED = 1.6  # beyond this an object would be known by its blur


@dataclass(frozen=True)
class Scene:
    """A picture with its known objects.

    pixels : uint8 (h, w, 3)
    owners : (h, w), the object that each pixel shows, or NOBODY
    boxes : (objects, 4), around the hidden parts too, and not cut to the picture
    codes : (objects,), their classes
    shown : (objects,), the share of each that can be seen
    """

    pixels: Array
    owners: Array
    boxes: Array
    codes: Array
    shown: Array


class SceneComposer:
    """views : the known objects, as uint8 RGBA
    codes : their classes
    photos : real ones to compose on, with the known objects that they show
    """

    def __init__(
        self, views: Sequence[Array], codes: Array, photos: Sequence[Scene], seed: Sequence[int]
    ) -> None:
        self.views, self.codes, self.photos = list(views), codes, list(photos)
        workshop = DistractorGenerator(views, np.random.default_rng(seed))
        self.things = [workshop.generate() for _ in range(_THINGS)]
        self.chances = 1 / np.bincount(codes)[codes] / len(set(codes))

    def compose(self, height: int, width: int, rng: np.random.Generator) -> Scene:
        """Things on a background, then known objects, some with a thing in front of them."""
        real = bool(self.photos) and rng.random() < _PHOTO_SHARE
        if real:
            ground = _part_of(self.photos[rng.integers(len(self.photos))], height, width, rng)
        else:
            ground = _empty(self._ground(height, width, rng))
        canvas, side = _Canvas(ground, rng), max(height, width)
        largest = (
            side * (rng.uniform(0.25, 0.6) if side > 200 else 0.7) * (1 + (rng.random() < 0.3))
        )
        smallest = max(_SMALLEST, largest / 3.5)
        sizes = smallest * (largest / smallest) ** rng.random(24)
        room = height * width * (rng.uniform(0, 0.7) if real else rng.uniform(0.5, 1.6))
        count = np.searchsorted(np.cumsum(sizes**2), room) + (not len(ground.codes))
        for _ in range(rng.integers(14) * (rng.random() < 0.6 and not real)):
            canvas.paste(self._other(rng), min(rng.uniform(smallest, 1.3 * largest), 220))
        for size in sizes[:count]:
            index = rng.choice(len(self.views), p=self.chances)
            view = self.views[index][:, :: -1 if rng.random() < _MIRRORED_SHARE else 1]
            size = min(size, max(_MOST_ENLARGED * max(view.shape[:2]), 140))
            box = canvas.paste(view, size, self.codes[index])
            if rng.random() < _FRONTED_SHARE:
                near = box[:2] + (box[2:] - box[:2]) * rng.uniform((-0.1, 0.3), (1.1, 1.3))
                canvas.paste(self._other(rng), size * rng.uniform(0.5, 1.1), centre=near)
        return canvas.photographed()

    def compose_single(self, side: int, rng: np.random.Generator) -> Array:
        """uint8 RGB: one thing in the middle of a bare surface."""
        canvas = _Canvas(_empty(_grained(DistractorGenerator(self.views, rng), side, side)), rng)
        canvas.paste(self._other(rng), side * rng.uniform(0.4, 0.8), centre=np.full(2, side / 2))
        return canvas.photographed().pixels

    def elsewhere(self, layers: Array, rng: np.random.Generator) -> Array:
        """uint8 RGB: RGBA nearly where it is, in another light and on another background."""
        height, width = layers.shape[:2]
        placing = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 6), 1)
        placing[:, 2] += rng.normal(0, 2, 2)
        placed = cv2.warpAffine(_relit(layers, rng), placing, (width, height))
        ground = (
            self.compose(height, width, rng).pixels
            if rng.random() < 0.5
            else self._ground(height, width, rng)
        )
        return _photographed(ground * (1 - placed[..., 3:]) + placed[..., :3], rng)

    def _other(self, rng: np.random.Generator) -> Array:
        """A thing, or a colourful known object in another hue."""
        if rng.random() < 0.15:
            view = self.views[rng.integers(len(self.views))]
            hsv = cv2.cvtColor(view[..., :3], cv2.COLOR_RGB2HSV_FULL)
            chroma = hsv[..., 1] * (hsv[..., 2] / 255)
            if np.average(chroma, weights=view[..., 3]) > 50:
                hsv[..., 0] += np.uint8(rng.integers(45, 211))
                return np.dstack([cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL), view[..., 3]])
        return self.things[rng.integers(len(self.things))]

    def _ground(self, height: int, width: int, rng: np.random.Generator) -> Array:
        """float32 (height, width, 3): a surface with panels and wires."""
        generator = DistractorGenerator(self.views, rng)
        ground = _grained(generator, height, width)
        for _ in range(rng.integers(1, 9) * (rng.random() < 0.7)):
            box_sizes = rng.integers(40, 200, 2)
            panel = generator.surface(box_sizes[0], box_sizes[1], rng.random() < 0.5)
            placing = rotation_matrix(rng.choice((0, rng.uniform(0, 360)))) * rng.uniform(0.5, 2, 2)
            shift = rng.random(2) * (width, height) - placing @ box_sizes[::-1] / 2
            cv2.warpAffine(
                panel, np.column_stack([placing, shift]), (width, height), ground,
                borderMode=cv2.BORDER_TRANSPARENT,
            )  # fmt: skip
        for _ in range(rng.integers(8) * (rng.random() < 0.4)):
            loop = rng.random(2) * (width, height), rng.uniform(5, 500, 2), rng.uniform(0, 180)
            cv2.ellipse(ground, loop, generator.colour().tolist(), int(rng.integers(1, 6)))
        ground *= 1 + 0.12 * generator.noise(height, width, 120)
        return cv2.GaussianBlur(ground, (0, 0), rng.uniform(0.4, 1.3))


def _grained(generator: DistractorGenerator, height: int, width: int) -> Array:
    grain = generator.noise(
        height, width, generator.rng.uniform(1.5, 8), generator.rng.choice((1, 15))
    )
    return generator.colour() * (1 + grain * np.float32(0.15 * generator.rng.random() ** 2))


def _empty(pixels: Array) -> Scene:
    owners = np.full(pixels.shape[:2], NOBODY, np.int16)
    return Scene(pixels, owners, np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))


def _part_of(photo: Scene, height: int, width: int, rng: np.random.Generator) -> Scene:
    """A window of a photo, slightly turned; mostly around one of its objects, if it has any."""
    extent, size = np.array(photo.owners.shape[::-1]), np.array([width, height])
    zoom, centre = (size / extent).max() * rng.uniform(1, 2.5), rng.random(2) * extent
    if len(photo.boxes) and rng.random() < 0.7:
        box = photo.boxes[rng.integers(len(photo.boxes))]
        length = _SMALLEST * 1.3 * (0.75 * size.max() / _SMALLEST) ** rng.random()
        zoom = min(length / max(box_sizes(box).max(), 1), 3)
        centre = (box[:2] + box[2:]) / 2 + rng.uniform(-0.25, 0.25, 2) * size / zoom
    zoom = max(zoom, 1.1 * (size / extent).max())
    centre = np.clip(centre, 0.55 * size / zoom, extent - 0.55 * size / zoom)
    linear = zoom * rotation_matrix(rng.uniform(-5, 5))
    placing = np.column_stack([linear, size / 2 - linear @ centre])
    source = cv2.GaussianBlur(photo.pixels, (0, 0), 0.35 / zoom) if zoom < 0.7 else photo.pixels
    pixels, owners = (
        cv2.warpAffine(
            layer, placing, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        for layer, flags in ((source, cv2.INTER_LINEAR), (photo.owners, cv2.INTER_NEAREST))
    )
    middles = (photo.boxes[:, :2] + photo.boxes[:, 2:]) / 2 @ linear.T + placing[:, 2]
    boxes = np.tile(middles, 2) + np.tile(box_sizes(photo.boxes), 2) * zoom * (-0.5, -0.5, 0.5, 0.5)
    shown = photo.shown * box_areas(clip_boxes(boxes, (height, width))) / (box_areas(boxes) + 1e-9)
    return Scene(pixels, owners, boxes, photo.codes, shown)


class _Canvas:
    """A scene as it is being pasted together."""

    def __init__(self, ground: Scene, rng: np.random.Generator) -> None:
        self.pixels, self.owners, self.rng = ground.pixels.astype(np.float32), ground.owners, rng
        self.boxes, self.codes = list(ground.boxes), list(ground.codes)
        self.areas = list(self._seen() / (ground.shown + 1e-9))
        self.shadow = rng.normal((0, 0.04), 0.05), rng.uniform(0, 0.65)

    def photographed(self) -> Scene:
        boxes, shown = np.reshape(self.boxes, (-1, 4)), self._seen() / np.maximum(self.areas, 1)
        pixels = _photographed(self.pixels, self.rng)
        return Scene(pixels, self.owners, boxes, np.array(self.codes, int), shown)

    def _seen(self) -> Array:
        return np.bincount(self.owners.ravel() + 1, minlength=len(self.codes) + 1)[1:]

    def paste(
        self, layers: Array, size: float, code: int = NOBODY, centre: Array | None = None
    ) -> Array:
        """Put RGBA on top, posed at random, with a shadow. Return its box."""
        rng, extent = self.rng, np.array(self.owners.shape[::-1])
        posed = _posed(_relit(limit_side(layers, size), rng), size, rng)
        box_sizes = np.array(posed.shape[1::-1])
        if centre is None:
            inset = np.minimum(0.25 * box_sizes, extent / 2)
            centre = rng.uniform(inset, extent - inset)
        corner = np.rint(centre - box_sizes / 2).astype(int)
        alpha, reach = posed[..., 3], int(0.12 * size) + 1
        offset, depth = self.shadow
        shadow = cv2.blur(np.pad(alpha, reach), (int(rng.integers(2, reach + 2)),) * 2)
        there, own = self._overlap(corner - reach + (offset * size).astype(int), shadow.shape)
        self.pixels[there] *= 1 - np.float32(depth) * shadow[own][..., None]
        there, own = self._overlap(corner, alpha.shape)
        self.pixels[there] *= 1 - posed[own][..., 3:]
        self.pixels[there] += posed[own][..., :3]
        self.owners[there][alpha[own] > 0.5] = NOBODY if code == NOBODY else len(self.codes)
        left, top, width, height = cv2.boundingRect((alpha > 0.3).view(np.uint8))
        box = np.tile(corner, 2) + np.array([left, top, left + width, top + height], float)
        if code != NOBODY:
            self.boxes.append(box)
            self.codes.append(code)
            self.areas.append((alpha > 0.5).sum())
        return box

    def _overlap(self, corner: Array, shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
        """What a patch at this (x, y) shares with the canvas, as an index into each."""
        low = np.clip(corner[::-1], 0, self.owners.shape)
        high = np.clip(corner[::-1] + shape, 0, self.owners.shape)
        return [tuple(map(slice, low - at, high - at)) for at in (0, corner[::-1])]


def _relit(layers: Array, rng: np.random.Generator) -> Array:
    """float32 (h, w, 4): in another light, as colour × opacity and opacity."""
    height, width = layers.shape[:2]
    values = layers.astype(np.float32) / 255
    gains = np.exp(rng.normal(0, 0.14, (3, 3, 1)) + rng.normal(0, 0.15) + rng.normal(0, 0.03, 3))
    colour = cv2.pow(values[..., :3], float(np.exp(rng.normal(0, 0.13))))
    colour *= cv2.resize(gains.astype(np.float32), (width, height))
    if rng.random() < 0.3:
        glare = (rng.random((5, 5)) ** 8 * rng.uniform(0.1, 0.5)).astype(np.float32)
        colour += cv2.resize(glare, (width, height))[..., None]
    alpha = values[..., 3]
    inward = cv2.distanceTransform(np.pad(alpha > 0.5, 1).view("u1"), cv2.DIST_L2, 3)[1:-1, 1:-1]
    rim = rng.random() * min(0.035 * max(height, width), 0.2 * inward.max())
    alpha = alpha * np.clip(inward - rim, 0, 1)  # a cut-out's rim often holds its old background
    return np.dstack([np.minimum(colour, 1) * (255 * alpha[..., None]), alpha])


def _posed(layers: Array, size: float, rng: np.random.Generator) -> Array:
    """Seen from a little aside, as a flat or a rounded body, and turned."""
    layers = np.pad(layers, [(2, 2), (2, 2), (0, 0)])
    height, width = layers.shape[:2]
    if rng.random() < 0.5:
        depth, slant = inflated(layers[..., 3] * 255), rng.normal(0, (0.4, 0.25)).astype(np.float32)
        y, x = np.indices((height, width), np.float32)
        layers = cv2.remap(layers, x + slant[0] * depth, y + slant[1] * depth, cv2.INTER_LINEAR)
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    moved = corners + rng.uniform(-0.09, 0.09, (4, 2)) * (width, height)
    axis = rotation_matrix(rng.choice((0, 90, rng.uniform(0, 180))))
    moved = moved @ axis @ np.diag([1, 1 - 0.4 * rng.random() ** 2]) @ axis.T
    angle = rng.normal(0, 9) if rng.random() < _UPRIGHT_SHARE else rng.uniform(0, 360)
    moved = moved @ rotation_matrix(angle).T * size / max(height, width)
    moved -= moved.min(axis=0)
    warp = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    posed = cv2.warpPerspective(layers, warp, tuple(moved.max(axis=0).astype(int) + 2))
    return cv2.GaussianBlur(posed, (3, 3), 0.45)


def _photographed(pixels: Array, rng: np.random.Generator) -> Array:
    """uint8, through a camera with its own exposure, white balance, blur, noise and JPEG."""
    values = cv2.pow(np.maximum(pixels, 0) / 255, float(np.exp(rng.normal(0, 0.13))))
    warmth = rng.normal(0.03, 0.09) * np.array([1, 0, -1.3]) + rng.normal(0, 0.025, 3)
    values *= (255 * np.exp(rng.normal(-0.08, 0.18) + warmth)).astype(np.float32)
    grey = cv2.cvtColor(values, cv2.COLOR_RGB2GRAY)[..., None]
    values = grey + (values - grey) * np.float32(rng.uniform(0.7, 1.15))
    values = cv2.GaussianBlur(values, (0, 0), 0.3 + rng.random() ** 2)
    values += rng.standard_normal(grey.shape, np.float32) * np.float32(rng.uniform(0, 4))
    quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))
    encoded = cv2.imencode(".jpg", values.clip(0, 255).astype(np.uint8)[..., ::-1], quality)[1]
    return cv2.cvtColor(cv2.imdecode(encoded, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
