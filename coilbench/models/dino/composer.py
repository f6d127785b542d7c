"""Synthetic training scenes, made by pasting views and distractors onto a background.

Each pasted object gets a random pose, light and shadow, and may be occluded. The whole scene then
passes through a simulated camera. The ground truth comes with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.models.dino.distractors import DistractorGenerator, height_map
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.boxes import box_areas, box_centres, box_sizes, clip_boxes
from coilbench.vision.resizing import limit_side

NO_OBJECT = -1

_DISTRACTORS = 240
_MIN_OBJECT_SIDE = 32  # pixels, of an object's longer side
_UPRIGHT_SHARE = 0.6
_PHOTO_SHARE, _MIRRORED_SHARE, _OCCLUDED_SHARE = 0.5, 0.15, 0.35
_MAX_UPSCALE = 1.6  # beyond this an object would be known by its blur


@dataclass(frozen=True)
class LabelledScene:
    """An image with the ground truth of its known objects.

    pixels : uint8 (h, w, 3)
    instance_map : (h, w), the object that each pixel shows, or NO_OBJECT
    boxes : (objects, 4), which include occluded parts, and are not clipped to the image
    class_ids : (objects,), their classes
    visibility : (objects,), the share of each that can be seen
    """

    pixels: Array
    instance_map: Array
    boxes: Array
    class_ids: Array
    visibility: Array


class SceneComposer:
    """Composes random scenes.

    views : the known objects, as uint8 RGBA
    class_ids : their classes
    photos : real ones to compose on, with the known objects that they show
    """

    def __init__(
        self,
        views: Sequence[Array],
        class_ids: Array,
        photos: Sequence[LabelledScene],
        seed: Sequence[int],
    ) -> None:
        self.views, self.class_ids, self.photos = list(views), class_ids, list(photos)
        generator = DistractorGenerator(views, np.random.default_rng(seed))
        self.distractors = [generator.generate() for _ in range(_DISTRACTORS)]
        self.probabilities = 1 / np.bincount(class_ids)[class_ids] / len(set(class_ids))

    def compose(self, height: int, width: int, rng: np.random.Generator) -> LabelledScene:
        """Paste distractors on a background, and then known objects, of which some are occluded."""
        real = bool(self.photos) and rng.random() < _PHOTO_SHARE
        if real:
            photo = self.photos[rng.integers(len(self.photos))]
            background = _random_crop(photo, height, width, rng)
        else:
            background = _empty(self._background(height, width, rng))
        canvas, side = _Canvas(background, rng), max(height, width)
        largest = (
            side * (rng.uniform(0.25, 0.6) if side > 200 else 0.7) * (1 + (rng.random() < 0.3))
        )
        smallest = max(_MIN_OBJECT_SIDE, largest / 3.5)
        sizes = smallest * (largest / smallest) ** rng.random(24)
        room = height * width * (rng.uniform(0, 0.7) if real else rng.uniform(0.5, 1.6))
        count = np.searchsorted(np.cumsum(sizes**2), room) + (not len(background.class_ids))
        for _ in range(rng.integers(14) * (rng.random() < 0.6 and not real)):
            canvas.paste(self._distractor(rng), min(rng.uniform(smallest, 1.3 * largest), 220))
        for size in sizes[:count]:
            index = rng.choice(len(self.views), p=self.probabilities)
            view = self.views[index][:, :: -1 if rng.random() < _MIRRORED_SHARE else 1]
            size = min(size, max(_MAX_UPSCALE * max(view.shape[:2]), 140))
            box = canvas.paste(view, size, self.class_ids[index])
            if rng.random() < _OCCLUDED_SHARE:
                near = box[:2] + (box[2:] - box[:2]) * rng.uniform((-0.1, 0.3), (1.1, 1.3))
                canvas.paste(self._distractor(rng), size * rng.uniform(0.5, 1.1), centre=near)
        return canvas.finish()

    def compose_single(self, side: int, rng: np.random.Generator) -> Array:
        """Return uint8 (side, side, 3): one distractor in the middle of a bare surface."""
        canvas = _Canvas(_empty(_grained(DistractorGenerator(self.views, rng), side, side)), rng)
        centre = np.full(2, side / 2)
        canvas.paste(self._distractor(rng), side * rng.uniform(0.4, 0.8), centre=centre)
        return canvas.finish().pixels

    def augment(self, rgba: Array, rng: np.random.Generator) -> Array:
        """Return an RGBA crop as RGB: slightly moved, relit, and on a new background."""
        height, width = rgba.shape[:2]
        transform = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 6), 1)
        transform[:, 2] += rng.normal(0, 2, 2)
        placed = cv2.warpAffine(_relight(rgba, rng), transform, (width, height))
        background = (
            self.compose(height, width, rng).pixels
            if rng.random() < 0.5
            else self._background(height, width, rng)
        )
        return _simulate_camera(background * (1 - placed[..., 3:]) + placed[..., :3], rng)

    def _distractor(self, rng: np.random.Generator) -> Array:
        """A generated distractor, or a colourful known object in another hue."""
        if rng.random() < 0.15:
            view = self.views[rng.integers(len(self.views))]
            hsv = cv2.cvtColor(view[..., :3], cv2.COLOR_RGB2HSV_FULL)
            chroma = hsv[..., 1] * (hsv[..., 2] / 255)
            if np.average(chroma, weights=view[..., 3]) > 50:
                hsv[..., 0] += np.uint8(rng.integers(45, 211))
                return np.dstack([cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL), view[..., 3]])
        return self.distractors[rng.integers(len(self.distractors))]

    def _background(self, height: int, width: int, rng: np.random.Generator) -> Array:
        """float32 (height, width, 3): a surface with panels and wires."""
        generator = DistractorGenerator(self.views, rng)
        background = _grained(generator, height, width)
        for _ in range(rng.integers(1, 9) * (rng.random() < 0.7)):
            sides = rng.integers(40, 200, 2)
            panel = generator.surface(sides[0], sides[1], rng.random() < 0.5)
            linear = rotation_matrix(rng.choice((0, rng.uniform(0, 360)))) * rng.uniform(0.5, 2, 2)
            shift = rng.random(2) * (width, height) - linear @ sides[::-1] / 2
            cv2.warpAffine(
                panel, np.column_stack([linear, shift]), (width, height), background,
                borderMode=cv2.BORDER_TRANSPARENT,
            )  # fmt: skip
        for _ in range(rng.integers(8) * (rng.random() < 0.4)):
            loop = rng.random(2) * (width, height), rng.uniform(5, 500, 2), rng.uniform(0, 180)
            cv2.ellipse(background, loop, generator.colour().tolist(), int(rng.integers(1, 6)))
        background *= 1 + 0.12 * generator.noise(height, width, 120)
        return cv2.GaussianBlur(background, (0, 0), rng.uniform(0.4, 1.3))


def _grained(generator: DistractorGenerator, height: int, width: int) -> Array:
    rng = generator.rng
    grain = generator.noise(height, width, rng.uniform(1.5, 8), rng.choice((1, 15)))
    return generator.colour() * (1 + grain * np.float32(0.15 * rng.random() ** 2))


def _empty(pixels: Array) -> LabelledScene:
    instance_map = np.full(pixels.shape[:2], NO_OBJECT, np.int16)
    return LabelledScene(pixels, instance_map, np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))


def _random_crop(
    photo: LabelledScene, height: int, width: int, rng: np.random.Generator
) -> LabelledScene:
    """A window of a photo, slightly rotated; mostly around one of its objects, if it has any."""
    extent, size = np.array(photo.instance_map.shape[::-1]), np.array([width, height])
    zoom, centre = (size / extent).max() * rng.uniform(1, 2.5), rng.random(2) * extent
    if len(photo.boxes) and rng.random() < 0.7:
        box = photo.boxes[rng.integers(len(photo.boxes))]
        length = _MIN_OBJECT_SIDE * 1.3 * (0.75 * size.max() / _MIN_OBJECT_SIDE) ** rng.random()
        zoom = min(length / max(box_sizes(box).max(), 1), 3)
        centre = box_centres(box) + rng.uniform(-0.25, 0.25, 2) * size / zoom
    zoom = max(zoom, 1.1 * (size / extent).max())
    centre = np.clip(centre, 0.55 * size / zoom, extent - 0.55 * size / zoom)
    linear = zoom * rotation_matrix(rng.uniform(-5, 5))
    transform = np.column_stack([linear, size / 2 - linear @ centre])
    source = cv2.GaussianBlur(photo.pixels, (0, 0), 0.35 / zoom) if zoom < 0.7 else photo.pixels
    pixels, instance_map = (
        cv2.warpAffine(
            layer, transform, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        for layer, flags in ((source, cv2.INTER_LINEAR), (photo.instance_map, cv2.INTER_NEAREST))
    )
    middles = box_centres(photo.boxes) @ linear.T + transform[:, 2]
    boxes = np.tile(middles, 2) + np.tile(box_sizes(photo.boxes), 2) * zoom * (-0.5, -0.5, 0.5, 0.5)
    in_frame = box_areas(clip_boxes(boxes, (height, width)))
    visibility = photo.visibility * in_frame / (box_areas(boxes) + 1e-9)
    return LabelledScene(pixels, instance_map, boxes, photo.class_ids, visibility)


class _Canvas:
    """A scene as it is being pasted together."""

    def __init__(self, background: LabelledScene, rng: np.random.Generator) -> None:
        self.pixels, self.instance_map = background.pixels.astype("f4"), background.instance_map
        self.rng = rng
        self.boxes, self.class_ids = list(background.boxes), list(background.class_ids)
        self.areas = list(self._seen() / (background.visibility + 1e-9))
        self.shadow = rng.normal((0, 0.04), 0.05), rng.uniform(0, 0.65)

    def finish(self) -> LabelledScene:
        boxes, class_ids = np.reshape(self.boxes, (-1, 4)), np.array(self.class_ids, int)
        visibility = self._seen() / np.maximum(self.areas, 1)
        pixels = _simulate_camera(self.pixels, self.rng)
        return LabelledScene(pixels, self.instance_map, boxes, class_ids, visibility)

    def _seen(self) -> Array:
        return np.bincount(self.instance_map.ravel() + 1, minlength=len(self.class_ids) + 1)[1:]

    def paste(
        self, rgba: Array, size: float, class_id: int = NO_OBJECT, centre: Array | None = None
    ) -> Array:
        """Put RGBA on top, posed at random, with a shadow. Return its box."""
        rng, extent = self.rng, np.array(self.instance_map.shape[::-1])
        posed = _random_pose(_relight(limit_side(rgba, size), rng), size, rng)
        sides = np.array(posed.shape[1::-1])
        if centre is None:
            inset = np.minimum(0.25 * sides, extent / 2)
            centre = rng.uniform(inset, extent - inset)
        corner = np.rint(centre - sides / 2).astype(int)
        alpha, reach = posed[..., 3], int(0.12 * size) + 1
        offset, depth = self.shadow
        shadow = cv2.blur(np.pad(alpha, reach), (int(rng.integers(2, reach + 2)),) * 2)
        there, own = self._overlap(corner - reach + (offset * size).astype(int), shadow.shape)
        self.pixels[there] *= 1 - np.float32(depth) * shadow[own][..., None]
        there, own = self._overlap(corner, alpha.shape)
        self.pixels[there] *= 1 - posed[own][..., 3:]
        self.pixels[there] += posed[own][..., :3]
        instance = NO_OBJECT if class_id == NO_OBJECT else len(self.class_ids)
        self.instance_map[there][alpha[own] > 0.5] = instance
        left, top, width, height = cv2.boundingRect((alpha > 0.3).view(np.uint8))
        box = np.tile(corner, 2) + np.array([left, top, left + width, top + height], float)
        if class_id != NO_OBJECT:
            self.boxes.append(box)
            self.class_ids.append(class_id)
            self.areas.append((alpha > 0.5).sum())
        return box

    def _overlap(self, corner: Array, shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
        """What a patch at this (x, y) shares with the canvas, as an index into each."""
        low = np.clip(corner[::-1], 0, self.instance_map.shape)
        high = np.clip(corner[::-1] + shape, 0, self.instance_map.shape)
        return [tuple(map(slice, low - at, high - at)) for at in (0, corner[::-1])]


def _relight(rgba: Array, rng: np.random.Generator) -> Array:
    """float32 (h, w, 4): the object in a random light, with premultiplied alpha."""
    height, width = rgba.shape[:2]
    values = rgba.astype(np.float32) / 255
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


def _random_pose(rgba: Array, size: float, rng: np.random.Generator) -> Array:
    """Warp a cut-out as a flat or a rounded body seen from another angle, and rotate it."""
    rgba = np.pad(rgba, [(2, 2), (2, 2), (0, 0)])
    height, width = rgba.shape[:2]
    if rng.random() < 0.5:
        depth, slant = height_map(rgba[..., 3] * 255), rng.normal(0, (0.4, 0.25)).astype(np.float32)
        y, x = np.indices((height, width), np.float32)
        rgba = cv2.remap(rgba, x + slant[0] * depth, y + slant[1] * depth, cv2.INTER_LINEAR)
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    moved = corners + rng.uniform(-0.09, 0.09, (4, 2)) * (width, height)
    axis = rotation_matrix(rng.choice((0, 90, rng.uniform(0, 180))))
    moved = moved @ axis @ np.diag([1, 1 - 0.4 * rng.random() ** 2]) @ axis.T
    angle = rng.normal(0, 9) if rng.random() < _UPRIGHT_SHARE else rng.uniform(0, 360)
    moved = moved @ rotation_matrix(angle).T * size / max(height, width)
    moved -= moved.min(axis=0)
    warp = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    posed = cv2.warpPerspective(rgba, warp, tuple(moved.max(axis=0).astype(int) + 2))
    return cv2.GaussianBlur(posed, (3, 3), 0.45)


def _simulate_camera(pixels: Array, rng: np.random.Generator) -> Array:
    """Apply a random exposure, white balance, blur, noise and JPEG. Returns uint8 RGB."""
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
